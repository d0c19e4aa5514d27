// --check-barriers: records what each command has bound and how the program orders its work. The controller decides
// which barriers that needs. See docs/internals/barrier-check.md.
#include "control/confirm_request.h"
#include "core/wrapping.h"
#include "features/barriers/access_recorder.h"
#include "features/barriers/barrier_check.h"

namespace vkpulse {
namespace {

using schema::BarrierMasks;
using schema::SyncEvent;
using Kind = AccessRecorder::Kind;
using Usage = AccessRecorder::Usage;

// Calls `Describe(recorder, arguments...)` once the core has had the command.
template <auto Command, auto Describe, typename... Arguments>
void described(VkCommandBuffer command_buffer, Arguments... arguments) {
    const Recording& recording = Recording::of(command_buffer);
    inner<Command>(recording.device)(command_buffer, arguments...);
    AccessRecorder& recorder = AccessRecorder::of(recording);
    recorder.update([&] { Describe(recorder, arguments...); });
}

constexpr auto kIndirect = [](AccessRecorder& recorder, VkBuffer buffer, VkDeviceSize offset) {
    // Inside a render pass, the core tells of no dispatch.
    const AccessList& list = *recorder.list;
    if (!list.dispatches.empty() && list.dispatches.back().first + size_t{1} == list.commands.size())
        recorder.uses(Usage::kIndirect, false, buffer, offset, sizeof(VkDispatchIndirectCommand));
};

constexpr auto kCopyBuffer = [](AccessRecorder& recorder, VkBuffer from, VkBuffer to, uint32_t count,
                                const auto* regions) {
    for (const auto& region : std::span(regions, count)) {
        recorder.uses(Usage::kCopy, false, from, region.srcOffset, region.size);
        recorder.uses(Usage::kCopy, true, to, region.dstOffset, region.size);
    }
};
constexpr auto kCopyBuffer2 = [](AccessRecorder& recorder, const VkCopyBufferInfo2* info) {
    kCopyBuffer(recorder, info->srcBuffer, info->dstBuffer, info->regionCount, info->pRegions);
};

template <Usage How>
constexpr auto kBetweenImages = [](AccessRecorder& recorder, VkImage from, VkImageLayout, VkImage to, VkImageLayout,
                                   uint32_t count, const auto* regions, auto...) {
    for (const auto& region : std::span(regions, count)) {
        recorder.uses(How, false, from, region.srcSubresource);
        recorder.uses(How, true, to, region.dstSubresource);
    }
};
template <Usage How>
constexpr auto kBetweenImages2 = [](AccessRecorder& recorder, const auto* info) {
    kBetweenImages<How>(recorder, info->srcImage, {}, info->dstImage, {}, info->regionCount, info->pRegions);
};

// A region with a chain may be rotated, and then stays unknown.
template <typename Region>
void copy_texels(AccessRecorder& recorder, bool to_image, VkBuffer buffer, VkImage image,
                 std::span<const Region> regions) {
    if constexpr (requires { regions[0].pNext; }) {
        if (std::ranges::any_of(regions, [](const Region& region) { return region.pNext != nullptr; })) return;
    }
    for (const Region& region : regions) {
        recorder.uses_texels(!to_image, buffer, image, region);
        recorder.uses(Usage::kCopy, to_image, image, region.imageSubresource);
    }
}
constexpr auto kToImage = [](AccessRecorder& recorder, VkBuffer from, VkImage to, VkImageLayout, uint32_t count,
                             const auto* regions) { copy_texels(recorder, true, from, to, std::span(regions, count)); };
constexpr auto kToImage2 = [](AccessRecorder& recorder, const VkCopyBufferToImageInfo2* info) {
    kToImage(recorder, info->srcBuffer, info->dstImage, {}, info->regionCount, info->pRegions);
};
constexpr auto kToBuffer = [](AccessRecorder& recorder, VkImage from, VkImageLayout, VkBuffer to, uint32_t count,
                              const auto* regions) {
    copy_texels(recorder, false, to, from, std::span(regions, count));
};
constexpr auto kToBuffer2 = [](AccessRecorder& recorder, const VkCopyImageToBufferInfo2* info) {
    kToBuffer(recorder, info->srcImage, {}, info->dstBuffer, info->regionCount, info->pRegions);
};

constexpr auto kClearImage = [](AccessRecorder& recorder, VkImage image, VkImageLayout, const VkClearColorValue*,
                                uint32_t count, const VkImageSubresourceRange* ranges) {
    for (const VkImageSubresourceRange& range : std::span(ranges, count))
        recorder.uses(Usage::kClear, true, image, range);
};
constexpr auto kWriteBuffer = [](AccessRecorder& recorder, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size,
                                 auto) { recorder.uses(Usage::kClear, true, buffer, offset, size); };

constexpr auto kPass = [](AccessRecorder& recorder, auto...) {
    auto& commands = recorder.list->commands;
    if (!commands.empty() && commands.back().kind == Kind::kOtherWork) commands.back().kind = Kind::kPass;
};
// A pass that resumes another is no work of its own.
constexpr auto kRendering = [](AccessRecorder& recorder, const VkRenderingInfo* info) {
    (info->flags & VK_RENDERING_RESUMING_BIT) == 0 ? kPass(recorder) : recorder.add_command(Kind::kResumedPass);
};
constexpr auto kOther = [](AccessRecorder& recorder, auto...) { recorder.add_command(Kind::kOther); };

uint32_t flags_of(VkDependencyFlags flags) {
    return (flags & ~VkDependencyFlags{VK_DEPENDENCY_BY_REGION_BIT}) != 0 ? BarrierMasks::kUnknown : 0;
}

template <typename Memory, typename Buffer, typename Image>
void add_barriers(AccessRecorder& recorder, const BarrierMasks& masks, uint32_t memory_count, const Memory* memory,
                  uint32_t buffer_count, const Buffer* buffers, uint32_t image_count, const Image* images) {
    for (const Memory& each : std::span(memory, memory_count)) recorder.add_barrier(masks, each);
    for (const Buffer& each : std::span(buffers, buffer_count)) recorder.add_barrier(masks, each);
    for (const Image& each : std::span(images, image_count)) recorder.add_barrier(masks, each);
    if (memory_count == 0 && buffer_count == 0 && image_count == 0) recorder.add_masks(masks);
}

void add_dependency(AccessRecorder& recorder, const VkDependencyInfo& info, uint64_t event) {
    const uint32_t flags = flags_of(info.dependencyFlags) | (info.pNext != nullptr ? BarrierMasks::kUnknown : 0);
    add_barriers(recorder, {.event = event, .flags = flags}, info.memoryBarrierCount, info.pMemoryBarriers,
                 info.bufferMemoryBarrierCount, info.pBufferMemoryBarriers, info.imageMemoryBarrierCount,
                 info.pImageMemoryBarriers);
}

constexpr auto kBarrier = [](AccessRecorder& recorder, VkPipelineStageFlags from, VkPipelineStageFlags to,
                             VkDependencyFlags flags, auto... barriers) {
    if (recorder.add_step(Kind::kBarrier))
        add_barriers(recorder, {.src_stages = from, .dst_stages = to, .flags = flags_of(flags)}, barriers...);
};
constexpr auto kBarrier2 = [](AccessRecorder& recorder, const VkDependencyInfo* info) {
    if (recorder.add_step(Kind::kBarrier)) add_dependency(recorder, *info, 0);
};
constexpr auto kWaitEvents = [](AccessRecorder& recorder, uint32_t count, const VkEvent* events,
                                VkPipelineStageFlags from, VkPipelineStageFlags to, auto... barriers) {
    if (!recorder.add_step(Kind::kWaitEvents)) return;
    for (VkEvent event : std::span(events, count))
        add_barriers(recorder, {.src_stages = from, .dst_stages = to, .event = handle_bits(event)}, barriers...);
};
constexpr auto kWaitEvents2 = [](AccessRecorder& recorder, uint32_t count, const VkEvent* events,
                                 const VkDependencyInfo* infos) {
    if (!recorder.add_step(Kind::kWaitEvents)) return;
    for (uint32_t i = 0; i < count; ++i) add_dependency(recorder, infos[i], handle_bits(events[i]));
};

template <Kind What>
constexpr auto kEvent = [](AccessRecorder& recorder, VkEvent event, VkPipelineStageFlags2 stages) {
    recorder.add_command(What);
    recorder.add_masks({.src_stages = stages, .src_access = VK_ACCESS_2_MEMORY_WRITE_BIT, .event = handle_bits(event)});
};
constexpr auto kSetEvent2 = [](AccessRecorder& recorder, VkEvent event, const VkDependencyInfo* info) {
    VkPipelineStageFlags2 stages = 0;
    const auto add = [&](const auto* barriers, uint32_t count) {
        for (const auto& each : std::span(barriers, count)) stages |= each.srcStageMask;
    };
    add(info->pMemoryBarriers, info->memoryBarrierCount);
    add(info->pBufferMemoryBarriers, info->bufferMemoryBarrierCount);
    add(info->pImageMemoryBarriers, info->imageMemoryBarrierCount);
    kEvent<Kind::kSetEvent>(recorder, event, stages);
};

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = Device::of(handle);
    const Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return inner<Command>(device)(handle, count, batches, fence);
    BarrierCheck& check = BarrierCheck::of(device);
    const uint64_t first_serial = uint64_t{queue->latest_serial()} + 1;
    guarded([&] { check.submit<Info>(*queue, {batches, count}, fence); });
    const VkResult result = inner<Command>(device)(handle, count, batches, fence);
    if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST)
        check.note({.value = first_serial, .kind = SyncEvent::kRefused, .queue = queue->id});
    return result;
}

// Calls `Note(check, arguments...)` if the call succeeds.
template <auto Command, auto Note, typename... Arguments>
VkResult noted(VkDevice handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<Command>(device)(handle, arguments...);
    if (result == VK_SUCCESS || result == VK_EVENT_SET) Note(BarrierCheck::of(device), arguments...);
    return result;
}

// With a shorter timeout, the program may well go on without the result.
constexpr uint64_t kShortestWait = 100'000'000;

constexpr auto kFences = [](const BarrierCheck& check, uint32_t count, const VkFence* fences, VkBool32 all,
                            uint64_t timeout) {
    if (timeout < kShortestWait || (all == VK_FALSE && count > 1)) return;
    for (VkFence fence : std::span(fences, count))
        check.note({.handle = handle_bits(fence), .kind = SyncEvent::kFenceWaited});
};
constexpr auto kSemaphores = [](const BarrierCheck& check, const VkSemaphoreWaitInfo* info, uint64_t timeout) {
    if (timeout < kShortestWait || ((info->flags & VK_SEMAPHORE_WAIT_ANY_BIT) != 0 && info->semaphoreCount > 1)) return;
    for (uint32_t i = 0; i < info->semaphoreCount; ++i)
        check.note({handle_bits(info->pSemaphores[i]), info->pValues[i], 0, SyncEvent::kSemaphoreWaited});
};
constexpr auto kDeviceIdle = [](const BarrierCheck& check) { check.note({.kind = SyncEvent::kDeviceIdle}); };

VkResult QueueWaitIdle(VkQueue handle) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::QueueWaitIdle>(device)(handle);
    if (const Queue* queue = result == VK_SUCCESS ? Queue::find(handle) : nullptr)
        BarrierCheck::of(device).note({.kind = SyncEvent::kQueueIdle, .queue = queue->id});
    return result;
}

constexpr auto kNewSemaphore = [](const BarrierCheck& check, const VkSemaphoreCreateInfo* info, auto,
                                  const VkSemaphore* made) {
    const auto* type =
        find_in_chain<VkSemaphoreTypeCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    const auto* shared =
        find_in_chain<VkExportSemaphoreCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO);
    SyncEvent event{.handle = handle_bits(*made), .kind = SyncEvent::kBinarySemaphore};
    if (type != nullptr && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE)
        event = {event.handle, type->initialValue, 0, SyncEvent::kTimelineSemaphore};
    if (shared != nullptr && shared->handleTypes != 0) event.kind = SyncEvent::kExternalSemaphore;
    check.note(event);
};
constexpr auto kImported = [](const BarrierCheck& check, const VkImportSemaphoreFdInfoKHR* info) {
    check.note({.handle = handle_bits(info->semaphore), .kind = SyncEvent::kExternalSemaphore});
};

// This one comes first, since the signal may let another thread's wait return.
VkResult SignalSemaphore(VkDevice handle, const VkSemaphoreSignalInfo* info) {
    const Device& device = Device::of(handle);
    BarrierCheck::of(device).note({handle_bits(info->semaphore), info->value, 0, SyncEvent::kHostSignal});
    return inner<&DeviceTable::SignalSemaphore>(device)(handle, info);
}

template <SyncEvent::Kind What>
constexpr auto kHostEvent =
    [](const BarrierCheck& check, VkEvent event) { check.note({.handle = handle_bits(event), .kind = What}); };
constexpr auto kNewEvent = [](const BarrierCheck& check, auto, auto, const VkEvent* made) {
    kHostEvent<SyncEvent::kHostResetEvent>(check, *made);
};
constexpr auto kPolledEvent = [](BarrierCheck& check, VkEvent) {
    if (!check.polls_events.exchange(true)) check.note({.kind = SyncEvent::kHostPollsEvents});
};

Hooks barrier_check_hooks() {
    // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of members and templates.
#define VKPULSE_DESCRIBE(name, how) VKPULSE_WRAP_AS(name, described<&DeviceTable::name, how>)
#define VKPULSE_NOTE(name, how) VKPULSE_WRAP_AS(name, noted<&DeviceTable::name, how>)
    // NOLINTEND(bugprone-macro-parentheses)
    return {
        VKPULSE_DESCRIBE(CmdDispatchIndirect, kIndirect),
        VKPULSE_DESCRIBE(CmdCopyBuffer, kCopyBuffer),
        VKPULSE_DESCRIBE(CmdCopyBuffer2, kCopyBuffer2),
        VKPULSE_DESCRIBE(CmdCopyImage, kBetweenImages<Usage::kCopy>),
        VKPULSE_DESCRIBE(CmdCopyImage2, kBetweenImages2<Usage::kCopy>),
        VKPULSE_DESCRIBE(CmdBlitImage, kBetweenImages<Usage::kBlit>),
        VKPULSE_DESCRIBE(CmdBlitImage2, kBetweenImages2<Usage::kBlit>),
        VKPULSE_DESCRIBE(CmdResolveImage, kBetweenImages<Usage::kResolve>),
        VKPULSE_DESCRIBE(CmdResolveImage2, kBetweenImages2<Usage::kResolve>),
        VKPULSE_DESCRIBE(CmdCopyBufferToImage, kToImage),
        VKPULSE_DESCRIBE(CmdCopyBufferToImage2, kToImage2),
        VKPULSE_DESCRIBE(CmdCopyImageToBuffer, kToBuffer),
        VKPULSE_DESCRIBE(CmdCopyImageToBuffer2, kToBuffer2),
        VKPULSE_DESCRIBE(CmdClearColorImage, kClearImage),
        VKPULSE_DESCRIBE(CmdFillBuffer, kWriteBuffer),
        VKPULSE_DESCRIBE(CmdUpdateBuffer, kWriteBuffer),
        VKPULSE_DESCRIBE(CmdBeginRenderPass, kPass),
        VKPULSE_DESCRIBE(CmdBeginRenderPass2, kPass),
        VKPULSE_DESCRIBE(CmdBeginVideoCodingKHR, kPass),
        VKPULSE_DESCRIBE(CmdBeginRendering, kRendering),
        VKPULSE_DESCRIBE(CmdPipelineBarrier, kBarrier),
        VKPULSE_DESCRIBE(CmdPipelineBarrier2, kBarrier2),
        VKPULSE_DESCRIBE(CmdWaitEvents, kWaitEvents),
        VKPULSE_DESCRIBE(CmdWaitEvents2, kWaitEvents2),
        VKPULSE_DESCRIBE(CmdSetEvent, kEvent<Kind::kSetEvent>),
        VKPULSE_DESCRIBE(CmdSetEvent2, kSetEvent2),
        VKPULSE_DESCRIBE(CmdResetEvent, kEvent<Kind::kResetEvent>),
        VKPULSE_DESCRIBE(CmdResetEvent2, kEvent<Kind::kResetEvent>),
        // The commands outside a render pass that touch memory, but that the core takes for no work.
        VKPULSE_DESCRIBE(CmdCopyQueryPoolResults, kOther),
        VKPULSE_DESCRIBE(CmdCopyQueryPoolResultsToMemoryKHR, kOther),
        VKPULSE_DESCRIBE(CmdBeginConditionalRenderingEXT, kOther),
        VKPULSE_DESCRIBE(CmdBeginConditionalRendering2EXT, kOther),
        VKPULSE_DESCRIBE(CmdEndConditionalRenderingEXT, kOther),
        VKPULSE_DESCRIBE(CmdWriteBufferMarkerAMD, kOther),
        VKPULSE_DESCRIBE(CmdWriteBufferMarker2AMD, kOther),
        VKPULSE_DESCRIBE(CmdWriteMarkerToMemoryAMD, kOther),
        VKPULSE_DESCRIBE(CmdWriteAccelerationStructuresPropertiesKHR, kOther),
        VKPULSE_DESCRIBE(CmdWriteAccelerationStructuresPropertiesNV, kOther),
        VKPULSE_DESCRIBE(CmdWriteMicromapsPropertiesEXT, kOther),
        VKPULSE_WRAP_WITH(QueueSubmit, submit),
        VKPULSE_WRAP_WITH(QueueSubmit2, submit),
        VKPULSE_WRAP(QueueWaitIdle),
        VKPULSE_WRAP(SignalSemaphore),
        VKPULSE_NOTE(WaitForFences, kFences),
        VKPULSE_NOTE(WaitSemaphores, kSemaphores),
        VKPULSE_NOTE(DeviceWaitIdle, kDeviceIdle),
        VKPULSE_NOTE(CreateSemaphore, kNewSemaphore),
        VKPULSE_NOTE(ImportSemaphoreFdKHR, kImported),
        VKPULSE_NOTE(CreateEvent, kNewEvent),
        VKPULSE_NOTE(SetEvent, kHostEvent<SyncEvent::kHostSetEvent>),
        VKPULSE_NOTE(ResetEvent, kHostEvent<SyncEvent::kHostResetEvent>),
        VKPULSE_NOTE(GetEventStatus, kPolledEvent),
    };
#undef VKPULSE_DESCRIBE
#undef VKPULSE_NOTE
}

struct Confirmations final : ProcessFeature {
    ConfirmRequest request;
};

void offer_confirmations(Session& session) {
    if (!Settings::confirms_barriers()) return;
    session.confirm_request = &session.features.add<Confirmations>().request;
    session.takes_requests = true;
}

}  // namespace

extern constexpr Feature kBarriers{
    .enabled = Settings::checks_barriers,
    .hooks = barrier_check_hooks,
    .start = offer_confirmations,
    .attach = [](Device& device) { device.features.add<BarrierCheck>(device); },
    .keeps_kernels = true,
};

}  // namespace vkpulse
