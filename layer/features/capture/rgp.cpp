#include "features/capture/rgp.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <system_error>

#include "core/device.h"
#include "core/queue.h"
#include "features/capture/rgp_gate.h"
#include "features/capture/rgp_queues.h"

namespace vkpulse {
namespace {

using rgp::Drop;
using rgp::Watch;
using Variables = std::map<std::string, std::string>;

constexpr uint32_t kFirstMesa = 25;
constexpr const char* kTrigger = "trigger";
// One present starts the trace and one ends it. After each frame that overflows, RADV doubles its buffer.
constexpr uint32_t kMostPresents = 8;

// The controller retries when it reads "trace buffer was full".
constexpr const char* kOverflow =
    "RADV wrote no file, most likely because its trace buffer was full. Start the program with a larger "
    "--buffer-size, or RADV_THREAD_TRACE_BUFFER_SIZE in bytes.";
constexpr const char* kDiskFull = "the disk is too full for RADV's file. Make room there.";

std::string_view variable(const char* name) {
    const char* value = secure_getenv(name);
    return value != nullptr ? value : "";
}

// setenv may free the array that another thread's getenv is reading, so this leaves the old one alone.
void export_variables(const Variables& variables) {
    auto& entries = *new std::vector<char*>;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.push_back(*entry);
    }
    for (const auto& [name, value] : variables) {
        auto& entry = *new std::string(name);
        entries.push_back(entry.append("=").append(value).data());
    }
    entries.push_back(nullptr);
    environ = entries.data();
}

// Mesa picks its workarounds for a program by the process name, which is about to become our path.
std::string name_for_workarounds() {
    const std::string_view given = variable("MESA_PROCESS_NAME");
    const bool from_parents_layer = given.find("/proc/self/fd/") != std::string_view::npos;
    if (!from_parents_layer) {
        for (const std::string_view name : {variable("MESA_DRICONF_EXECUTABLE_OVERRIDE"), given}) {
            if (!name.empty()) return std::string(name);
        }
    }
    const std::string_view path = program_invocation_name;
    return std::string(path.substr(path.find_last_of("/\\") + 1));  // Wine's programs have backslashes.
}

bool is_radv(const Capabilities& device) {
    return device.name.find("RADV") != std::string::npos;
}

bool traces_submits(const Capabilities& device) {
    return is_radv(device) && VK_API_VERSION_MAJOR(device.description.driver_version) >= kFirstMesa;
}

// What the two modes share.
class Rgp : public Tool {
  protected:
    explicit Rgp(bool per_submit) {
        const std::string gate = rgp::gate_path();
        if (gate.empty()) return;
        export_variables({{"MESA_VK_TRACE", "rgp"},
                          {"MESA_VK_TRACE_PER_SUBMIT", per_submit ? "1" : "0"},
                          {"MESA_VK_TRACE_TRIGGER", "/tmp/" + gate + "/" + kTrigger},
                          {"MESA_PROCESS_NAME", gate + "/capture"},
                          {"MESA_DRICONF_EXECUTABLE_OVERRIDE", name_for_workarounds()}});
    }

    // Returns why there can be no capture, or nothing.
    std::string prepare(const Site& site) {
        const Capabilities& device = site.device->capabilities;
        if (!is_radv(device)) return "the kernel runs on " + device.name + ", but RGP needs an AMD GPU with RADV.";
        if (!traces_submits(device)) return "RGP needs RADV from Mesa 25.0 or newer. Update Mesa.";
        if (rgp::gate_path().empty()) {
            return "RADV cannot write its file: the program has no /tmp or /proc, or closed the layer's descriptors.";
        }
        auto watch = std::make_shared<Watch>(site.stem);
        if (const int error = watch->drop.error()) {
            return "cannot make a folder for RADV's file: " + std::generic_category().message(error) + ".";
        }
        watch_ = std::move(watch);
        return {};
    }

    [[nodiscard]] std::optional<Outcome> written(const Site& site) const {
        const std::string file = site.stem + ".rgp";
        // RADV does not check its writes.
        if (watch_->drop.disk_is_full()) return Outcome{.reason = kDiskFull};
        return watch_->drop.take_trace(file) ? std::optional(Outcome{.file = file}) : std::nullopt;
    }

    std::shared_ptr<Watch> watch_;
};

class SubmitRgp : public Rgp {
  public:
    SubmitRgp() : Rgp(true) {}

    [[nodiscard]] Extent extent() const override { return Extent::Submit; }

    PFN_vkGetDeviceProcAddr interpose(VkDevice device, PFN_vkGetDeviceProcAddr lookup,
                                      const Capabilities& capabilities) override {
        return traces_submits(capabilities) ? rgp::guard_queues(device, lookup, capabilities.api_version, turns_)
                                            : lookup;
    }

    std::string begin(const Site& site) override {
        if ((Queue::of(site.queue).flags() & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT)) == 0) {
            return "RADV traces only graphics and compute queues. Choose a kernel that runs on one.";
        }
        std::string refusal = prepare(site);
        if (refusal.empty()) rgp::watch_next_submit(&watch_);
        return refusal;
    }

    std::optional<Outcome> end(const Site& site, Moment moment) override {
        rgp::watch_next_submit(nullptr);
        // The program may have seen its fence on this thread while another is still writing the file.
        const std::scoped_lock lock(turns_->mutex);
        if (watch_->state == Watch::State::Waiting && moment != Moment::Closing) return std::nullopt;
        Outcome outcome = conclude(site);
        watch_.reset();
        return outcome;
    }

  private:
    [[nodiscard]] Outcome conclude(const Site& site) const {
        if (watch_->state == Watch::State::Waiting) {
            return {.reason = "the chosen submit never ran: nothing signalled the semaphore that it waits for."};
        }
        if (watch_->state == Watch::State::Split) {
            return {.reason =
                        "the chosen submit has batches that wait for a later signal, so RADV cannot trace it "
                        "in one piece. Choose another execution."};
        }
        return written(site).value_or(Outcome{.reason = kOverflow});
    }

    std::shared_ptr<rgp::Turns> turns_ = std::make_shared<rgp::Turns>();
};

// RADV starts at a present, so this traces the frame after the chosen submit's.
class FrameRgp : public Rgp {
  public:
    FrameRgp() : Rgp(false) {}

    [[nodiscard]] Extent extent() const override { return Extent::NextFrame; }

    std::string begin(const Site& site) override {
        if (std::string refusal = prepare(site); !refusal.empty()) return refusal;
        if (!watch_->drop.create(kTrigger)) {
            watch_.reset();
            return kDiskFull;
        }
        presents_ = 0;
        watch_->drop.open();
        return {};
    }

    std::optional<Outcome> end(const Site& site, Moment moment) override {
        if (moment != Moment::Presented && moment != Moment::Closing) return std::nullopt;
        std::optional<Outcome> outcome = written(site);
        const bool triggered = !watch_->drop.holds(kTrigger);
        if (!outcome && moment == Moment::Closing) {
            outcome = {.reason = triggered ? "the program ended before RADV had a whole frame. Choose an earlier "
                                             "execution, or leave out --frame."
                                           : "the program presented no frame after the chosen submit. Leave out "
                                             "--frame."};
        } else if (!outcome && triggered && ++presents_ == kMostPresents) {
            outcome = {.reason = kOverflow};
        }
        if (outcome) {
            Drop::close();
            watch_.reset();
        }
        return outcome;
    }

  private:
    uint32_t presents_ = 0;
};

}  // namespace

std::unique_ptr<Tool> make_rgp() {
    if (variable("VKPULSE_RGP_FRAME") == "1") return std::make_unique<FrameRgp>();
    return std::make_unique<SubmitRgp>();
}

}  // namespace vkpulse
