// Registers, other statistics and assembly, from VK_KHR_pipeline_executable_properties.
#pragma once

#include <vulkan/vulkan_core.h>

namespace vkpulse {

class Device;

inline constexpr VkPipelineCreateFlags kCaptureExecutables =
    VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;

// Once for each kernel, from the first of its pipelines that was made with those flags.
void report_executables(Device& device, VkPipeline pipeline, VkPipelineCreateFlags2 flags);

}  // namespace vkpulse
