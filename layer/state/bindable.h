#pragma once

#include "api/device_table.h"

namespace vkpulse {

// What a dispatch runs: one of the two.
struct Bindable {
    VkPipeline pipeline = VK_NULL_HANDLE;
    VkShaderEXT shader = VK_NULL_HANDLE;

    void bind(const DeviceTable& next, VkCommandBuffer command_buffer) const {
        constexpr VkShaderStageFlagBits kStage = VK_SHADER_STAGE_COMPUTE_BIT;
        if (pipeline != VK_NULL_HANDLE) next.CmdBindPipeline(command_buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
        if (shader != VK_NULL_HANDLE) next.CmdBindShadersEXT(command_buffer, 1, &kStage, &shader);
    }
};

}  // namespace vkpulse
