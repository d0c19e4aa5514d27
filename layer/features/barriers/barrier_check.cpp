#include "features/barriers/barrier_check.h"

#include "common/system.h"
#include "features/barriers/access_recorder.h"

namespace vkpulse {

using schema::SyncEvent;

void BarrierCheck::command_buffer_created(Recording& recording) {
    recording.features.add<AccessRecorder>(recording, trials);
}

void BarrierCheck::note(SyncEvent event) const noexcept {
    event.device = device_.id;
    event.thread = thread_id();
    guarded([&] { device_.stream.write(event); });
}

void BarrierCheck::add(Chunk& chunk, SyncEvent event) const {
    event.device = device_.id;
    chunk.add(event);
}

template <typename Info>
void BarrierCheck::submit(const Queue& queue, std::span<const Info> batches, VkFence fence) {
    if (!device_.stream.active()) return;
    Chunk chunk;
    if (!device_.shadows_allowed) add(chunk, {.kind = SyncEvent::kUnknownCommands});
    if (device_.capabilities.spans_gpus) add(chunk, {.kind = SyncEvent::kDeviceGroup});
    // A call without batches counts as one.
    const size_t count = std::max<size_t>(batches.size(), 1);
    for (size_t i = 0; i < count; ++i) {
        const auto serial = static_cast<uint32_t>(queue.latest_serial() + i + 1);
        add(chunk, {.handle = i + 1 == count ? handle_bits(fence) : 0,
                    .value = serial,
                    .kind = SyncEvent::kBatch,
                    .queue = queue.id,
                    .thread = thread_id()});
        if (!batches.empty()) add_batch(chunk, queue, serial, batches[i]);
    }
    device_.stream.write(chunk, now_ns());
}

template void BarrierCheck::submit(const Queue&, std::span<const VkSubmitInfo>, VkFence);
template void BarrierCheck::submit(const Queue&, std::span<const VkSubmitInfo2>, VkFence);

void BarrierCheck::add_batch(Chunk& chunk, const Queue& queue, uint32_t serial, const VkSubmitInfo& batch) {
    const auto* given =
        find_in_chain<VkTimelineSemaphoreSubmitInfo>(batch.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    const VkTimelineSemaphoreSubmitInfo timeline = given != nullptr ? *given : VkTimelineSemaphoreSubmitInfo{};
    const auto value = [](const uint64_t* values, uint32_t count, uint32_t i) {
        return values != nullptr && i < count ? values[i] : 0;
    };
    for (uint32_t i = 0; i < batch.waitSemaphoreCount; ++i) {
        add(chunk, {handle_bits(batch.pWaitSemaphores[i]),
                    value(timeline.pWaitSemaphoreValues, timeline.waitSemaphoreValueCount, i),
                    batch.pWaitDstStageMask[i], SyncEvent::kWait});
    }
    for (VkCommandBuffer each : std::span(batch.pCommandBuffers, batch.commandBufferCount))
        add_command_buffer(chunk, queue, serial, each);
    for (uint32_t i = 0; i < batch.signalSemaphoreCount; ++i) {
        add(chunk, {handle_bits(batch.pSignalSemaphores[i]),
                    value(timeline.pSignalSemaphoreValues, timeline.signalSemaphoreValueCount, i),
                    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, SyncEvent::kSignal});
    }
}

void BarrierCheck::add_batch(Chunk& chunk, const Queue& queue, uint32_t serial, const VkSubmitInfo2& batch) {
    for (const auto& each : std::span(batch.pWaitSemaphoreInfos, batch.waitSemaphoreInfoCount))
        add(chunk, {handle_bits(each.semaphore), each.value, each.stageMask, SyncEvent::kWait});
    for (const auto& each : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount))
        add_command_buffer(chunk, queue, serial, each.commandBuffer);
    for (const auto& each : std::span(batch.pSignalSemaphoreInfos, batch.signalSemaphoreInfoCount))
        add(chunk, {handle_bits(each.semaphore), each.value, each.stageMask, SyncEvent::kSignal});
}

void BarrierCheck::add_command_buffer(Chunk& chunk, const Queue& queue, uint32_t serial,
                                      VkCommandBuffer command_buffer) {
    Recording& recording = Recording::of(command_buffer);
    AccessRecorder& recorder = AccessRecorder::of(recording);
    // No list has the id 0, so the controller will know that records are missing.
    if (!recorder.list) return add(chunk, {.kind = SyncEvent::kRun});
    std::vector<AccessRun> runs;
    std::unique_lock lock(mutex_);
    add_runs(chunk, *recorder.list, runs);
    SyncEvent first = runs.front().event();
    for (const AccessRun& run : runs) {
        first.value = combine(first.value, hash_text(bytes_of(run.event())));
        first.stages += run.count;
    }
    chunk.add(first);
    for (const AccessRun& run : std::span(runs).subspan(1)) chunk.add(run.event());
    lock.unlock();
    trials.prepare(recording, recorder.shadows, {queue, serial, first.value, runs});
}

// NOLINTNEXTLINE(misc-no-recursion): secondaries nest.
void BarrierCheck::add_runs(Chunk& chunk, AccessList& list, std::vector<AccessRun>& runs) {
    uint64_t hash = list.record.first_version;
    uint32_t first = 0;
    for (const auto& [before, secondary] : list.secondaries) {
        if (before > first) runs.push_back({&list, first, before - first});
        first = before;
        add_runs(chunk, *secondary, runs);
        hash = combine(combine(hash, before), secondary->record.first_version);
    }
    runs.push_back({&list, first, static_cast<uint32_t>(list.commands.size()) - first});
    if (list.record.id != 0 && !list.has_late_descriptors) return;

    constexpr size_t kMostRemembered = 1 << 20;
    if (ids_.size() == kMostRemembered) ids_.clear();
    const std::string tail = list.describe(Tracking::of(device_).descriptors);
    const auto [known, is_new] = ids_.try_emplace(combine(hash, hash_text(tail)), last_id_ + 1);
    const uint32_t id = known->second;
    list.record = {device_.id, id, list.record.id != 0 ? list.record.first_version : id};
    if (!is_new) return;
    ++last_id_;
    chunk.add(list.record, tail);
}

}  // namespace vkpulse
