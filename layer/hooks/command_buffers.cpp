#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

VkResult CreateCommandPool(VkDevice handle, const VkCommandPoolCreateInfo* info, const VkAllocationCallbacks* allocator,
                           VkCommandPool* pool) {
    Device& device = Device::of(handle);
    const VkResult result = device.next.CreateCommandPool(handle, info, allocator, pool);
    if (result != VK_SUCCESS || essential([&] { device.add_pool(*pool, *info); })) return result;
    device.next.DestroyCommandPool(handle, *pool, allocator);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

void DestroyCommandPool(VkDevice handle, VkCommandPool pool, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    device.remove_pool(pool);
    device.next.DestroyCommandPool(handle, pool, allocator);
}

VkResult ResetCommandPool(VkDevice handle, VkCommandPool pool, VkCommandPoolResetFlags flags) {
    return Device::of(handle).pool(pool).reset(flags);
}

void TrimCommandPool(VkDevice handle, VkCommandPool pool, VkCommandPoolTrimFlags flags) {
    Device::of(handle).pool(pool).trim(flags);
}

void FreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count, const VkCommandBuffer* command_buffers) {
    Device& device = Device::of(handle);
    device.pool(pool).remove({command_buffers, count});
    device.next.FreeCommandBuffers(handle, pool, count, command_buffers);
}

VkResult AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo* info,
                                VkCommandBuffer* command_buffers) {
    Device& device = Device::of(handle);
    const std::span allocated(command_buffers, info->commandBufferCount);
    const VkResult result = device.next.AllocateCommandBuffers(handle, info, command_buffers);
    if (result != VK_SUCCESS || essential([&] { device.pool(info->commandPool).add(allocated, info->level); }))
        return result;
    FreeCommandBuffers(handle, info->commandPool, info->commandBufferCount, command_buffers);
    std::ranges::fill(allocated, nullptr);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

VkResult BeginCommandBuffer(VkCommandBuffer command_buffer, const VkCommandBufferBeginInfo* info) {
    return Recording::of(command_buffer).begin(*info);
}

VkResult EndCommandBuffer(VkCommandBuffer command_buffer) {
    return Recording::of(command_buffer).end();
}

VkResult ResetCommandBuffer(VkCommandBuffer command_buffer, VkCommandBufferResetFlags flags) {
    return Recording::of(command_buffer).reset(flags);
}

void CmdExecuteCommands(VkCommandBuffer command_buffer, uint32_t count, const VkCommandBuffer* secondaries) {
    Recording::of(command_buffer).execute({secondaries, count});
}

}  // namespace

Hooks command_buffer_hooks() {
    return {VKPULSE_HOOK(CreateCommandPool),  VKPULSE_HOOK(DestroyCommandPool),     VKPULSE_HOOK(ResetCommandPool),
            VKPULSE_HOOK(TrimCommandPool),    VKPULSE_HOOK(AllocateCommandBuffers), VKPULSE_HOOK(FreeCommandBuffers),
            VKPULSE_HOOK(BeginCommandBuffer), VKPULSE_HOOK(EndCommandBuffer),       VKPULSE_HOOK(ResetCommandBuffer),
            VKPULSE_HOOK(CmdExecuteCommands)};
}

}  // namespace vkpulse
