// The command buffers that receive one recording: the program's own, and up to two instrumented shadows.
#pragma once

#include <array>
#include <span>

#include "core/command_pool.h"
#include "core/timing/reuse.h"
#include "core/timing/timed_version.h"

namespace vkpulse {

class TimedVersions {
  public:
    TimedVersions(CommandPool& pool, Shadows& shadows, VkCommandBuffer own, VkCommandBufferLevel level);

    VkResult begin(const VkCommandBufferBeginInfo& info);
    VkResult end(uint32_t steps, bool suspended, bool ends_with_final_command);
    // They have been freed.
    void forget_shadows();

    // Tells the forecast what became of the recording, when it is replaced or freed.
    void conclude(bool ran_shaders, uint32_t steps);

    [[nodiscard]] std::span<TimedVersion> all() { return {versions_.data(), count_}; }
    [[nodiscard]] TimedVersion& own() { return versions_[0]; }
    [[nodiscard]] std::span<TimedVersion> shadows() { return all().subspan(1); }

    [[nodiscard]] bool has_shadows() const { return count_ > 1; }

    [[nodiscard]] TimedVersion& first_usable();

    // The version that brackets the kernels that are due a sample; null where the shadows do.
    [[nodiscard]] TimedVersion* bracketing();

    // For a command that must not be recorded twice: gives up all but one version.
    TimedVersion& only();

    // The secondary's version for each of ours. Null gives ours up: the secondary can be in only one primary.
    std::array<TimedVersion*, 3> pair_with(TimedVersions& secondary, bool keeps_own);
    [[nodiscard]] const std::array<TimedVersion*, 3>& paired() const { return paired_; }

    // Whether the submit has a choice, and at what prices.
    [[nodiscard]] bool offers_choice() const { return count_ == versions_.size() && !chosen_; }
    [[nodiscard]] Prices prices() const;

    // The version to submit; called under the device's planning lock.
    TimedVersion& pick(Choice choice, const Queue* queue);
    void count_use() { ++uses_; }

    // It was taken for a command buffer that runs once, and has been submitted again.
    [[nodiscard]] bool outlived_forecast() const { return chosen_ && !one_time_ && uses_ > 1; }

    // Timestamps in the program's own command buffer would stay if it did.
    [[nodiscard]] bool brackets_may_stay() const { return count_ == 1 && !one_time_; }

    [[nodiscard]] bool is_primary() const { return level_ == VK_COMMAND_BUFFER_LEVEL_PRIMARY; }
    [[nodiscard]] bool repeatable() const { return simultaneous_; }
    [[nodiscard]] bool can_race() const { return can_race_; }
    [[nodiscard]] bool continues_pass() const { return continues_pass_; }

    // What the budget was charged when the recording ended; the first execution settles it.
    int64_t prepaid = 0;

  private:
    void choose_versions(const VkCommandBufferBeginInfo& info);
    void add_shadow(const VkCommandBufferBeginInfo& info, Choice choice);
    [[nodiscard]] TimedVersion* find(Level level);
    [[nodiscard]] bool wanted_alone() const;
    // On one queue that resets and copies them itself, executions use their queries in turn.
    [[nodiscard]] bool queries_can_meet() const { return pool_.family.queues > 1 || pool_.readback == Readback::Host; }
    TimedVersion& keeper(const TimedVersions& secondary);

    std::array<TimedVersion, 3> versions_;
    size_t count_ = 1;
    std::array<TimedVersion*, 3> paired_{};  // With the latest secondary.

    CommandPool& pool_;
    Shadows& shadows_;
    VkCommandBuffer own_;
    VkCommandBufferLevel level_;

    History history_ = History::Fresh;
    uint32_t uses_ = 0;
    uint32_t expected_uses_ = 1;   // At most, where the level was chosen when recording.
    uint32_t sampled_use_ = 0;     // The one that this level is for.
    uint32_t brief_in_a_row_ = 0;  // Recordings that were replaced after a few submits.
    bool recorded_ = false;
    bool one_time_ = false;
    bool simultaneous_ = false;
    bool continues_pass_ = false;
    bool can_race_ = false;  // Two pending executions could meet in the same queries.
    bool chosen_ = false;    // The level was chosen when recording, not left to each submit.
};

}  // namespace vkpulse
