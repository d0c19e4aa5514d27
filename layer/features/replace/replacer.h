// A device's part in replacing shaders: it decides which submits run replacements, and harvests their trials.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "features/replace/pass_trials.h"
#include "features/replace/shadows.h"

namespace vkpulse {

class Replacer final : public DeviceFeature {
  public:
    static Replacer& of(const Device& device) { return *device.features.find<Replacer>(); }

    explicit Replacer(Device& device);

    // Counts a recording's submit. Returns the shadow to run in its place, or null.
    VkCommandBuffer plan(ReplaceShadows& shadows, const Queue& queue, uint32_t serial);

    // The same for draws, in three steps of one submit call. The first holds no lock of the queue's.
    void prepare(DrawShadows& recorded, const Queue& queue);
    VkCommandBuffer take(const DrawShadows& recorded, const Queue& queue, uint32_t serial);
    void drop_prepared(const Queue& queue);

    void command_buffer_created(Recording& recording) override;
    void batches_withdrawn(uint32_t queue, uint32_t serial) override;
    void collect_results() override;
    void wait_succeeded() override;
    void poll() override;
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
        std::shared_ptr<PictureCheck> check;
    };

    struct Prepared {
        uint32_t queue;
        const DrawShadows* recorded;
        std::shared_ptr<Rerecording> shadow;
    };

    void begin_trial(Pending pending);
    void count_applied(const ReplaceShadows::Shapes& applied) const;
    VkCommandBuffer plan_applied(const ReplaceShadows& shadows, const ReplaceShadows::Shadow* shadow) const;

    Device& device_;
    PassTrials passes_;
    Mutex mutex_;
    std::vector<Prepared> prepared_;
    std::vector<std::shared_ptr<PictureCheck>> arrived_;
    std::deque<Pending> pending_;
    uint32_t queue_ = 0;  // Counters are shared, so trials are pending on only one queue at a time.
};

}  // namespace vkpulse
