// What the fault layer is asked to do, and what it reports.
#pragma once

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

inline bool has_fault(std::string_view name) {
    const char* const list = std::getenv("VKPULSE_TEST_FAULTS");
    return list != nullptr && std::string_view(list).find(name) != std::string_view::npos;
}

// VKPULSE_TEST_FAULTS lists these, with commas between.
struct Faults {
    // Timestamps have 32 valid bits, and wrap shortly after the device is created.
    bool wrapping_clock = has_fault("wrapping-clock");
    bool no_timestamps = has_fault("no-timestamps");
    bool no_calibration = has_fault("no-calibration");
    // The device has Vulkan 1.0 and no extensions.
    bool vulkan_1_0 = has_fault("vulkan-1.0");
    // The one real queue family is transfer-only.
    bool transfer_only = has_fault("transfer-only");
    // Or it has no graphics.
    bool compute_only = has_fault("compute-only");
    bool many_queues = has_fault("many-queues");
    // Or else a device with many queues passes for a GPU, where lavapipe's slow timestamps soon end timing in full.
    bool stays_cpu = has_fault("stays-cpu");
    bool lingering_update = has_fault("lingering-update");
    // From the third on, submits run out of memory.
    bool failing_submit = has_fault("failing-submit");
    // The device has vkCmdDispatchUnknownTEST(buffer, groups), under any name that ends so.
    bool unknown_command = has_fault("unknown-command");
    // The device is named after RADV, and submits as that does while tracing.
    bool tracing_radv = has_fault("tracing-radv");
    // Each vkCmdResetQueryPool takes the queue milliseconds.
    bool slow_resets = has_fault("slow-resets");
    // The device is a Raspberry Pi's GPU, and each timestamp in a submit makes that call 80 µs longer.
    bool slow_timestamps = has_fault("slow-timestamps");
    // Each vkBeginCommandBuffer takes 10 ms.
    bool slow_begins = has_fault("slow-begins");
    bool no_statistics = has_fault("no-statistics");
    // Images of the format R32_UINT cannot be a copy's source.
    bool uncopyable_format = has_fault("uncopyable-format");
    // A present returns at the next refresh of a 60 Hz display, which Xvfb lacks.
    bool vsync = has_fault("vsync");
    // Binds, dispatches, push constants and barriers never reach the driver, whose time would hide the layer's.
    bool dropped_commands = has_fault("dropped-commands");
    // The device has Arm's vendor id, and so counts as one that renders in tiles.
    bool tiler = has_fault("tiler");
    // The device has NVIDIA's vendor id.
    bool nvidia = has_fault("nvidia");
};

// Lines of "name count", appended to the file VKPULSE_TEST_CALLS when the device is destroyed.
class CallCounts {
  public:
    void add(const std::string& name, size_t count = 1) {
        const std::scoped_lock lock(mutex_);
        counts_[name] += count;
    }

    void write() {
        const std::scoped_lock lock(mutex_);
        if (const char* const path = std::getenv("VKPULSE_TEST_CALLS")) {
            std::ofstream file(path, std::ios::app);
            for (const auto& [name, count] : counts_) {
                file << name << ' ' << count << '\n';
            }
        }
        counts_.clear();
    }

  private:
    std::mutex mutex_;
    std::map<std::string, size_t> counts_;
};
