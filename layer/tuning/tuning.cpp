#include "tuning/tuning.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/system.h"

namespace vkpulse::tuning {
namespace {

constexpr size_t kLongestQuote = 200;

TuningFile read_file(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0)
        return {.refusal = std::string("cannot be read: ") + std::strerror(errno)};
    if (!S_ISREG(status.st_mode)) return {.refusal = "is not a regular file"};
    if (static_cast<uint64_t>(status.st_size) > kMostFileBytes) return {.refusal = "is too large for a tuning file"};
    return TuningFile::decode(read_start(path.c_str(), static_cast<size_t>(status.st_size)));
}

// A file may come from anyone, and terminals obey some bytes beyond ASCII.
std::string quoted(std::string_view name) {
    std::string text(name.substr(0, kLongestQuote));
    std::ranges::replace_if(text, [](unsigned char letter) { return letter > '~'; }, '?');
    return "'" + text + "'";
}

}  // namespace

Tuning::Tuning(std::string path)
    : path_(std::move(path)), process_(getpid()), file(read_file(path_)), outcomes(file.winners.size()) {
    if (!file.refusal.empty()) {
        warn(path_ + " " + file.refusal + ". The program runs untuned; 'vkpulse tune' makes a new file.");
    } else if (file.winners.empty()) {
        note_not_applied("it has no winners");
    }
}

bool Tuning::is_for(const VkPhysicalDeviceProperties& device) {
    if (file.winners.empty()) return false;
    const DeviceId id{device.vendorID, device.deviceID, device.driverVersion, std::to_array(device.pipelineCacheUUID)};
    const bool same_name = file.device_name == device.deviceName;
    if (same_name && id == file.device) return true;
    const bool same_device = same_name && id.vendor == file.device.vendor && id.product == file.device.product;
    note_not_applied((same_device ? "it was made with another version of the driver for " + quoted(file.device_name)
                                  : "it was made for " + quoted(file.device_name) + ", another device than this " +
                                        quoted(device.deviceName)) +
                     ". Run 'vkpulse tune' here");
    return false;
}

void Tuning::note_applied(size_t winner) {
    outcomes[winner].applied = true;
    say_once("applied the tuning of " + quoted(file.winners[winner].name) + ".");
}

void Tuning::note_obstacle(size_t winner, std::string_view obstacle) {
    say_once("the tuning of " + quoted(file.winners[winner].name) + " is not applied: " + std::string(obstacle) + ".");
}

void Tuning::note_not_applied(std::string_view cause) {
    say_once(path_ + " is not applied: " + std::string(cause) + ".");
}

void Tuning::summarise() {
    if (process_ != getpid() || Mutex::held_by_this_thread() || !saw_shaders.exchange(false)) return;
    for (size_t i = 0; i < outcomes.size(); ++i) {
        const Outcome& outcome = outcomes[i];
        const std::string name = quoted(file.winners[i].name);
        if (outcome.applied) {
            if (outcome.missed) say_once(name + " also ran untuned, indirectly or at shapes that were not checked.");
        } else {
            say_once("a tuning of " + name + " was not applied: " +
                     (outcome.built ? "no dispatch had a shape that was checked."
                                    : "the program made no such shader that could be tuned."));
        }
    }
}

void Tuning::say_once(const std::string& message) {
    // In a forked child, the lock may belong to a thread that is gone.
    if (process_ != getpid()) return warn(message);
    const std::scoped_lock lock(mutex_);
    if (said_.insert(message).second) warn(message);
}

}  // namespace vkpulse::tuning
