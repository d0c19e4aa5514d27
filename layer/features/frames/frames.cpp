#include "features/frames/frames.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>

#include "common/system.h"
#include "core/submitted.h"
#include "features/telemetry/telemetry.h"

namespace vkpulse {
namespace {

using schema::BlockedIn;
using schema::FrameSource;

// Capture tools agree on this one, so some engines already insert it.
constexpr const char* kUsualLabel = "vr-marker,frame_end,type,application";

constexpr int64_t kShortestBlock = 20'000;

// A thread that asks again this soon does nothing else: its polls are one wait.
constexpr int64_t kLongestBetweenPolls = 50'000;

struct Polling {
    int64_t since = 0;
    int64_t until = 0;
    BlockedIn kind{};
};

}  // namespace

Frames::Frames(Device& device)
    : stream_(device.stream),
      device_(device.id),
      label_(device.session.settings.frame_label),
      boundaries_(device.capabilities.frames.boundaries),
      active_(device.has_frames) {
    active_ = boundaries_ || !label_.empty();
}

// An upload, if the CPU most likely wrote the bytes.
void Frames::buffer_copied(Recording& recording, VkBuffer source, uint64_t bytes) {
    if (source == VK_NULL_HANDLE || Telemetry::of(recording.device).memory.is_staging(source))
        add_content(recording, {.uploaded = bytes});
}

void Frames::add_swapchain(VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info) {
    windows_.set(swapchain, {handle_bits(info.surface), info.presentMode, info.imageExtent});
    active_ = true;
}

bool Frames::is_mark(const char* text) {
    if (text == nullptr) return false;
    if (!label_.empty()) return label_ == text || fnmatch(label_.c_str(), text, 0) == 0;
    if (std::strcmp(text, kUsualLabel) != 0) return false;
    active_ = true;
    return true;
}

// Reads the command buffers now: once the driver has them, another thread may see them end and record them anew.
template <typename Info>
bool Frames::before_submit(std::span<const Info> batches) {
    Content sum;
    for_each_recording(batches, [&](const Recording& recording) {
        if (const auto* recorded = recording.features.find<RecordedContent>()) sum.append(recorded->content);
    });
    if (sum.begins_frame) mark(FrameSource::BeginLabel);
    uploaded_ += sum.uploaded;
    offscreen_ += sum.offscreen_passes;
    return sum.ends_frame;
}

template bool Frames::before_submit(std::span<const VkSubmitInfo>);
template bool Frames::before_submit(std::span<const VkSubmitInfo2>);

bool Frames::ends_frame(const void* chain) const {
    if (!boundaries_) return false;
    const auto* boundary = find_in_chain<VkFrameBoundaryEXT>(chain, VK_STRUCTURE_TYPE_FRAME_BOUNDARY_EXT);
    return boundary != nullptr && (boundary->flags & VK_FRAME_BOUNDARY_FRAME_END_BIT_EXT) != 0;
}

void Frames::presented(const VkPresentInfoKHR& info, int64_t began, int64_t cpu_before) {
    if (!stream_.active()) return;
    const int64_t cpu = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    stream_.write(
        schema::Blocked{began, now_ns() - began, cpu, device_, thread_id(), static_cast<uint32_t>(BlockedIn::Present)});
    write(FrameSource::Present, windows_.get(info.pSwapchains[0]));
}

void Frames::blocked(BlockedIn kind, int64_t began, VkResult result) const {
    if (!stream_.active()) return;
    const auto write_wait = [this](const Polling& wait) {
        if (wait.until - wait.since < kShortestBlock) return;
        stream_.write(schema::Blocked{wait.since, wait.until - wait.since, 0, device_, thread_id(),
                                      static_cast<uint32_t>(wait.kind)});
    };
    thread_local Polling polling;
    if (polling.kind != kind || began - polling.until > kLongestBetweenPolls) {
        write_wait(std::exchange(polling, {began, began, kind}));
    }
    polling.until = now_ns();
    if (result != VK_NOT_READY && result != VK_TIMEOUT && result != VK_EVENT_RESET)
        write_wait(std::exchange(polling, {}));
}

void Frames::write(FrameSource source, const Window& window) {
    if (!stream_.active()) return;
    stream_.write(schema::Frame{
        .time = now_ns(),
        .process_cpu = now_ns(CLOCK_PROCESS_CPUTIME_ID),
        .thread_cpu = now_ns(CLOCK_THREAD_CPUTIME_ID),
        .uploaded = uploaded_,
        .offscreen = offscreen_,
        .surface = window.surface,
        .device = device_,
        .thread = thread_id(),
        .source = static_cast<uint32_t>(source),
        .present_mode = static_cast<uint32_t>(window.mode),
        .width = window.extent.width,
        .height = window.extent.height,
    });
}

bool Frames::shows_any(std::span<const VkImageView> views) const {
    return std::ranges::any_of(views, [this](VkImageView view) { return shown_views.get(view); });
}

bool Frames::offscreen(const VkRenderPassBeginInfo& info) const {
    const auto* imageless =
        find_in_chain<VkRenderPassAttachmentBeginInfo>(info.pNext, VK_STRUCTURE_TYPE_RENDER_PASS_ATTACHMENT_BEGIN_INFO);
    return !shown_framebuffers.get(info.framebuffer) &&
           (imageless == nullptr || !shows_any({imageless->pAttachments, imageless->attachmentCount}));
}

bool Frames::offscreen(const VkRenderingInfo& info) const {
    return std::ranges::none_of(
        std::span(info.pColorAttachments, info.colorAttachmentCount), [this](const VkRenderingAttachmentInfo& colour) {
            return shown_views.get(colour.imageView) ||
                   (colour.resolveMode != VK_RESOLVE_MODE_NONE && shown_views.get(colour.resolveImageView));
        });
}

}  // namespace vkpulse
