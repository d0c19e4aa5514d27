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

}  // namespace

void ImageLayouts::apply(const LayoutChange& change) {
    VkImageSubresourceRange range = change.range;
    // An attachment counts the slices of a 3D image as layers.
    if (change.image->info.imageType == VK_IMAGE_TYPE_3D) range.baseArrayLayer = 0;
    const std::scoped_lock lock(mutex_);
    if (change.image->destroyed) return;
    std::vector<Change>& changes = changes_[change.image->id];
    std::erase_if(changes, [&](const Change& earlier) { return covers(range, earlier.first); });
    changes.emplace_back(range, change.layout);
}

void ImageLayouts::forget(const TrackedImage& image) {
    const std::scoped_lock lock(mutex_);
    changes_.erase(image.id);
}

std::optional<VkImageLayout> ImageLayouts::of(const TrackedImage& image, const VkImageSubresource& part) const {
    const std::scoped_lock lock(mutex_);
    const auto found = changes_.find(image.id);
    if (incomplete || found == changes_.end()) return std::nullopt;
    const auto latest = std::find_if(found->second.rbegin(), found->second.rend(), [&](const Change& change) {
        return covers(change.first, {part.aspectMask, part.mipLevel, 1, part.arrayLayer, 1});
    });
    return latest != found->second.rend() ? std::optional(latest->second) : std::nullopt;
}

}  // namespace vkpulse
