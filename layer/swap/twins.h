// Copies of one recording in which stand-ins run for the chosen kernels. They take turns from one dispatch to the
// next, and each copy starts with another: so even a buffer with one dispatch, recorded once, gets to try them all.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "swap/trial.h"

namespace vkpulse {

class SwapTwins {
  public:
    struct Placed {
        std::shared_ptr<Trial> trial;
        uint64_t index;  // Among the recording's executions that are meant.
    };

    struct Twin {
        VkCommandBuffer handle = VK_NULL_HANDLE;
        bool usable = true;
        std::vector<Placed> trials;
        Trial* open = nullptr;
    };

    SwapTwins(CommandPool& pool, VkCommandBufferLevel level) : pool_(pool), level_(level) {}

    // Without an order, there are none.
    void begin(const VkCommandBufferBeginInfo& info, std::shared_ptr<SwapOrder> wanted);
    void end();
    void free();
    void free_unfinished();

    // A dispatch that the GPU may skip is counted but not tried: it would pass for a very fast one.
    void before_dispatch(const Variant& variant, const Grid& grid, Bindable bound, std::string_view label,
                         bool may_be_skipped);
    void after_dispatch();

    // `shared` is the secondary's own buffer, if it may be executed more than once. Other threads may execute it too.
    void execute(const SwapTwins& secondary, VkCommandBuffer shared);

    // After a command that they did not get.
    void abandon();

    // The one whose turn it is to be submitted, or null.
    [[nodiscard]] const Twin* next();

    [[nodiscard]] std::span<const Twin> all() const { return twins_; }
    [[nodiscard]] uint64_t executions() const { return executions_; }

    std::shared_ptr<SwapOrder> order;

  private:
    void free_unfinished(Twin& twin);
    [[nodiscard]] bool wants_trial(const Cast::Role& role);

    CommandPool& pool_;
    VkCommandBufferLevel level_;
    std::vector<VkCommandBuffer> handles_;
    std::vector<Twin> twins_;
    Turns turns_;  // Of submits.
    mutable std::atomic<uint32_t> times_executed_ = 0;
    Bindable original_;
    uint64_t executions_ = 0;
    size_t bytes_ = 0;
    std::map<const Subject*, uint32_t> trials_of_;
};

}  // namespace vkpulse
