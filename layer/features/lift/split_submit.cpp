#include "features/lift/split_submit.h"

#include <set>
#include <string_view>
#include <system_error>

#include "features/lift/refusal.h"

namespace vkpulse {
namespace {

// Values that a chain holds for absent semaphores are ignored.
void drop_waits(VkSubmitInfo& batch) {
    batch.waitSemaphoreCount = 0;
}
void drop_waits(VkSubmitInfo2& batch) {
    batch.waitSemaphoreInfoCount = 0;
}
void drop_signals(VkSubmitInfo& batch) {
    batch.signalSemaphoreCount = 0;
}
void drop_signals(VkSubmitInfo2& batch) {
    batch.signalSemaphoreInfoCount = 0;
}

VkCommandBuffer command_buffer_of(const VkSubmitInfo& batch, size_t index) {
    return batch.pCommandBuffers[index];
}
VkCommandBuffer command_buffer_of(const VkSubmitInfo2& batch, size_t index) {
    return batch.pCommandBufferInfos[index].commandBuffer;
}

// The commands of the labels that begin and end in the log, but not within the piece.
std::set<size_t> parted_labels(const CommandLog& log, size_t first, size_t end) {
    std::set<size_t> parted;
    std::vector<size_t> open;
    for (size_t i = 0; i < log.commands.size(); ++i) {
        const std::string_view name = log.commands[i].name;
        if (name.ends_with("CmdBeginDebugUtilsLabelEXT")) open.push_back(i);
        if (!name.ends_with("CmdEndDebugUtilsLabelEXT") || open.empty()) continue;
        if (open.back() < first || i >= end) parted.insert({open.back(), i});
        open.pop_back();
    }
    return parted;
}

}  // namespace

bool is_wanted(const Device& device, const Execution& execution) {
    bool wanted = false;
    device.features.each([&](DeviceFeature& feature) { wanted |= feature.wants_lifted(execution); });
    return wanted;
}

void deliver(const Device& device, const Execution& execution, const std::string& file, std::string_view refusal) {
    device.features.each([&](DeviceFeature& feature) {
        guarded([&] {
            if (feature.wants_lifted(execution)) feature.lifted(execution, file, refusal);
        });
    });
}

SplitSubmit::SplitSubmit(const Queue& queue, QueueReader& reader, ImageLayouts& layouts, const SubmittedLogs& logs,
                         std::span<const Cut> cuts)
    : queue_(queue), reader_(reader), layouts_(layouts), logs_(logs) {
    reader.prepare();
    for (const Cut& cut : cuts) pieces_[{cut.execution.batch, cut.command_buffer}];
    for (auto& [place, pieces] : pieces_) {
        const CommandLog& log = *logs[place.first][place.second];
        size_t first = 0;
        for (const Cut& cut : cuts) {
            if (place != std::pair<size_t, size_t>(cut.execution.batch, cut.command_buffer)) continue;
            const size_t dispatch = cut.dispatch->command;
            const auto [begin, end] = log.inseparable(*cut.dispatch).value_or(std::pair(dispatch, dispatch + 1));
            pieces.push_back({record(log, first, begin), &cut});
            pieces.push_back({record(log, begin, end), &cut, true});
            first = end;
        }
        pieces.push_back({record(log, first, log.commands.size())});
    }
}

// Barriers and events reach across command buffers. State does not, so it is set again.
// Labels may, but Mesa 22 corrupts its memory when a command buffer ends one that it did not begin.
VkCommandBuffer SplitSubmit::record(const CommandLog& log, size_t first, size_t end) {
    const std::set<size_t> left_out = parted_labels(log, first, end);
    VkCommandBuffer piece = reader_.begin(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    for (size_t i = 0; i < end && first < end; ++i) {
        if (left_out.contains(i)) continue;
        if (i >= first || log.commands[i].effect == Effect::SetsState) record(log.commands[i], piece);
    }
    reader_.end(piece);
    return piece;
}

// To execute the program's own secondary here would make its primary invalid.
// NOLINTNEXTLINE(misc-no-recursion): secondaries nest.
void SplitSubmit::record(const LoggedCommand& command, VkCommandBuffer command_buffer) {
    const DeviceTable& next = queue_.device.next;
    if (command.secondary == nullptr) return command.record(command.arguments, next, command_buffer);
    VkCommandBuffer secondary = reader_.begin(VK_COMMAND_BUFFER_LEVEL_SECONDARY, command.secondary->begin_info);
    for (const LoggedCommand& inner : command.secondary->commands) record(inner, secondary);
    reader_.end(secondary);
    next.CmdExecuteCommands(command_buffer, 1, &secondary);
}

template <typename Info>
VkResult SplitSubmit::submit(Queue::Command<Info> command, std::span<const Info> batches, VkFence fence) {
    struct Call {
        Info batch;
        const Piece* last;  // If the call ends with a piece after which there is something to read.
    };
    Arena arena;
    std::vector<Call> calls;
    const bool planned_all = essential([&] {
        for (size_t index = 0; index < batches.size(); ++index) {
            Info rest = batches[index];
            std::vector<Planned> planned;
            const auto end_call = [&](const Piece* last) {
                Info& batch = calls.emplace_back(Call{rest, last}).batch;
                Batch().set_command_buffers(batch, planned, arena);
                planned.clear();
                if (last != nullptr) drop_signals(batch);
                drop_waits(rest);
            };
            for (size_t i = 0; i < logs_[index].size(); ++i) {
                const auto split = pieces_.find({index, i});
                if (split == pieces_.end()) {
                    planned.push_back({command_buffer_of(rest, i), i});
                    continue;
                }
                for (const Piece& piece : split->second) {
                    planned.push_back({piece.handle, i});
                    if (piece.cut != nullptr) end_call(&piece);
                }
            }
            pieces_.lower_bound({index, 0}) != pieces_.lower_bound({index + 1, 0}) ? end_call(nullptr)
                                                                                   : calls.push_back({rest, nullptr});
        }
    });
    if (!planned_all) return command(queue_.handle, static_cast<uint32_t>(batches.size()), batches.data(), fence);

    for (const Call& call : calls) {
        const VkResult result = command(queue_.handle, 1, &call.batch, &call == &calls.back() ? fence : VK_NULL_HANDLE);
        // Any other error promises that nothing was submitted.
        if (result != VK_SUCCESS) return &call == &calls.front() ? result : VK_ERROR_DEVICE_LOST;
        if (call.last != nullptr && !guarded([&] { lift_after(*call.last); })) {
            lifted_.reset();
            deliver(queue_.device, call.last->cut->execution, {}, "the program ran out of memory");
        }
    }
    return VK_SUCCESS;
}

template VkResult SplitSubmit::submit(Queue::Command<VkSubmitInfo>, std::span<const VkSubmitInfo>, VkFence);
template VkResult SplitSubmit::submit(Queue::Command<VkSubmitInfo2>, std::span<const VkSubmitInfo2>, VkFence);

void SplitSubmit::apply_layouts_before(const Cut& cut) {
    for (size_t batch = 0; batch <= cut.execution.batch; ++batch) {
        for (size_t i = 0; i < logs_[batch].size(); ++i) {
            const bool is_own = batch == cut.execution.batch && i == cut.command_buffer;
            if (logs_[batch][i] == nullptr) continue;
            for (const auto& [place, change] : logs_[batch][i]->layout_changes) {
                if (!is_own || place <= cut.dispatch->command) layouts_.apply(change);
            }
            if (is_own) return;
        }
    }
}

void SplitSubmit::lift_after(const Piece& piece) {
    const Device& device = queue_.device;
    const Cut& cut = *piece.cut;
    try {
        if (!piece.is_dispatch && is_wanted(device, cut.execution)) {
            apply_layouts_before(cut);
            lifted_.emplace(queue_, reader_, layouts_, *cut.dispatch);
        }
        if (!piece.is_dispatch || !lifted_) return;
        lifted_->finish();
        deliver(device, cut.execution, lifted_->path(), {});
    } catch (const LiftRefusal& refusal) {
        deliver(device, cut.execution, {}, refusal.what());
    } catch (const std::system_error& error) {
        deliver(device, cut.execution, {}, LiftFile::refusal(device.session.settings.capture_folder, error));
    }
    lifted_.reset();
}

}  // namespace vkpulse
