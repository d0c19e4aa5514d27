#include "swap/swaps.h"

#include <algorithm>

#include "tracking/device.h"

namespace vkpulse {
namespace {

// Trials are kept for controllers that join late, so there must be an end to them.
constexpr uint64_t kMostBytesPerOrder = 8 << 20;

}  // namespace

Swaps::Swaps(Device& device) : recipes(device.handle, device.next), cast(device, recipes), device_(device) {}

VkCommandBuffer Swaps::plan(SwapTwins& twins, uint32_t queue, uint32_t serial) {
    const std::shared_ptr order = twins.order;
    if (twins.executions() == 0 || order != device_.session.swap_desk.current()) return VK_NULL_HANDLE;
    const uint64_t before = order->executions.fetch_add(twins.executions());
    const auto is_wanted = [&](const SwapTwins::Placed& placed) {
        if (order->nth > 0) return before + placed.index + 1 == order->nth;
        return placed.trial->subject->trials < order->trials_per_grid && order->bytes < kMostBytesPerOrder;
    };

    const std::scoped_lock lock(mutex_);
    const SwapTwins::Twin* twin = twins.next();
    if (twin == nullptr || !device_.twins_allowed || (!pending_.empty() && queue != queue_) ||
        std::ranges::none_of(twin->trials, is_wanted) ||
        std::ranges::any_of(twin->trials, [](const auto& placed) { return placed.trial->pending; })) {
        return VK_NULL_HANDLE;
    }
    queue_ = queue;
    for (const SwapTwins::Placed& placed : twin->trials) {
        const bool wanted = is_wanted(placed);
        pending_.push_back({placed.trial, wanted ? order : nullptr, before + placed.index + 1, serial});
        ++pending_count_;
        placed.trial->clear_results();
        placed.trial->pending = true;
        if (!wanted) continue;
        ++placed.trial->subject->trials;
        ++order->trials_begun;
        order->bytes += placed.trial->bytes();
    }
    return twin->handle;
}

void Swaps::withdraw_after(uint32_t queue, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    while (queue == queue_ && !pending_.empty() && static_cast<int32_t>(pending_.back().serial - serial) > 0) {
        pending_.back().trial->pending = false;
        if (pending_.back().order) --pending_.back().order->trials_begun;
        pending_.pop_back();
        --pending_count_;
    }
}

void Swaps::harvest() {
    if (pending_count_ == 0) return;
    const std::scoped_lock lock(mutex_);
    while (!pending_.empty() && pending_.front().trial->results_arrived()) {
        const Pending ended = std::move(pending_.front());
        pending_.pop_front();
        --pending_count_;
        ended.trial->pending = false;
        if (!ended.order) continue;
        ended.trial->report(ended.execution);
        ++ended.order->trials_ended;
        if (ended.order->nth > 0 || ended.order->bytes >= kMostBytesPerOrder) ended.order->open = false;
    }
}

}  // namespace vkpulse
