#include "state/resources.h"

#include <algorithm>

#include "state/formats.h"

namespace vkpulse {
namespace {

uint32_t resolve_remaining(uint32_t count, uint32_t base, uint32_t total) {
    return count == VK_REMAINING_ARRAY_LAYERS ? total - std::min(base, total) : count;
}

}  // namespace

void Attachments::add(VkFormat format) {
    auto* free = std::ranges::find(formats, VK_FORMAT_UNDEFINED);
    if (free != formats.end()) *free = format;
}

uint64_t Image::bytes(const VkImageSubresourceLayers& part, VkExtent3D region) const {
    // Between a 3D image and an array, the depth and the layer count name the same slices.
    region.depth = std::max(region.depth, resolve_remaining(part.layerCount, part.baseArrayLayer, layers));
    return region_bytes(format, part.aspectMask, region);
}

uint64_t Image::bytes(const VkImageSubresourceRange& range) const {
    const uint32_t end = range.baseMipLevel + resolve_remaining(range.levelCount, range.baseMipLevel, levels);
    uint64_t total = 0;
    for (uint32_t level = range.baseMipLevel; level < std::min(end, levels); ++level) {
        const auto shrunk = [level](uint32_t size) { return std::max(size >> level, 1U); };
        total += bytes({range.aspectMask, level, range.baseArrayLayer, range.layerCount},
                       {shrunk(extent.width), shrunk(extent.height), shrunk(extent.depth)});
    }
    return total;
}

Attachments Resources::attachments(const VkRenderingInfo& info) const {
    Attachments found{.views = info.viewMask};
    for (const auto& colour : std::span(info.pColorAttachments, info.colorAttachmentCount)) {
        found.add(view_formats.get(colour.imageView));
    }
    for (const auto* depth_or_stencil : {info.pDepthAttachment, info.pStencilAttachment}) {
        if (depth_or_stencil != nullptr && depth_or_stencil->imageView != VK_NULL_HANDLE) {
            found.add(view_formats.get(depth_or_stencil->imageView));
            break;
        }
    }
    return found;
}

void Resources::add_swapchain(VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info) {
    const std::scoped_lock lock(mutex_);
    swapchains_[swapchain].image = {
        info.imageFormat, {info.imageExtent.width, info.imageExtent.height, 1}, 1, info.imageArrayLayers, true};
}

void Resources::add_swapchain_images(VkSwapchainKHR swapchain, std::span<const VkImage> handles) {
    const std::scoped_lock lock(mutex_);
    Swapchain& known = swapchains_[swapchain];
    for (VkImage handle : handles.subspan(std::min(known.handles.size(), handles.size()))) {
        known.handles.push_back(handle);
        images.set(handle, known.image);
    }
}

void Resources::remove_swapchain(VkSwapchainKHR swapchain) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = swapchains_.extract(swapchain)) {
        for (VkImage handle : known.mapped().handles) images.take(handle);
    }
}

}  // namespace vkpulse
