// How a feature attaches to the layer. It has a folder in features/, and a line in features/list.cpp.
//
// It keeps its data in objects of its own for the process, for each device and for each command buffer, as far as it
// needs any, and overrides the events that it cares about. To see a Vulkan command, it wraps it: see wrapping.h.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/interface.h"
#include "common/guarded.h"
#include "core/hook.h"
#include "state/kernel.h"

namespace vkpulse {

class Device;
class Queue;
class Recording;
class Session;
struct Capabilities;

// Each may be left out.
struct Feature {
    bool (*enabled)() = nullptr;  // Asked once. A feature that is off gets no hooks and no calls.
    Hooks (*hooks)() = nullptr;
    const char* (*instance_extension)() = nullptr;  // One to enable, or null. Asked before each instance is made.
    void (*start)(Session& session) = nullptr;      // Adds its ProcessFeature to `session.features`.
    void (*attach)(Device& device) = nullptr;       // Adds its DeviceFeature to `device.features`.
    bool keeps_kernels = false;  // It points to kernels whose pipelines are destroyed, so none may be freed.
};

std::span<const Feature> enabled_features();

// One execution of a compute dispatch, in a submit call.
struct Execution {
    const Variant& variant;
    Grid grid;
    uint32_t batch;
    uint32_t step;        // Of its batch.
    bool first_of_shape;  // No earlier one of the call has this variant and grid.
};

class FeatureState {
  public:
    FeatureState() = default;
    virtual ~FeatureState() = default;
    FeatureState(const FeatureState&) = delete;
    FeatureState& operator=(const FeatureState&) = delete;
};

class ProcessFeature : public FeatureState {
  public:
    virtual void instance_created(const loader::InstanceLink& /*below*/) {}
    // To put commands below the layer's, answer the look-ups for a new device.
    virtual PFN_vkGetDeviceProcAddr interpose(VkDevice /*device*/, PFN_vkGetDeviceProcAddr lookup,
                                              const Capabilities& /*granted*/) {
        return lookup;
    }
    // On the polling thread, with no lock held.
    virtual void poll() {}
    virtual void program_exits() {}
};

class DeviceFeature : public FeatureState {
  public:
    // The place to add a RecordingFeature to `recording.features`.
    virtual void command_buffer_created(Recording& /*recording*/) {}

    // A copy is being recorded: from a buffer, or with none from the host.
    virtual void buffer_copied(Recording& /*recording*/, VkBuffer /*source*/, uint64_t /*bytes*/) {}

    // The driver refused the queue's batches after this one.
    virtual void batches_withdrawn(uint32_t /*queue*/, uint32_t /*serial*/) {}
    // Some batches may have finished. Only while Device::pending_results is above 0. It must not call the driver.
    virtual void collect_results() {}
    // Only if Device::reports_work_times is set. A step is counted from the start of its batch.
    virtual void work_timed(uint32_t /*queue*/, uint32_t /*serial*/, uint32_t /*step*/, int64_t /*duration*/) {}

    // To have dispatches lifted into files, where Settings::allows_lifts(). Only command buffers that are begun while
    // some feature expects lifts have any to offer. The other two come inside the program's submit, and may block.
    virtual bool expects_lifts() { return false; }
    // It may be asked several times about one execution.
    virtual bool wants_lifted(const Execution& /*execution*/) { return false; }
    // The file is deleted afterwards. Without one, there is a refusal.
    virtual void lifted(const Execution& /*execution*/, const std::string& /*file*/, std::string_view /*refusal*/) {}

    // A wait or poll of the program's has returned. Only while Device::has_frames is set.
    virtual void wait_returned(int64_t /*began*/, VkResult /*result*/) {}
    // The program has learnt that some work has finished.
    virtual void wait_succeeded() {}

    // On the polling thread, under the session's lock.
    virtual void poll() {}
    // The program destroys the device. The first comes while it is still polled, the second after the last results.
    virtual void device_closing() {}
    virtual void device_closed() {}
    // The driver may be gone.
    virtual void program_exits() {}
};

// The program synchronises the use of a command buffer, so this needs no lock.
class RecordingFeature : public FeatureState {
  public:
    // The place to begin shadow command buffers, if the program's own has `begun`. Returns whether the feature needs
    // the next four events for this recording, which takes its dispatches off the fast path.
    virtual bool recording_begun(const VkCommandBufferBeginInfo& /*info*/, bool /*begun*/) { return false; }

    // Before each dispatch, copy, render pass or other piece of work.
    virtual void before_work(const Variant& /*variant*/, bool /*in_pass*/) {}
    // Around each dispatch outside a render pass. The second may also follow other work.
    virtual void before_dispatch(const Variant& /*variant*/, const Grid& /*grid*/) {}
    virtual void after_dispatch() {}
    // Returns a shadow to submit in the program's command buffer's place, or null. Its batch is then not timed.
    virtual VkCommandBuffer submitted(const Queue& /*queue*/, uint32_t /*serial*/) { return VK_NULL_HANDLE; }

    virtual void secondary_executed(Recording& /*secondary*/) {}
    virtual void recording_ended() {}
    // Its shadows have been reset or freed.
    virtual void recording_discarded() {}
};

// The features' objects for one session, device or command buffer, in the order in which they were added.
template <typename Kind>
class FeatureStates {
  public:
    FeatureStates() = default;
    // The last first, since it may use an earlier one's.
    ~FeatureStates() {
        while (!entries_.empty()) entries_.pop_back();
    }
    FeatureStates(const FeatureStates&) = delete;
    FeatureStates& operator=(const FeatureStates&) = delete;

    template <typename State, typename... Arguments>
    State& add(Arguments&&... arguments) {
        Entry entry{&type_tag<State>, std::make_unique<State>(std::forward<Arguments>(arguments)...)};
        return static_cast<State&>(*entries_.emplace_back(std::move(entry)).state);
    }

    template <typename State>
    [[nodiscard]] State* find() const {
        for (const Entry& entry : entries_) {
            if (entry.type == &type_tag<State>) return static_cast<State*>(entry.state.get());
        }
        return nullptr;
    }

    template <typename Visit>
    void each(const Visit& visit) const {
        for (const Entry& entry : entries_) visit(*entry.state);
    }

    // One feature's failure reaches neither the others nor the program.
    template <typename Event, typename... Arguments>
    void tell(Event event, Arguments&&... arguments) const {
        each([&](Kind& state) { guarded([&] { (state.*event)(arguments...); }); });
    }

  private:
    template <typename State>
    static inline char type_tag = 0;

    struct Entry {
        const char* type;
        std::unique_ptr<Kind> state;
    };

    std::vector<Entry> entries_;
};

}  // namespace vkpulse
