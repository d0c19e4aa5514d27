// A device's part in replacing shaders: it decides which submits run replacements, and harvests their trials.
#pragma once

#include <deque>
#include <memory>

#include "features/replace/shadows.h"

namespace vkpulse {

class Replacer final : public DeviceFeature {
  public:
    explicit Replacer(Device& device);

    // Counts a recording's submit. Returns the shadow to run in its place, or null.
    VkCommandBuffer plan(ReplaceShadows& shadows, const Queue& queue, uint32_t serial);

    void command_buffer_created(Recording& recording) override;
    void batches_withdrawn(uint32_t queue, uint32_t serial) override;
    void collect_results() override;
    void poll() override { replacements.poll(); }
    void device_closed() override { replacements.checks.report_applied(true); }
    void program_exits() override { replacements.checks.report_applied(true); }

    bool expects_lifts() override;
    bool wants_lifted(const Execution& execution) override {
        return execution.first_of_shape && replacements.checks.is_unchecked(execution.variant, execution.grid);
    }
    void lifted(const Execution& execution, const std::string& file, std::string_view refusal) override {
        replacements.checks.check(execution.variant, execution.grid, file, refusal);
    }

    Replacements replacements;
    const bool allows_captures = Settings::allows_captures();

  private:
    struct Pending {
        std::shared_ptr<Trial> trial;
        std::shared_ptr<ReplaceOrder> order;  // Null if nobody wants the result.
        uint64_t execution;
        uint32_t serial;
    };

    VkCommandBuffer plan_applied(const ReplaceShadows& shadows, const ReplaceShadows::Shadow* shadow) const;

    Device& device_;
    Mutex mutex_;
    std::deque<Pending> pending_;
    uint32_t queue_ = 0;  // Counters are shared, so trials are pending on only one queue at a time.
};

}  // namespace vkpulse
