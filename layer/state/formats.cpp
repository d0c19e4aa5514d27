#include "state/formats.h"

#include <registry.h>

#include <algorithm>
#include <array>

namespace vkpulse {
namespace {

struct Format {
    VkFormat format;
    const char* name;
    uint8_t block_bytes;
    uint8_t block_width;
    uint8_t block_height;
    uint8_t depth_bytes;
    std::array<uint8_t, 3> plane_bytes;
};

#define VKPULSE_FORMAT(format, bytes, width, height, depth, ...) \
    {format, #format, bytes, width, height, depth, {__VA_ARGS__}},
constexpr auto kFormats = std::to_array<Format>({VKPULSE_FORMATS(VKPULSE_FORMAT)});
#undef VKPULSE_FORMAT

const Format* find_format(VkFormat format) {
    const auto* found = std::ranges::find(kFormats, format, &Format::format);
    return found != kFormats.end() ? found : nullptr;
}

}  // namespace

std::string_view format_name(VkFormat format) {
    const Format* found = find_format(format);
    return found != nullptr ? std::string_view(found->name).substr(std::string_view("VK_FORMAT_").size()) : "UNKNOWN";
}

uint64_t region_bytes(VkFormat format, VkImageAspectFlags aspects, VkExtent3D extent) {
    const Format* found = find_format(format);
    if (found == nullptr) return 0;
    uint64_t block = 0;
    if ((aspects & VK_IMAGE_ASPECT_COLOR_BIT) != 0) block += found->block_bytes;
    if ((aspects & VK_IMAGE_ASPECT_DEPTH_BIT) != 0) block += found->depth_bytes;
    if ((aspects & VK_IMAGE_ASPECT_STENCIL_BIT) != 0) block += 1;
    for (size_t plane = 0; plane < found->plane_bytes.size(); ++plane) {
        if ((aspects & (VK_IMAGE_ASPECT_PLANE_0_BIT << plane)) != 0) block += found->plane_bytes[plane];
    }
    const auto blocks = [](uint64_t texels, uint64_t per_block) { return (texels + per_block - 1) / per_block; };
    return block * blocks(extent.width, found->block_width) * blocks(extent.height, found->block_height) * extent.depth;
}

}  // namespace vkpulse
