#include "capture/trigger.h"
#include "hooks/hooks.h"
#include "timing/queue.h"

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
VkResult pass_down(Queue& queue, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = queue.device;
    if (device.trigger != nullptr)
        return device.trigger->submit<Info>(queue, device.next.*Command, {batches, count}, fence);
    return queue.submit<Info>(device.next.*Command, {batches, count}, fence);
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    Queue* const known = Queue::find(handle);
    if (known == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    Queue& queue = *known;
    Frames& frames = queue.device.frames;
    if (!frames.active()) return pass_down<Command>(queue, count, batches, fence);
    return frames.submit(std::span(batches, count), [&] { return pass_down<Command>(queue, count, batches, fence); });
}

VkResult QueuePresentKHR(VkQueue handle, const VkPresentInfoKHR* info) {
    const Device& device = Device::of(handle);
    Queue* const queue = device.trigger != nullptr ? Queue::find(handle) : nullptr;
    return queue != nullptr ? device.trigger->present(*queue, info) : device.next.QueuePresentKHR(handle, info);
}

}  // namespace

Hooks queue_hooks() {
    return {
        VKPULSE_HOOK(GetDeviceQueue),
        VKPULSE_HOOK(GetDeviceQueue2),
        VKPULSE_HOOK_AS(QueueSubmit, submit<&DeviceTable::QueueSubmit>),
        VKPULSE_HOOK_AS(QueueSubmit2, submit<&DeviceTable::QueueSubmit2>),
        VKPULSE_HOOK(QueuePresentKHR),
    };
}

}  // namespace vkpulse
