// Swapchains, the labels that mark frames, and what tells an offscreen pass from the window's.
#include "common/system.h"
#include "core/queue.h"
#include "core/wrapping.h"
#include "features/frames/frames.h"

namespace vkpulse {
namespace {

using schema::BlockedIn;
using schema::FrameSource;

void note_swapchain(Device& device, VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info) {
    Frames::of(device).add_swapchain(swapchain, info);
}

void forget_swapchain(Device& device, VkSwapchainKHR swapchain) {
    Frames::of(device).remove_swapchain(swapchain);
}

void note_view(Device& device, VkImageView view, const VkImageViewCreateInfo& info) {
    if (device.resources.images.get(info.image).presentable) Frames::of(device).shown_views.set(view, true);
}

void forget_view(Device& device, VkImageView view) {
    Frames::of(device).shown_views.take(view);
}

void note_framebuffer(Device& device, VkFramebuffer framebuffer, const VkFramebufferCreateInfo& info) {
    const bool imageless = (info.flags & VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT) != 0;
    if (!imageless && Frames::of(device).shows_any({info.pAttachments, info.attachmentCount})) {
        Frames::of(device).shown_framebuffers.set(framebuffer, true);
    }
}

void forget_framebuffer(Device& device, VkFramebuffer framebuffer) {
    Frames::of(device).shown_framebuffers.take(framebuffer);
}

template <auto Command, BlockedIn Kind, typename... Arguments>
VkResult wait(VkDevice handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    const int64_t began = now_ns();
    const VkResult result = inner<Command>(device)(handle, arguments...);
    guarded([&] { Frames::of(device).blocked(Kind, began, result); });
    return device.noting_loss(result);
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = Device::of(handle);
    if (!device.has_frames) return inner<Command>(device)(handle, count, batches, fence);
    return Frames::of(device).submit(std::span(batches, count),
                                     [=, &device] { return inner<Command>(device)(handle, count, batches, fence); });
}

void CmdExecuteCommands(VkCommandBuffer command_buffer, uint32_t count, const VkCommandBuffer* secondaries) {
    Recording& recording = Recording::of(command_buffer);
    for (VkCommandBuffer secondary : std::span(secondaries, count)) {
        if (const auto* recorded = Recording::of(secondary).features.find<RecordedContent>())
            add_content(recording, recorded->content);
    }
    inner<&DeviceTable::CmdExecuteCommands>(recording.device)(command_buffer, count, secondaries);
}

VkResult QueuePresentKHR(VkQueue handle, const VkPresentInfoKHR* info) {
    Device& device = Device::of(handle);
    const int64_t began = now_ns();
    const int64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
    const VkResult result = inner<&DeviceTable::QueuePresentKHR>(device)(handle, info);
    guarded([&] { Frames::of(device).presented(*info, began, cpu_before); });
    return device.noting_loss(result);
}

VkResult QueueBindSparse(VkQueue handle, uint32_t count, const VkBindSparseInfo* batches, VkFence fence) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::QueueBindSparse>(device)(handle, count, batches, fence);
    if (result == VK_SUCCESS) guarded([&] { Frames::of(device).mark_boundary(std::span(batches, count)); });
    return device.noting_loss(result);
}

const char* text_of(const VkDebugUtilsLabelEXT* label) {
    return label->pLabelName;
}

const char* text_of(const VkDebugMarkerMarkerInfoEXT* marker) {
    return marker->pMarkerName;
}

template <auto Command, bool Content::* Marks, typename Label>
void label_command_buffer(VkCommandBuffer command_buffer, const Label* label) {
    Recording& recording = Recording::of(command_buffer);
    if (Frames::of(recording.device).is_mark(text_of(label))) {
        Content mark;
        mark.*Marks = true;
        add_content(recording, mark);
    }
    inner<Command>(recording.device)(command_buffer, label);
}

template <auto Command, FrameSource Source>
void label_queue(VkQueue handle, const VkDebugUtilsLabelEXT* label) {
    Device& device = Device::of(handle);
    if (Frames::of(device).is_mark(text_of(label))) guarded([&] { Frames::of(device).mark(Source); });
    // Some programs call it without enabling its extension.
    if (const auto next = inner<Command>(device)) next(handle, label);
}

template <auto Command, typename Info, typename... Arguments>
void begin_pass(VkCommandBuffer command_buffer, const Info* info, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    bool resumes = false;
    if constexpr (std::is_same_v<Info, VkRenderingInfo>) resumes = (info->flags & VK_RENDERING_RESUMING_BIT) != 0;
    if (!resumes && Frames::of(recording.device).offscreen(*info)) add_content(recording, {.offscreen_passes = 1});
    inner<Command>(recording.device)(command_buffer, info, arguments...);
}

VkResult CopyMemoryToImage(VkDevice handle, const VkCopyMemoryToImageInfo* info) {
    Device& device = Device::of(handle);
    const Image image = device.resources.images.get(info->dstImage);
    for (const VkMemoryToImageCopy& region : std::span(info->pRegions, info->regionCount)) {
        Frames::of(device).uploaded(image.bytes(region.imageSubresource, region.imageExtent));
    }
    return inner<&DeviceTable::CopyMemoryToImage>(device)(handle, info);
}

Hooks frame_hooks() {
    // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names of templates and members.
#define VKPULSE_WRAP_FOR(name, how, what) VKPULSE_WRAP_AS(name, how<&DeviceTable::name, what>)
    return {
        VKPULSE_AFTER_CREATION(CreateSwapchainKHR, note_swapchain),
        VKPULSE_AFTER_CREATION(CreateImageView, note_view),
        VKPULSE_AFTER_CREATION(CreateFramebuffer, note_framebuffer),
        VKPULSE_BEFORE_DESTRUCTION(DestroySwapchainKHR, forget_swapchain),
        VKPULSE_BEFORE_DESTRUCTION(DestroyImageView, forget_view),
        VKPULSE_BEFORE_DESTRUCTION(DestroyFramebuffer, forget_framebuffer),
        VKPULSE_WRAP_FOR(AcquireNextImageKHR, wait, BlockedIn::Acquire),
        VKPULSE_WRAP_FOR(AcquireNextImage2KHR, wait, BlockedIn::Acquire),
        VKPULSE_WRAP_FOR(WaitForPresentKHR, wait, BlockedIn::Present),
        VKPULSE_WRAP_FOR(WaitForPresent2KHR, wait, BlockedIn::Present),
        VKPULSE_WRAP_WITH(QueueSubmit, submit),
        VKPULSE_WRAP_WITH(QueueSubmit2, submit),
        VKPULSE_WRAP(CmdExecuteCommands),
        VKPULSE_WRAP(QueuePresentKHR),
        VKPULSE_WRAP(QueueBindSparse),
        VKPULSE_WRAP_FOR(CmdBeginDebugUtilsLabelEXT, label_command_buffer, &Content::begins_frame),
        VKPULSE_WRAP_FOR(CmdDebugMarkerBeginEXT, label_command_buffer, &Content::begins_frame),
        VKPULSE_WRAP_FOR(CmdInsertDebugUtilsLabelEXT, label_command_buffer, &Content::ends_frame),
        VKPULSE_WRAP_FOR(CmdDebugMarkerInsertEXT, label_command_buffer, &Content::ends_frame),
        VKPULSE_WRAP_FOR(QueueBeginDebugUtilsLabelEXT, label_queue, FrameSource::BeginLabel),
        VKPULSE_WRAP_FOR(QueueInsertDebugUtilsLabelEXT, label_queue, FrameSource::EndLabel),
        VKPULSE_WRAP_WITH(CmdBeginRenderPass, begin_pass),
        VKPULSE_WRAP_WITH(CmdBeginRenderPass2, begin_pass),
        VKPULSE_WRAP_WITH(CmdBeginRendering, begin_pass),
        VKPULSE_WRAP(CopyMemoryToImage),
    };
#undef VKPULSE_WRAP_FOR
}

}  // namespace

extern constexpr Feature kFrames{.hooks = frame_hooks,
                                 .attach = [](Device& device) { device.features.add<Frames>(device); }};

}  // namespace vkpulse
