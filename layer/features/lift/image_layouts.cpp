#include "features/lift/image_layouts.h"

#include <algorithm>

namespace vkpulse {
namespace {

bool covers(const VkImageSubresourceRange& outer, const VkImageSubresourceRange& inner) {
    // The colour aspect stands for all planes.
    const bool aspects =
        (outer.aspectMask & VK_IMAGE_ASPECT_COLOR_BIT) != 0 || (inner.aspectMask & ~outer.aspectMask) == 0;
    return aspects && outer.baseMipLevel <= inner.baseMipLevel && outer.baseArrayLayer <= inner.baseArrayLayer &&
           outer.baseMipLevel + outer.levelCount >= inner.baseMipLevel + inner.levelCount &&
           outer.baseArrayLayer + outer.layerCount >= inner.baseArrayLayer + inner.layerCount;
}

bool shaders_can_read(VkImageLayout layout) {
    switch (layout) {
        case VK_IMAGE_LAYOUT_GENERAL:
        case VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_DEPTH_STENCIL_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_DEPTH_READ_ONLY_STENCIL_ATTACHMENT_OPTIMAL:
        case VK_IMAGE_LAYOUT_DEPTH_ATTACHMENT_STENCIL_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_DEPTH_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_STENCIL_READ_ONLY_OPTIMAL:
        case VK_IMAGE_LAYOUT_ATTACHMENT_FEEDBACK_LOOP_OPTIMAL_EXT:
        case VK_IMAGE_LAYOUT_RENDERING_LOCAL_READ:
        case VK_IMAGE_LAYOUT_SHARED_PRESENT_KHR:
            return true;
        default:
            return false;
    }
}

}  // namespace

void ImageLayouts::apply(const LayoutChange& change) {
    VkImageSubresourceRange range = change.range;
    // An attachment counts the slices of a 3D image as layers.
    if (change.image->info.imageType == VK_IMAGE_TYPE_3D) range.baseArrayLayer = 0;
    const std::scoped_lock lock(mutex_);
    if (change.image->destroyed) return;
    std::vector<Change>& changes = changes_[change.image->id];
    std::erase_if(changes, [&](const Change& earlier) { return covers(range, earlier.range); });
    changes.push_back({range, change.layout, change.owner});
}

void ImageLayouts::forget(const TrackedImage& image) {
    const std::scoped_lock lock(mutex_);
    changes_.erase(image.id);
}

std::optional<VkImageLayout> ImageLayouts::of(const TrackedImage& image, const VkImageSubresource& part) const {
    const std::optional change = latest(image, part);
    return change ? std::optional(change->layout) : std::nullopt;
}

bool ImageLayouts::is_readable(const TrackedImage& image, const VkImageSubresource& part, uint32_t family) const {
    const std::optional change = latest(image, part);
    if (!change || change->owner == LayoutChange::kNoFamily || !shaders_can_read(change->layout)) return false;
    // Some programs leave out the transfer of ownership. A copy that needs no transition does them no harm.
    return change->owner == family || change->owner == LayoutChange::kEveryFamily ||
           change->layout == VK_IMAGE_LAYOUT_GENERAL;
}

auto ImageLayouts::latest(const TrackedImage& image, const VkImageSubresource& part) const -> std::optional<Change> {
    const std::scoped_lock lock(mutex_);
    const auto found = changes_.find(image.id);
    if (incomplete || found == changes_.end()) return std::nullopt;
    const auto last = std::find_if(found->second.rbegin(), found->second.rend(), [&](const Change& change) {
        return covers(change.range, {part.aspectMask, part.mipLevel, 1, part.arrayLayer, 1});
    });
    return last != found->second.rend() ? std::optional(*last) : std::nullopt;
}

}  // namespace vkpulse
