#include "features/replace/shadows.h"

#include <algorithm>

#include "core/device.h"
#include "features/replace/replacer.h"

namespace vkpulse {
namespace {

// Of results, for all the shadows of one recording.
constexpr size_t kMostBytes = 64 << 20;

void note_no_resources(const Device& device) {
    device.stream.notice("The driver could not spare the resources to replace some executions; they ran untouched.");
}

}  // namespace

bool ReplaceShadows::recording_begun(const VkCommandBufferBeginInfo& info, bool begun) {
    Device& device = recording_.device;
    shadows_.clear();
    trials_of_.clear();
    applied_in_own.clear();
    applied_.clear();
    applies_in_own_ = false;
    turns_ = {};
    executions_ = bytes_ = 0;
    order = begun ? device.session.replace_request.current() : nullptr;
    if (!order) return false;
    if (!device.shadows_allowed) {
        device.stream.notice("No shader can be replaced in a program that uses commands which vkpulse does not know.");
        return false;
    }

    applies_in_own_ = may_apply_in_own(info);
    if (applies_in_own_) return true;

    if (!order->applied && device.capabilities.old_validation && !recording_.versions().is_primary() &&
        (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0) {
        device.stream.notice(
            "No shader can be replaced in a SIMULTANEOUS_USE secondary under a validation layer older than 1.3.284.");
        return false;
    }

    const bool one_time = (info.flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0;
    shadows_.resize(one_time || order->applied ? 1 : order->turns);
    for (size_t i = 0; i < shadows_.size(); ++i) {
        if (recording_.shadows().begin(shadows_[i], info)) continue;
        while (i-- > 0) recording_.shadows().drop_last();
        shadows_.clear();
        note_no_resources(device);
        return false;
    }
    return true;
}

// A shadow would double the time of recording, and hide the gain from the program's own timer. But a command buffer
// that is reused could outlast the order, and one that is recorded during a check needs both versions.
bool ReplaceShadows::may_apply_in_own(const VkCommandBufferBeginInfo& info) const {
    return order->applied && (info.flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0 &&
           recording_.versions().is_primary() && !order->in_secondaries && !replacer_.allows_captures &&
           replacer_.replacements.checks.settled();
}

void ReplaceShadows::recording_ended() {
    bool failed = false;
    for (Shadow& shadow : shadows_) failed |= recording_.shadows().end(shadow) != VK_SUCCESS;
    if (failed) note_no_resources(recording_.device);
}

VkCommandBuffer ReplaceShadows::submitted(const Queue& queue, uint32_t serial) {
    return replacer_.plan(*this, queue, serial);
}

void ReplaceShadows::before_dispatch(const Variant& variant, const Grid& grid) {
    if (shadows_.empty() && !applies_in_own_) return;
    original_ = recording_.bound();
    const Replacements::Assignment assignment = replacer_.replacements.assign(
        order, variant, grid, original_, recording_.command_list().label(), recording_.conditional());
    if (!assignment.meant) return;
    const uint64_t index = executions_++;
    if (!recording_.versions().is_primary()) order->in_secondaries = true;
    if (order->applied) return apply(assignment);
    if (wants_trial(assignment)) begin_trials(assignment, variant, grid, index);
}

void ReplaceShadows::apply(const Replacements::Assignment& assignment) {
    if (assignment.replacements.empty() || (applies_in_own_ && !assignment.shape->passed())) return;
    const Replacement& replacement = assignment.replacements.front();
    if (replacement.counters || replacement.on_copies) return;
    applied_.insert(replacement.bindable);
    (applies_in_own_ ? applied_in_own : shadows_.front().shapes).push_back(assignment.shape);
    bind_everywhere(*replacement.bindable);
    applying_ = true;
}

// In the shadow; or else in the program's command buffer, and in those that time it.
void ReplaceShadows::bind_everywhere(Bindable bindable) {
    const auto bind = [&](const Version& version) {
        if (version.usable) bindable.bind(recording_.device.next, version.handle);
    };
    if (applies_in_own_) {
        std::ranges::for_each(recording_.versions().all(), bind);
    } else {
        bind(shadows_.front());
    }
}

void ReplaceShadows::begin_trials(const Replacements::Assignment& assignment, const Variant& variant, const Grid& grid,
                                  uint64_t index) {
    for (size_t i = 0; i < shadows_.size(); ++i) {
        Shadow& shadow = shadows_[i];
        if (!shadow.usable) continue;
        const Replacement& replacement = assignment.replacements[i % assignment.replacements.size()];
        Outputs outputs;
        if (replacement.on_copies)
            outputs = replacer_.replacements.copies.at_dispatch(recording_, *replacement.on_copies);
        if (!outputs.obstacle.empty()) return replacer_.replacements.note_untimed(*variant.kernel, outputs.obstacle);
        const std::shared_ptr trial =
            Trial::create(recording_.pool, replacement, assignment.grid_trials, variant.id, std::move(outputs));
        if (!trial) return note_no_resources(recording_.device);
        bytes_ += trial->bytes();
        if (assignment.shape) shadow.shapes.push_back(assignment.shape);
        shadow.trials.push_back({trial, index});
        trial->record_before(shadow.handle);
        if (!replacement.on_copies) {
            shadow.open = trial.get();
            continue;
        }
        // The program's own dispatch follows, as in every other version.
        if (dispatch_again) {
            dispatch_again(shadow.handle);
        } else {
            recording_.device.next.CmdDispatch(shadow.handle, grid[0], grid[1], grid[2]);
        }
        trial->record_after(shadow.handle, original_);
    }
}

bool ReplaceShadows::wants_trial(const Replacements::Assignment& assignment) {
    if (assignment.replacements.empty() || bytes_ > kMostBytes) return false;
    // Which execution this will be is known only at the submit, but it cannot be an earlier one than this.
    if (order->nth > 0) return order->executions + executions_ <= order->nth;
    return assignment.grid_trials->trials + trials_of_[assignment.grid_trials.get()]++ < order->trials_per_grid;
}

void ReplaceShadows::after_dispatch() {
    if (std::exchange(applying_, false)) bind_everywhere(original_);
    for (Shadow& shadow : shadows_) {
        if (const Trial* trial = std::exchange(shadow.open, nullptr)) trial->record_after(shadow.handle, original_);
    }
}

void ReplaceShadows::secondary_executed(Recording& secondary) {
    const auto* theirs = secondary.features.find<ReplaceShadows>();
    const TimedVersion& plain = secondary.versions().own();
    const bool shares = secondary.versions().repeatable() && plain.usable && !plain.timed();
    if (theirs != nullptr && guarded([&] { execute(*theirs, shares ? plain.handle : nullptr); })) return;
    for (Shadow& shadow : shadows_) shadow.usable = false;
}

void ReplaceShadows::execute(const ReplaceShadows& secondary, VkCommandBuffer shared) {
    if (shadows_.empty()) return;
    const bool same_order = secondary.order == order;
    const size_t offered = same_order ? secondary.shadows_.size() : 0;
    const size_t first = secondary.times_executed_++;
    for (size_t i = 0; i < shadows_.size(); ++i) {
        Shadow& ours = shadows_[i];
        // A shadow can be in only one primary, and a trial has room for the results of only one execution.
        const Shadow* theirs = i < offered ? &secondary.shadows_[(first + i) % offered] : nullptr;
        if (theirs != nullptr && !theirs->trials.empty() &&
            std::ranges::find(ours.trials, theirs->trials.front().trial, &Placed::trial) != ours.trials.end()) {
            theirs = nullptr;
        }
        if (theirs != nullptr && !theirs->usable) theirs = nullptr;
        VkCommandBuffer executed = theirs != nullptr ? theirs->handle : shared;
        ours.usable &= executed != VK_NULL_HANDLE;
        if (!ours.usable) continue;
        recording_.device.next.CmdExecuteCommands(ours.handle, 1, &executed);
        if (theirs == nullptr) continue;
        ours.shapes.insert(ours.shapes.end(), theirs->shapes.begin(), theirs->shapes.end());
        for (const auto& [trial, index] : theirs->trials) ours.trials.push_back({trial, executions_ + index});
    }
    if (same_order) executions_ += secondary.executions_;
}

const ReplaceShadows::Shadow* ReplaceShadows::next() {
    for (size_t tries = 0; tries < 2 * shadows_.size(); ++tries) {
        const Shadow& shadow = shadows_[turns_.next(shadows_.size())];
        if (shadow.usable) return &shadow;
    }
    return nullptr;
}

}  // namespace vkpulse
