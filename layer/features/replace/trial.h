// One recorded dispatch or pass with a replacement: the commands around it, and the memory that receives its time and
// counters.
#pragma once

#include <memory>
#include <string_view>

#include "core/command_pool.h"
#include "features/replace/replacements.h"
#include "state/slabs.h"

namespace vkpulse {

class Trial {
  public:
    // Null if the driver has no resources for it.
    static std::shared_ptr<Trial> create(const CommandPool& pool, Replacement replacement,
                                         std::shared_ptr<GridTrials> grid_trials, uint32_t variant, Outputs outputs);

    // For a dispatch, these also bind the replacement, and the original again.
    void record_before(VkCommandBuffer command_buffer) const;
    void record_after(VkCommandBuffer command_buffer, Bindable original = {}) const;

    // At each submit.
    void clear_results();
    [[nodiscard]] bool results_arrived() const;
    void report(uint64_t execution) const;

    // What its record takes of the trace.
    [[nodiscard]] size_t bytes() const { return sizeof(schema::Trial) + counters().size(); }

    std::shared_ptr<GridTrials> grid_trials;
    bool pending = false;  // Kept by Replacer, under its lock.

  private:
    [[nodiscard]] uint64_t* values() const { return results_->slab->values + results_->first; }
    [[nodiscard]] std::string_view counters() const;
    void stamp(VkCommandBuffer command_buffer, uint32_t index) const;

    Device* device_ = nullptr;
    Replacement replacement_;
    Outputs outputs_;
    uint32_t variant_ = 0;
    uint32_t timestamp_bits_ = 0;
    int64_t submitted_ = 0;
    Lease queries_;
    Lease results_;
};

}  // namespace vkpulse
