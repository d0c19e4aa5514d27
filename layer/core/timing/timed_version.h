// One of the command buffers that receive a recording, the program's own or a shadow, and the timestamps put into it.
#pragma once

#include <memory>

#include "api/capabilities.h"
#include "core/timing/budget.h"
#include "core/timing/invocation_queries.h"
#include "core/timing/recorded_queries.h"
#include "core/timing/stamp_forecast.h"
#include "shadow/shadows.h"

namespace vkpulse {

class Device;

// A position is the number of steps recorded so far. None of this may be called inside a render pass.
class TimedVersion : public Version {
  public:
    void start(Device& device, Readback readback, VkCommandBuffer command_buffer, Choice chosen);
    // Not for a secondary, whose queries its primaries still look at.
    void recycle_queries();

    // `skippable` says that the GPU may skip this dispatch, and that a statistics query may find out.
    void before_work(uint32_t position, Variant& variant, bool wanted, bool skippable);
    void after_work(uint32_t position);

    // Before a command that no query of the layer's may span.
    void end_invocation_query() { invocations_.end(*device_, handle); }

    // After the layer reset some queries: that is real work on many GPUs, and no part of any kernel's time.
    void after_reset(uint32_t position);

    // At a barrier of the program's, and at both ends of a render pass.
    void boundary(uint32_t position);
    void after_event_wait(uint32_t position);

    // A pass that another command buffer began ends here.
    void after_resumed_pass(uint32_t position);

    // Around a secondary that has no timestamps of its own.
    void before_untimed_secondary(uint32_t position);
    void after_secondary(uint32_t position, bool may_stamp);
    void note_untimed_work(uint32_t position) { work_end_ = position; }

    // Takes over the timestamps of a secondary that was just executed at this position.
    void adopt(const TimedVersion& secondary, uint32_t position, bool repeatable, bool may_copy);

    // At the end of a recording. A primary that runs once `delivers` its own results, which spares its submit the
    // layer's command buffers.
    void finish(uint32_t position, bool delivers);

    [[nodiscard]] int64_t price() const;
    [[nodiscard]] bool timed() const { return choice.level != Level::None || queries != nullptr; }

    Choice choice;
    std::shared_ptr<RecordedQueries> queries;

  private:
    RecordedQueries& own_queries();
    [[nodiscard]] StampForecast& forecast() const;
    [[nodiscard]] bool keeps_timing() const;
    const Range* park(Stamps& stamps, Reader reader);
    void open_bracket(uint32_t position, bool counts_invocations = false);
    void open_first_span(uint32_t position);
    bool prepare_invocation_query(uint32_t position);
    [[nodiscard]] uint32_t work_end(uint32_t position) const;
    void stamp(uint32_t position, Role role = Role::Time);
    bool write_timestamp(uint32_t position, Role role);
    [[nodiscard]] uint32_t queries_expected() const;
    bool lease_queries();
    void reset_queries();
    void drain() const;

    Device* device_ = nullptr;
    Readback readback_ = Readback::None;
    std::shared_ptr<RecordedQueries> spare_queries_;
    const Range* queries_ = nullptr;
    uint32_t queries_used_ = 0;
    uint32_t queries_reset_ = 0;
    uint32_t stamped_ = 0;          // Without those that only follow a reset.
    uint32_t expected_stamps_ = 0;  // As many as in its latest timed recording.
    uint32_t work_end_ = 0;
    InvocationQueries invocations_;
    bool bracket_open_ = false;
    bool had_bracket_ = false;
    bool last_in_a_row_ = false;
    bool after_boundary_ = false;
    bool unstamped_work_ = true;
    bool timing_span_ = true;
};

}  // namespace vkpulse
