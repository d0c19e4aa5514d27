#include "features/replace/replacer.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "common/cancellation.h"
#include "core/queue.h"
#include "core/tracking.h"
#include "output/lift_file.h"

namespace vkpulse {
namespace {

// Trials are kept for controllers that join late, so there must be an end to them.
constexpr uint64_t kMostBytesPerOrder = 8 << 20;

}  // namespace

Replacer::Replacer(Device& device)
    : replacements(device, Tracking::of(device).create_infos), device_(device), passes_(device, replacements) {}

void Replacer::command_buffer_created(Recording& recording) {
    const VkQueueFlags flags = recording.pool.left_alone ? 0 : recording.pool.family.flags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) != 0) recording.features.add<ReplaceShadows>(recording, *this);
    if ((flags & VK_QUEUE_GRAPHICS_BIT) != 0) recording.features.add<DrawShadows>(recording, *this);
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
        begin_trial({placed.trial, wanted ? order : nullptr, before + placed.index + 1, serial, nullptr});
        if (wanted) ++placed.trial->grid_trials->trials;
    }
    return shadow->handle;
}

void Replacer::begin_trial(Pending pending) {
    const Pending& begun = pending_.emplace_back(std::move(pending));
    ++device_.pending_results;
    begun.trial->clear_results();
    begun.trial->pending = true;
    if (begun.check) begun.check->shape->under_way = true;
    if (!begun.order) return;
    ++begun.order->trials_begun;
    begun.order->bytes += begun.trial->bytes();
}

void Replacer::prepare(DrawShadows& recorded, const Queue& queue) {
    std::shared_ptr shadow = passes_.prepare(recorded, queue.family_index());
    const std::scoped_lock lock(mutex_);
    prepared_.push_back({queue.id, &recorded, std::move(shadow)});
}

VkCommandBuffer Replacer::take(const DrawShadows& recorded, const Queue& queue, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        prepared_, [&](const Prepared& each) { return each.queue == queue.id && each.recorded == &recorded; });
    if (found == prepared_.end()) return VK_NULL_HANDLE;
    const std::shared_ptr shadow = std::move(found->shadow);
    prepared_.erase(found);
    if (!shadow || queue.untouched) return VK_NULL_HANDLE;
    if (!shadow->trials.empty()) {
        if (!pending_.empty() && queue.id != queue_) return VK_NULL_HANDLE;
        queue_ = queue.id;
    }
    for (const auto& [trial, execution, check] : shadow->trials)
        begin_trial({trial, check ? nullptr : recorded.order, execution, serial, check});
    count_applied(shadow->applied);
    return shadow->handle;
}

void Replacer::drop_prepared(const Queue& queue) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(prepared_, [&](const Prepared& each) { return each.queue == queue.id; });
}

void Replacer::wait_succeeded() {
    std::unique_lock lock(mutex_);
    const std::vector arrived = std::exchange(arrived_, {});
    lock.unlock();
    for (const auto& check : arrived) {
        const Uncancellable uncancellable;
        const auto decide = [&](const std::string& file, std::string_view refusal) {
            check->is_read = true;
            replacements.checks.check(check->variant, check->grid, file, refusal);
        };
        const Pictures& pictures = check->pictures;
        if (pictures.are_equal(Pictures::kOriginal, Pictures::kWithout) &&
            pictures.are_equal(Pictures::kOriginal, Pictures::kEdited)) {
            decide({}, "its draws left no trace in the attachments that the render pass stores");
            continue;
        }
        try {
            LiftFile file(device_.session.settings.capture_folder);
            pictures.write(file, check->variant.id);
            decide(file.path(), {});
        } catch (const std::system_error& error) {
            decide({}, LiftFile::refusal(device_.session.settings.capture_folder, error));
        }
    }
}

void Replacer::poll() {
    replacements.poll();
    passes_.poll();
}

void Replacer::count_applied(const ReplaceShadows::Shapes& applied) const {
    for (const auto& shape : applied) ++shape->applied;
    if (!applied.empty()) device_.stream.notice("An edited shader was applied. Its kernel's times include the edit's.");
}

VkCommandBuffer Replacer::plan_applied(const ReplaceShadows& shadows, const ReplaceShadows::Shadow* shadow) const {
    const ReplaceShadows::Shapes& applied = shadow != nullptr ? shadow->shapes : shadows.applied_in_own;
    if (applied.empty()) return VK_NULL_HANDLE;
    count_applied(applied);
    return shadow != nullptr ? shadow->handle : VK_NULL_HANDLE;
}

bool Replacer::expects_lifts() {
    const std::shared_ptr order = device_.session.replace_request.current();
    // Draws need the command log, and until a kernel is found, nobody knows its kind.
    return order && (order->checked || order->in_draws || !order->in_dispatches);
}

void Replacer::batches_withdrawn(uint32_t queue, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    while (queue == queue_ && !pending_.empty() && static_cast<int32_t>(pending_.back().serial - serial) > 0) {
        pending_.back().trial->pending = false;
        if (pending_.back().check) pending_.back().check->shape->under_way = false;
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
        if (ended.check) arrived_.push_back(ended.check);
        if (!ended.order) continue;
        ended.trial->report(ended.execution);
        ++ended.order->trials_ended;
        if (ended.order->nth > 0 || ended.order->bytes >= kMostBytesPerOrder) ended.order->open = false;
    }
}

}  // namespace vkpulse
