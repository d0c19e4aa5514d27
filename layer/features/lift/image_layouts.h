// The layout of each image in submit order. A descriptor names the right one only if the shader really reads it, and a
// transition from the wrong layout may ruin the program's image.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "state/descriptors/tracked_resources.h"

namespace vkpulse {

struct LayoutChange {
    static constexpr uint32_t kEveryFamily = VK_QUEUE_FAMILY_IGNORED;
    static constexpr uint32_t kNoFamily = VK_QUEUE_FAMILY_EXTERNAL;

    std::shared_ptr<const TrackedImage> image;
    VkImageSubresourceRange range;  // With real counts.
    VkImageLayout layout;
    uint32_t owner = kEveryFamily;  // The queue family that may use it from then on.
};

class ImageLayouts {
  public:
    void apply(const LayoutChange& change);
    void forget(const TrackedImage& image);
    // Nothing where no transition was seen.
    [[nodiscard]] std::optional<VkImageLayout> of(const TrackedImage& image, const VkImageSubresource& part) const;
    // Whether a shader on this queue family could read it now.
    [[nodiscard]] bool is_readable(const TrackedImage& image, const VkImageSubresource& part, uint32_t family) const;

    std::atomic<bool> incomplete = false;  // Some change went unnoted.

  private:
    struct Change {
        VkImageSubresourceRange range;
        VkImageLayout layout;
        uint32_t owner;
    };

    [[nodiscard]] std::optional<Change> latest(const TrackedImage& image, const VkImageSubresource& part) const;

    mutable Mutex mutex_;
    std::unordered_map<uint64_t, std::vector<Change>> changes_;  // By the image's id, the latest last.
};

// The layouts in which a render pass leaves an attachment.
struct FinalLayouts {
    VkImageLayout layout;
    std::optional<VkImageLayout> of_stencil;
};

}  // namespace vkpulse
