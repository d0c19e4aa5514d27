#include "features/replace/replacer.h"

#include <algorithm>

#include "core/queue.h"
#include "core/tracking.h"

namespace vkpulse {
namespace {

// Trials are kept for controllers that join late, so there must be an end to them.
constexpr uint64_t kMostBytesPerOrder = 8 << 20;

}  // namespace

Replacer::Replacer(Device& device) : replacements(device, Tracking::of(device).create_infos), device_(device) {}

void Replacer::command_buffer_created(Recording& recording) {
    const bool dispatches = (recording.pool.family.flags & VK_QUEUE_COMPUTE_BIT) != 0;
    if (dispatches && !recording.pool.left_alone) recording.features.add<ReplaceShadows>(recording, *this);
}

VkCommandBuffer Replacer::plan(ReplaceShadows& shadows, const Queue& queue, uint32_t serial) {
    const std::shared_ptr order = shadows.order;
    if (shadows.executions() == 0 || order != device_.session.replace_request.current()) return VK_NULL_HANDLE;
    const uint64_t before = order->executions.fetch_add(shadows.executions());
    // A capture holds the program's own shaders.
    if (queue.untouched) return VK_NULL_HANDLE;
    const auto is_wanted = [&](const ReplaceShadows::Placed& placed) {
        if (order->nth > 0) return before + placed.index + 1 == order->nth;
        return placed.trial->grid_trials->trials < order->trials_per_grid && order->bytes < kMostBytesPerOrder;
    };

    const std::scoped_lock lock(mutex_);
    const ReplaceShadows::Shadow* shadow = shadows.next();
    if (shadow != nullptr &&
        (!device_.shadows_allowed || !std::ranges::all_of(shadow->shapes, &CheckedShape::passed))) {
        shadow = nullptr;
    }
    if (order->applied) return plan_applied(shadows, shadow);
    if (shadow == nullptr || (!pending_.empty() && queue.id != queue_) ||
        std::ranges::none_of(shadow->trials, is_wanted) ||
        std::ranges::any_of(shadow->trials, [](const auto& placed) { return placed.trial->pending; })) {
        return VK_NULL_HANDLE;
    }
    queue_ = queue.id;
    for (const ReplaceShadows::Placed& placed : shadow->trials) {
        const bool wanted = is_wanted(placed);
        pending_.push_back({placed.trial, wanted ? order : nullptr, before + placed.index + 1, serial});
        ++device_.pending_results;
        placed.trial->clear_results();
        placed.trial->pending = true;
        if (!wanted) continue;
        ++placed.trial->grid_trials->trials;
        ++order->trials_begun;
        order->bytes += placed.trial->bytes();
    }
    return shadow->handle;
}

VkCommandBuffer Replacer::plan_applied(const ReplaceShadows& shadows, const ReplaceShadows::Shadow* shadow) const {
    const ReplaceShadows::Shapes& applied = shadow != nullptr ? shadow->shapes : shadows.applied_in_own;
    if (applied.empty()) return VK_NULL_HANDLE;
    for (const auto& shape : applied) ++shape->applied;
    device_.stream.notice("An edited shader was applied. Its kernel's times include the edit's.");
    return shadow != nullptr ? shadow->handle : VK_NULL_HANDLE;
}

bool Replacer::expects_lifts() {
    const std::shared_ptr order = device_.session.replace_request.current();
    return order && order->checked;
}

void Replacer::batches_withdrawn(uint32_t queue, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    while (queue == queue_ && !pending_.empty() && static_cast<int32_t>(pending_.back().serial - serial) > 0) {
        pending_.back().trial->pending = false;
        if (pending_.back().order) --pending_.back().order->trials_begun;
        pending_.pop_back();
        --device_.pending_results;
    }
}

void Replacer::collect_results() {
    const std::scoped_lock lock(mutex_);
    while (!pending_.empty() && pending_.front().trial->results_arrived()) {
        const Pending ended = std::move(pending_.front());
        pending_.pop_front();
        --device_.pending_results;
        ended.trial->pending = false;
        if (!ended.order) continue;
        ended.trial->report(ended.execution);
        ++ended.order->trials_ended;
        if (ended.order->nth > 0 || ended.order->bytes >= kMostBytesPerOrder) ended.order->open = false;
    }
}

}  // namespace vkpulse
