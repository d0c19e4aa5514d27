#include "features/lift/lifter.h"

#include <set>

#include "common/cancellation.h"
#include "core/submitted.h"
#include "features/lift/command_logger.h"
#include "features/lift/refusal.h"

namespace vkpulse {
namespace {

template <typename Info>
SubmittedLogs logs_of(std::span<const Info> batches) {
    SubmittedLogs logs;
    for (const Info& batch : batches) {
        logs.emplace_back();
        for_each_recording(std::span(&batch, 1),
                           [&](const Recording& recording) { logs.back().push_back(log_of(recording)); });
    }
    return logs;
}

template <typename Info>
const char* obstacle_of_batch(Info batch) {
    if (find_in_chain<VkBaseInStructure>(batch.pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO) != nullptr)
        return "it is submitted to a group of GPUs";
    Arena arena;
    Batch read;
    read.read(batch, arena);
    return read.takes_command_buffers ? nullptr : "its submit is protected";
}

}  // namespace

void Lifter::command_buffer_created(Recording& recording) {
    recording.features.add<CommandLogger>(recording, *this);
}

void Lifter::device_closed() {
    // The program has waited for its own work, but not for the fences that follow it.
    if (!readers_.empty()) device_.next.DeviceWaitIdle(device_.handle);
    readers_.clear();
}

bool Lifter::expected() const {
    bool any = false;
    device_.features.each([&](DeviceFeature& feature) { any |= feature.expects_lifts(); });
    return any;
}

template <auto Command, typename Info>
VkResult Lifter::submit(Queue& queue, std::span<const Info> batches, VkFence fence) {
    const Uncancellable uncancellable;
    std::unique_lock lock(mutex_);
    SubmittedLogs logs;
    std::vector<Cut> cuts;
    if (!guarded([&] { logs = logs_of(batches); })) layouts.incomplete = true;
    guarded([&] {
        readers_.remove_if([](const QueueReader& reader) { return reader.finished(); });
        if (expected()) cuts = choose(queue, batches, logs);
        if (!cuts.empty()) split(queue, logs, cuts);
    });
    guarded([&] {
        for (const Info& batch : batches) timelines.submitted(queue.handle, batch);
    });
    if (!split_) {
        apply_layouts(logs);
        const std::shared_lock use(device_.queue_use);
        lock.unlock();
        return queue.submit<Info>(device_.next.*Command, batches, fence);
    }

    // The queue counts the program's call as always, and passes it on to this.
    constexpr Queue::Command<Info> kInPieces = [](VkQueue handle, uint32_t count, const Info* prepared, VkFence last) {
        const Device& device = Device::of(handle);
        std::optional<SplitSubmit>& split = of(device).split_;
        return split ? split->submit<Info>(device.next.*Command, {prepared, count}, last) : VK_ERROR_UNKNOWN;
    };
    const bool was_untouched = std::exchange(queue.untouched, true);
    const VkResult result = queue.submit<Info>(kInPieces, batches, fence);
    queue.untouched = was_untouched;
    split_.reset();
    readers_.back().close();
    apply_layouts(logs);
    return result;
}

template VkResult Lifter::submit<&DeviceTable::QueueSubmit>(Queue&, std::span<const VkSubmitInfo>, VkFence);
template VkResult Lifter::submit<&DeviceTable::QueueSubmit2>(Queue&, std::span<const VkSubmitInfo2>, VkFence);

template <typename Info>
std::vector<Cut> Lifter::choose(const Queue& queue, std::span<const Info> batches, const SubmittedLogs& logs) {
    std::vector<Cut> wanted;
    std::set<std::pair<const Variant*, Grid>> shapes;
    for (uint32_t batch = 0; batch < logs.size(); ++batch) {
        uint32_t index = 0;
        uint32_t first_step = 0;
        for_each_recording(batches.subspan(batch, 1), [&](const Recording& recording) {
            const CommandLog* log = logs[batch][index];
            for (size_t i = 0; log != nullptr && i < log->dispatches.size(); ++i) {
                const LoggedDispatch& dispatch = log->dispatches[i];
                const Execution execution{*dispatch.variant, dispatch.grid, batch, first_step + dispatch.step,
                                          shapes.emplace(dispatch.variant, dispatch.grid).second};
                if (is_wanted(device_, execution)) wanted.push_back({execution, index, &dispatch});
            }
            first_step += recording.command_list().steps();
            ++index;
        });
    }

    std::vector<Cut> cuts;
    for (const Cut& cut : wanted) {
        std::string obstacle = obstacle_of(cut, logs);
        if (const char* of_batch = obstacle_of_batch(batches[cut.execution.batch])) obstacle = of_batch;
        if (timelines.would_block(device_.next, device_.handle, queue.handle, batches.first(cut.execution.batch + 1)))
            obstacle = "it is behind work that waits for a later signal from the program, so to wait would deadlock";
        obstacle.empty() ? cuts.push_back(cut) : deliver(device_, cut.execution, {}, obstacle);
    }
    return cuts;
}

std::string Lifter::obstacle_of(const Cut& cut, const SubmittedLogs& logs) const {
    const LoggedDispatch& dispatch = *cut.dispatch;
    if (!device_.shadows_allowed) return "the program uses commands that this vkpulse does not know. Upgrade vkpulse";
    if (const char* untracked = Tracking::of(device_).obstacle) return untracked;
    if (device_.capabilities.spans_gpus) return "its device spans several GPUs";
    if (!dispatch.use || !dispatch.pipeline) return "its shader was given to the driver as a binary, not as SPIR-V";
    if (!dispatch.bindings.layout) return "it binds through descriptor heaps, which vkpulse does not follow";
    const CommandLog& own = *logs[cut.execution.batch][cut.command_buffer];
    if (dispatch.conditional) return "it is inside conditional rendering, and may not run. Choose another execution";
    if (!own.inseparable(dispatch)) {
        return "it is inside a query with other work, where a command buffer cannot be split. Choose another "
               "execution, or turn the query off in the program";
    }
    for (size_t batch = 0; batch <= cut.execution.batch; ++batch) {
        const size_t count = batch < cut.execution.batch ? logs[batch].size() : size_t{cut.command_buffer} + 1;
        for (const CommandLog* log : std::span(logs[batch]).first(count)) {
            if (log != nullptr && std::ranges::any_of(log->host_events, [this](VkEvent event) {
                    return device_.next.GetEventStatus(device_.handle, event) != VK_EVENT_SET;
                })) {
                return "its submit waits for an event that the program sets later, so to wait would deadlock";
            }
        }
    }
    return own.obstacle;
}

void Lifter::split(const Queue& queue, const SubmittedLogs& logs, std::span<const Cut> cuts) {
    std::list<QueueReader> reader;
    try {
        const bool others_held_up = timelines.may_block(device_.next, device_.handle);
        split_.emplace(queue, reader.emplace_back(queue, destruction, others_held_up), layouts, logs, cuts);
        readers_.splice(readers_.end(), reader);
    } catch (const LiftRefusal& refusal) {
        for (const Cut& cut : cuts) deliver(device_, cut.execution, {}, refusal.what());
    }
}

// To apply a change again, in order, does no harm.
void Lifter::apply_layouts(const SubmittedLogs& logs) {
    const bool applied = guarded([&] {
        for (const auto& batch : logs) {
            for (const CommandLog* log : batch) {
                for (size_t i = 0; log != nullptr && i < log->layout_changes.size(); ++i)
                    layouts.apply(log->layout_changes[i].second);
            }
        }
    });
    if (!applied) layouts.incomplete = true;
}

}  // namespace vkpulse
