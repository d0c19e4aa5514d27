// Copies of one recording in which replacements run for the chosen kernels. They take turns from one dispatch to the
// next, and each copy starts with another: so even a command buffer with one dispatch, recorded once, gets to try them
// all. A substitute that is applied needs only one copy.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "core/recording.h"
#include "features/replace/trial.h"

namespace vkpulse {

class Replacer;

class ReplaceShadows final : public RecordingFeature {
  public:
    struct Placed {
        std::shared_ptr<Trial> trial;
        uint64_t index;  // Among the recording's executions that are meant.
    };

    using Shapes = std::vector<std::shared_ptr<CheckedShape>>;  // One for each dispatch.

    // It is recorded before its shapes have their verdicts, and submitted only if all have passed.
    struct Shadow : Version {
        std::vector<Placed> trials;
        Shapes shapes;
        Trial* open = nullptr;
    };

    ReplaceShadows(Recording& recording, Replacer& replacer) : recording_(recording), replacer_(replacer) {}

    // Without an order, there are no shadows.
    bool recording_begun(const VkCommandBufferBeginInfo& info, bool begun) override;
    void before_dispatch(const Variant& variant, const Grid& grid) override;
    void after_dispatch() override;
    VkCommandBuffer submitted(const Queue& queue, uint32_t serial) override;
    void secondary_executed(Recording& secondary) override;
    void recording_ended() override;
    void recording_discarded() override { shadows_.clear(); }

    // The one whose turn it is to be submitted, or null.
    [[nodiscard]] const Shadow* next();

    [[nodiscard]] uint64_t executions() const { return executions_; }

    std::shared_ptr<ReplaceOrder> order;
    Shapes applied_in_own;  // Where the program's own command buffer has the substitute.
    // Records the present dispatch once more. Null for a plain vkCmdDispatch.
    std::function<void(VkCommandBuffer)> dispatch_again;

  private:
    [[nodiscard]] bool may_apply_in_own(const VkCommandBufferBeginInfo& info) const;
    void apply(const Replacements::Assignment& assignment);
    void begin_trials(const Replacements::Assignment& assignment, const Variant& variant, const Grid& grid,
                      uint64_t index);
    void bind_everywhere(Bindable bindable);
    // `shared` is the secondary's own command buffer, if any number of primaries may execute it.
    void execute(const ReplaceShadows& secondary, VkCommandBuffer shared);
    [[nodiscard]] bool wants_trial(const Replacements::Assignment& assignment);

    Recording& recording_;
    Replacer& replacer_;
    std::vector<Shadow> shadows_;
    Turns turns_;  // Of submits.
    mutable std::atomic<uint32_t> times_executed_ = 0;
    Bindable original_;
    bool applies_in_own_ = false;
    bool applying_ = false;               // To the present dispatch.
    std::set<Shared<Bindable>> applied_;  // They must last as long as the recording.
    uint64_t executions_ = 0;
    size_t bytes_ = 0;
    std::map<const GridTrials*, uint32_t> trials_of_;
};

}  // namespace vkpulse
