// Marks a device's frames, and the time that its threads spend blocked.
// Until the program shows that it has frames, Device::has_frames is all that its submits and waits pay for.
#pragma once

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <atomic>
#include <span>
#include <string>

#include "common/handle_map.h"
#include "core/device.h"
#include "features/frames/content.h"
#include "format/frame_schema.h"

namespace vkpulse {

class Frames final : public DeviceFeature {
  public:
    static Frames& of(const Device& device) { return *device.features.find<Frames>(); }

    explicit Frames(Device& device);

    void wait_returned(int64_t began, VkResult result) override { blocked(schema::BlockedIn::Fence, began, result); }
    void buffer_copied(Recording& recording, VkBuffer source, uint64_t bytes) override;

    void add_swapchain(VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info);
    void remove_swapchain(VkSwapchainKHR swapchain) { windows_.take(swapchain); }

    // Whether a label with this text marks a frame.
    bool is_mark(const char* text);
    void mark(schema::FrameSource source) { write(source, {}); }

    // For VkSubmitInfo and VkSubmitInfo2.
    template <typename Info, typename PassDown>
    [[gnu::noinline]] VkResult submit(std::span<const Info> batches, const PassDown& pass_down) {
        bool labelled_end = false;
        guarded([&] { labelled_end = before_submit(batches); });
        const VkResult result = pass_down();
        if (result != VK_SUCCESS) return result;
        guarded([&] {
            if (labelled_end) mark(schema::FrameSource::EndLabel);
            mark_boundary(batches);
        });
        return result;
    }

    // Also for VkBindSparseInfo.
    template <typename Info>
    void mark_boundary(std::span<const Info> batches) {
        if (std::ranges::any_of(batches, [this](const Info& batch) { return ends_frame(batch.pNext); })) {
            mark(schema::FrameSource::Boundary);
        }
    }

    void uploaded(uint64_t bytes) { uploaded_ += bytes; }

    // Each of these ends now.
    void presented(const VkPresentInfoKHR& info, int64_t began, int64_t cpu_before);
    void blocked(schema::BlockedIn kind, int64_t began, VkResult result) const;

    [[nodiscard]] bool offscreen(const VkRenderPassBeginInfo& info) const;
    [[nodiscard]] bool offscreen(const VkRenderingInfo& info) const;
    [[nodiscard]] bool shows_any(std::span<const VkImageView> views) const;

    // Those that lead to a swapchain image.
    HandleMap<bool, 6> shown_views;
    HandleMap<bool, 6> shown_framebuffers;

  private:
    struct Window {
        uint64_t surface = 0;
        VkPresentModeKHR mode{};
        VkExtent2D extent{};
    };

    // Says whether a label in them ends a frame.
    template <typename Info>
    bool before_submit(std::span<const Info> batches);
    void write(schema::FrameSource source, const Window& window);
    [[nodiscard]] bool ends_frame(const void* chain) const;

    Stream& stream_;
    uint32_t device_;
    std::string label_;
    bool boundaries_;
    std::atomic<bool>& active_;
    std::atomic<uint64_t> uploaded_ = 0;
    std::atomic<uint64_t> offscreen_ = 0;
    HandleMap<Window, 4> windows_;
};

}  // namespace vkpulse
