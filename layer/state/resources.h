// Just enough about buffers, images and render passes to size a copy and to tell passes apart.
#pragma once

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <span>
#include <vector>

#include "common/handle_map.h"
#include "common/mutex.h"

namespace vkpulse {

struct Attachments {
    std::array<VkFormat, 12> formats{};
    uint32_t views = 0;  // A multiview mask.

    void add(VkFormat format);
};

struct Subpass {
    uint8_t views = 0;  // 1 without multiview; 0 for a subpass that is not known.
    bool has_colour = false;
    bool has_depth = false;  // Or a stencil.
};

struct RenderPass {
    Attachments attachments;
    std::array<Subpass, 64> subpasses{};

    [[nodiscard]] Subpass subpass(uint32_t index) const {
        return index < subpasses.size() ? subpasses[index] : Subpass{};
    }
};

inline uint8_t views_in(uint32_t mask) {
    return static_cast<uint8_t>(std::max(std::popcount(mask), 1));
}

struct Image {
    VkFormat format = VK_FORMAT_UNDEFINED;
    VkExtent3D extent{};
    uint32_t levels = 0;
    uint32_t layers = 0;
    bool presentable = false;

    [[nodiscard]] uint64_t bytes(const VkImageSubresourceLayers& part, VkExtent3D region) const;
    [[nodiscard]] uint64_t bytes(const VkImageSubresourceRange& range) const;
};

class Resources {
  public:
    [[nodiscard]] Attachments attachments(const VkRenderingInfo& info) const;

    void add_swapchain(VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info);
    void add_swapchain_images(VkSwapchainKHR swapchain, std::span<const VkImage> handles);
    void remove_swapchain(VkSwapchainKHR swapchain);

    HandleMap<VkDeviceSize> buffer_sizes;
    HandleMap<Image> images;
    HandleMap<VkFormat> view_formats;
    HandleMap<RenderPass, 8> render_passes;

  private:
    struct Swapchain {
        Image image;
        std::vector<VkImage> handles;
    };

    Mutex mutex_;
    std::map<VkSwapchainKHR, Swapchain> swapchains_;
};

}  // namespace vkpulse
