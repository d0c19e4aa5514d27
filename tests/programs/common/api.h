// Vulkan's functions as global pointers, so that the programs need no loader to link.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <stdexcept>
#include <string>

// clang-format off
#define INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_FUNCTIONS(X) \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(BindImageMemory) X(CmdBeginDebugUtilsLabelEXT) X(CmdBeginQuery) X(CmdBeginRenderPass) X(CmdBeginRenderPass2) \
    X(CmdBeginRendering) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdBindShadersEXT) X(CmdBlitImage) \
    X(CmdBlitImage2) X(CmdClearAttachments) X(CmdClearColorImage) X(CmdClearDepthStencilImage) X(CmdCopyBuffer) \
    X(CmdCopyBuffer2) X(CmdCopyBufferToImage) X(CmdCopyBufferToImage2) X(CmdCopyImage) X(CmdCopyImage2) \
    X(CmdCopyImageToBuffer) X(CmdCopyImageToBuffer2) X(CmdCopyQueryPoolResults) X(CmdDispatch) X(CmdDispatchBase) \
    X(CmdDispatchIndirect) X(CmdDraw) X(CmdEndDebugUtilsLabelEXT) X(CmdEndQuery) X(CmdEndRenderPass) \
    X(CmdEndRenderPass2) X(CmdEndRendering) X(CmdExecuteCommands) X(CmdFillBuffer) X(CmdPipelineBarrier) \
    X(CmdPipelineBarrier2) X(CmdPushConstants) X(CmdResetQueryPool) X(CmdResolveImage) X(CmdResolveImage2) \
    X(CmdTraceRaysKHR) X(CmdUpdateBuffer) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) \
    X(CreateComputePipelines) X(CreateDescriptorPool) X(CreateDescriptorSetLayout) X(CreateFence) \
    X(CreateFramebuffer) X(CreateGraphicsPipelines) X(CreateImage) X(CreateImageView) X(CreatePipelineLayout) \
    X(CreateQueryPool) X(CreateRayTracingPipelinesKHR) X(CreateRenderPass) X(CreateSemaphore) X(CreateShaderModule) \
    X(CreateShadersEXT) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool) \
    X(DestroyDescriptorSetLayout) X(DestroyDevice) X(DestroyFence) X(DestroyFramebuffer) X(DestroyImage) \
    X(DestroyImageView) X(DestroyPipeline) X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroyRenderPass) \
    X(DestroySemaphore) X(DestroyShaderEXT) X(DestroyShaderModule) X(DeviceWaitIdle) X(EndCommandBuffer) \
    X(FreeCommandBuffers) X(FreeMemory) X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements) X(GetDeviceQueue) \
    X(GetFenceStatus) X(GetImageMemoryRequirements) X(GetQueryPoolResults) X(GetRayTracingShaderGroupHandlesKHR) \
    X(GetSemaphoreCounterValue) X(MapMemory) X(QueueBeginDebugUtilsLabelEXT) X(QueueEndDebugUtilsLabelEXT) \
    X(QueueSubmit) X(QueueSubmit2) X(QueueWaitIdle) X(ResetCommandBuffer) X(ResetCommandPool) X(ResetFences) \
    X(SetDebugUtilsObjectNameEXT) X(SignalSemaphore) X(UpdateDescriptorSets) X(WaitForFences) X(WaitSemaphores) \
    X(CmdBindVertexBuffers) X(CmdBindVertexBuffers2) X(CmdDrawIndirect) X(CmdInsertDebugUtilsLabelEXT)
// clang-format on

#define DECLARE(name) inline PFN_vk##name vk##name = nullptr;
INSTANCE_FUNCTIONS(DECLARE)
DEVICE_FUNCTIONS(DECLARE)
#undef DECLARE

// The machine lacks what the program needs, which is not a failure.
struct Unsupported : std::runtime_error {
    using std::runtime_error::runtime_error;
    static constexpr int exit_status = 77;
};

inline void check(VkResult result) {
    if (result != VK_SUCCESS) {
        throw std::runtime_error("a Vulkan call returned " + std::to_string(result));
    }
}

template <class Container>
uint32_t count_of(const Container& items) {
    return static_cast<uint32_t>(std::size(items));
}
