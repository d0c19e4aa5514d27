#include "core/queue.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

void GetDeviceQueue(VkDevice handle, uint32_t family, uint32_t index, VkQueue* queue) {
    Device& device = Device::of(handle);
    device.next.GetDeviceQueue(handle, family, index, queue);
    essential([&] { device.add_queue(*queue, family, index); });
}

void GetDeviceQueue2(VkDevice handle, const VkDeviceQueueInfo2* info, VkQueue* queue) {
    Device& device = Device::of(handle);
    device.next.GetDeviceQueue2(handle, info, queue);
    essential([&] { device.add_queue(*queue, info->queueFamilyIndex, info->queueIndex); });
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    return queue->submit<Info>(queue->device.next.*Command, {batches, count}, fence);
}

}  // namespace

Hooks queue_hooks() {
    return {
        VKPULSE_HOOK(GetDeviceQueue),
        VKPULSE_HOOK(GetDeviceQueue2),
        VKPULSE_HOOK_AS(QueueSubmit, submit<&DeviceTable::QueueSubmit>),
        VKPULSE_HOOK_AS(QueueSubmit2, submit<&DeviceTable::QueueSubmit2>),
    };
}

}  // namespace vkpulse
