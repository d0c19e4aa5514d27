#include "shadow/shadows.h"

#include <algorithm>
#include <utility>

#include "api/interface.h"

namespace vkpulse {

VkCommandBuffer allocate_command_buffer(const DeviceTable& next, VkDevice device, VkCommandPool pool,
                                        VkCommandBufferLevel level) {
    const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool, level, 1};
    VkCommandBuffer command_buffer = VK_NULL_HANDLE;
    if (next.AllocateCommandBuffers(device, &info, &command_buffer) != VK_SUCCESS) return VK_NULL_HANDLE;
    // What the loader's callback would do. Newer ones lock for that, and hold the same lock when they destroy a device.
    *reinterpret_cast<void**>(command_buffer) = loader::dispatch_key(device);
    return command_buffer;
}

ShadowPool::ShadowPool(const DeviceTable& table, VkDevice device, const VkCommandPoolCreateInfo& programs)
    : next(table),
      device_(device),
      info_{programs.sType, nullptr, programs.flags | VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            programs.queueFamilyIndex} {}

ShadowPool::~ShadowPool() {
    next.DestroyCommandPool(device_, handle_, next.allocator);
}

VkCommandBuffer ShadowPool::allocate(VkCommandBufferLevel level) {
    if (VkCommandPool pool = VK_NULL_HANDLE; handle_ == VK_NULL_HANDLE) {
        if (next.CreateCommandPool(device_, &info_, next.allocator, &pool) != VK_SUCCESS) return VK_NULL_HANDLE;
        handle_ = pool;
    }
    return allocate_command_buffer(next, device_, handle_, level);
}

void ShadowPool::free(std::span<VkCommandBuffer> handles) const {
    if (std::ranges::all_of(handles, [](VkCommandBuffer handle) { return handle == VK_NULL_HANDLE; })) return;
    next.FreeCommandBuffers(device_, handle_, static_cast<uint32_t>(handles.size()), handles.data());
    std::ranges::fill(handles, nullptr);
}

bool Shadows::begin(Version& shadow, const VkCommandBufferBeginInfo& info) {
    if (count_ == kMost) return false;
    VkCommandBuffer& handle = handles_[count_];
    if (handle == VK_NULL_HANDLE) handle = pool_.allocate(level_);
    if (handle == VK_NULL_HANDLE || pool_.next.BeginCommandBuffer(handle, &info) != VK_SUCCESS) {
        pool_.free({&handle, 1});
        return false;
    }
    shadow.handle = handle;
    begun_[count_++] = &shadow;
    return true;
}

VkResult Shadows::end(Version& shadow) {
    if (!shadow.usable) {
        free_unfinished(shadow);
        return VK_SUCCESS;
    }
    const VkResult result = pool_.next.EndCommandBuffer(shadow.handle);
    shadow.usable = result == VK_SUCCESS;
    return result;
}

void Shadows::abandon() {
    for (Version* shadow : all()) shadow->usable = false;
}

void Shadows::free_unfinished() {
    for (Version* shadow : all()) free_unfinished(*shadow);
}

// It may be in the middle of a pass, and so cannot be ended.
// NVIDIA's driver 580 holds a vkCmdUpdateBuffer back until a memory barrier or the end, even across a reset or a free.
// An empty recording takes it, or the next shadow would run it.
void Shadows::free_unfinished(Version& shadow) {
    const VkCommandBufferInheritanceInfo inheritance{VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, 0, &inheritance};
    const DeviceTable& next = pool_.next;
    if (next.ResetCommandBuffer(shadow.handle, 0) == VK_SUCCESS &&
        next.BeginCommandBuffer(shadow.handle, &info) == VK_SUCCESS)
        next.EndCommandBuffer(shadow.handle);
    pool_.free({std::ranges::find(handles_, shadow.handle), 1});
    shadow.handle = VK_NULL_HANDLE;
    shadow.usable = false;
}

bool Shadows::reset(VkCommandBufferResetFlags flags) {
    const std::span begun(handles_.data(), std::exchange(count_, 0));
    return std::ranges::all_of(begun, [&](VkCommandBuffer handle) {
        return handle == VK_NULL_HANDLE || pool_.next.ResetCommandBuffer(handle, flags) == VK_SUCCESS;
    });
}

void Shadows::free() {
    pool_.free(handles_);
    count_ = 0;
}

}  // namespace vkpulse
