// What captures keep for each device and each command buffer.
#pragma once

#include <vector>

#include "features/capture/trigger.h"
#include "state/timelines.h"

namespace vkpulse {

// Labels each piece of work, so that the chosen one can be found in the capture.
class Markers final : public RecordingFeature {
  public:
    Markers(Recording& recording, Trigger& trigger) : recording_(recording), trigger_(trigger) {}

    bool recording_begun(const VkCommandBufferBeginInfo& /*info*/, bool /*begun*/) override {
        numbers.clear();
        return true;
    }
    void before_work(const Variant& variant, bool in_pass) override {
        numbers.push_back(in_pass ? 0 : trigger_.mark(recording_, *variant.kernel));
    }
    void secondary_executed(Recording& secondary) override {
        const std::vector<uint32_t>& theirs = secondary.features.find<Markers>()->numbers;
        numbers.insert(numbers.end(), theirs.begin(), theirs.end());
    }

    std::vector<uint32_t> numbers;  // For each piece of work, the one in its label.

  private:
    Recording& recording_;
    Trigger& trigger_;
};

class DeviceCapture final : public DeviceFeature {
  public:
    // Null if VKPULSE_CAPTURE names no tool.
    static DeviceCapture* of(const Device& device) { return device.features.find<DeviceCapture>(); }

    DeviceCapture(Device& device, Trigger& of_process) : trigger(of_process), device_(device) {
        device.keeps_originals_clean = device.reports_work_times = true;
    }

    void command_buffer_created(Recording& recording) override { recording.features.add<Markers>(recording, trigger); }
    void work_timed(uint32_t queue, uint32_t serial, uint32_t step, int64_t duration) override {
        trigger.stopwatch.timed({queue, serial, step}, duration);
    }
    bool expects_lifts() override { return trigger.lifts(); }
    bool wants_lifted(const Execution& execution) override { return trigger.wants_lifted(execution); }
    void lifted(const Execution& execution, const std::string& file, std::string_view refusal) override {
        trigger.lifted(execution, file, refusal);
    }
    void wait_succeeded() override { trigger.waited(device_); }
    void device_closing() override { trigger.remove_device(device_); }

    Trigger& trigger;
    Timelines timelines;

  private:
    Device& device_;
};

}  // namespace vkpulse
