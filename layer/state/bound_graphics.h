// What a command buffer has bound for its draws: a pipeline, or else shader objects.
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "state/graphics_parts.h"

namespace vkpulse {

// Only handles, so that binding costs no look-up. Pipelines::kernel_of gives the kernel.
struct BoundGraphics {
    VkPipeline pipeline = VK_NULL_HANDLE;
    std::array<VkShaderEXT, std::bit_width(kGraphicsStages)> shaders{};  // By the number of their stage's bit.

    void bind(VkShaderStageFlagBits stage, VkShaderEXT shader) {
        if ((stage & kGraphicsStages) == 0) return;
        if (std::exchange(pipeline, VK_NULL_HANDLE) != VK_NULL_HANDLE) shaders = {};
        shaders[std::countr_zero(static_cast<uint32_t>(stage))] = shader;
    }
};

}  // namespace vkpulse
