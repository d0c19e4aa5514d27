#include "swap/twins.h"

#include <algorithm>

#include "swap/swaps.h"
#include "tracking/device.h"

namespace vkpulse {
namespace {

// Of results, for all the twins of one recording.
constexpr size_t kMostBytes = 64 << 20;

void note_no_resources(const Device& device) {
    device.stream.notice("The driver could not spare the resources to swap some executions; they ran untouched.");
}

}  // namespace

void SwapTwins::begin(const VkCommandBufferBeginInfo& info, std::shared_ptr<SwapOrder> wanted) {
    Device& device = pool_.device;
    twins_.clear();
    trials_of_.clear();
    turns_ = {};
    executions_ = bytes_ = 0;
    order = std::move(wanted);
    if (!order) return;
    if (!device.twins_allowed) {
        device.stream.notice("No shader can be swapped in a program that uses commands which vkpulse does not know.");
        return;
    }

    if (device.capabilities.old_validation && level_ == VK_COMMAND_BUFFER_LEVEL_SECONDARY &&
        (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0) {
        device.stream.notice(
            "No shader can be swapped in a SIMULTANEOUS_USE secondary under a validation layer older than 1.3.284.");
        return;
    }

    const bool one_time = (info.flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0;
    handles_.resize(std::max<size_t>(handles_.size(), order->turns));
    twins_.reserve(order->turns);
    for (VkCommandBuffer& handle : std::span(handles_).first(one_time ? 1 : order->turns)) {
        if (handle == VK_NULL_HANDLE) handle = pool_.allocate_twin(level_);
        if (handle == VK_NULL_HANDLE || device.next.BeginCommandBuffer(handle, &info) != VK_SUCCESS) {
            free();
            note_no_resources(device);
            return;
        }
        twins_.push_back({handle});
    }
}

void SwapTwins::end() {
    for (Twin& twin : twins_) {
        if (!twin.usable) {
            free_unfinished(twin);
        } else if (pool_.device.next.EndCommandBuffer(twin.handle) != VK_SUCCESS) {
            twin.usable = false;
            note_no_resources(pool_.device);
        }
    }
}

void SwapTwins::free() {
    pool_.free_twins(handles_);
    handles_.clear();
    twins_.clear();
}

void SwapTwins::free_unfinished() {
    for (Twin& twin : twins_) free_unfinished(twin);
}

void SwapTwins::free_unfinished(Twin& twin) {
    pool_.free_unfinished_twin(twin.handle);
    twin.handle = handles_[&twin - twins_.data()] = VK_NULL_HANDLE;
    twin.usable = false;
}

void SwapTwins::abandon() {
    for (Twin& twin : twins_) twin.usable = false;
}

void SwapTwins::before_dispatch(const Variant& variant, const Grid& grid, Bindable bound, std::string_view label,
                                bool may_be_skipped) {
    if (twins_.empty()) return;
    const Cast::Role role = pool_.device.swaps->cast.role(order, variant, grid, bound, label);
    if (!role.meant) return;
    const uint64_t index = executions_++;
    if (may_be_skipped || !wants_trial(role)) return;

    original_ = bound;
    for (size_t i = 0; i < twins_.size(); ++i) {
        Twin& twin = twins_[i];
        if (!twin.usable) continue;
        auto trial = Trial::create(pool_, role.stand_ins[i % role.stand_ins.size()], role.subject, variant.id);
        if (!trial) return note_no_resources(pool_.device);
        bytes_ += trial->bytes();
        twin.open = twin.trials.emplace_back(Placed{std::move(trial), index}).trial.get();
        twin.open->record_before(twin.handle);
    }
}

bool SwapTwins::wants_trial(const Cast::Role& role) {
    if (role.stand_ins.empty() || bytes_ > kMostBytes) return false;
    // Which execution this will be is known only at the submit, but it cannot be an earlier one than this.
    if (order->nth > 0) return order->executions + executions_ <= order->nth;
    return role.subject->trials + trials_of_[role.subject.get()]++ < order->trials_per_grid;
}

void SwapTwins::after_dispatch() {
    for (Twin& twin : twins_) {
        if (const Trial* trial = std::exchange(twin.open, nullptr)) trial->record_after(twin.handle, original_);
    }
}

void SwapTwins::execute(const SwapTwins& secondary, VkCommandBuffer shared) {
    if (twins_.empty()) return;
    const bool same_order = secondary.order == order;
    const size_t offered = same_order ? secondary.twins_.size() : 0;
    const size_t first = secondary.times_executed_++;
    for (size_t i = 0; i < twins_.size(); ++i) {
        Twin& ours = twins_[i];
        // A twin can be in only one primary, and a trial has room for the results of only one execution.
        const Twin* theirs = i < offered ? &secondary.twins_[(first + i) % offered] : nullptr;
        if (theirs != nullptr && !theirs->trials.empty() &&
            std::ranges::find(ours.trials, theirs->trials.front().trial, &Placed::trial) != ours.trials.end()) {
            theirs = nullptr;
        }
        if (theirs != nullptr && !theirs->usable) theirs = nullptr;
        VkCommandBuffer executed = theirs != nullptr ? theirs->handle : shared;
        ours.usable &= executed != VK_NULL_HANDLE;
        if (!ours.usable) continue;
        pool_.device.next.CmdExecuteCommands(ours.handle, 1, &executed);
        if (theirs == nullptr) continue;
        for (const auto& [trial, index] : theirs->trials) ours.trials.push_back({trial, executions_ + index});
    }
    if (same_order) executions_ += secondary.executions_;
}

const SwapTwins::Twin* SwapTwins::next() {
    for (size_t tries = 0; tries < 2 * twins_.size(); ++tries) {
        const Twin& twin = twins_[turns_.next(twins_.size())];
        if (twin.usable) return &twin;
    }
    return nullptr;
}

}  // namespace vkpulse
