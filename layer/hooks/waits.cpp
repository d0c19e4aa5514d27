// Every way in which the program learns that work has ended. Each harvests before it returns.
#include "common/system.h"
#include "core/queue.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

void signalled(const Device& device, Signal signal, Sighting sighting) {
    for (const auto& queue : device.queues()) queue->in_flight.signalled(signal, sighting);
}

enum class Call : uint8_t { Waits, Polls };

// Calls `tell` after a successful wait. Work on other queues may have ended too, through semaphores.
template <Call Kind = Call::Waits, typename Wait, typename Tell>
VkResult observe(const Device& device, const Wait& wait, const Tell& tell) {
    // A poll takes no time worth knowing, and reading the clock would delay the one that succeeds.
    const bool timed = Kind == Call::Waits || device.has_frames;
    const int64_t began = timed ? now_ns() : 0;
    const VkResult result = wait();
    if (timed && device.has_frames) device.features.tell(&DeviceFeature::wait_returned, began, result);
    if (result != VK_SUCCESS && result != VK_EVENT_SET) return device.noting_loss(result);
    guarded([&] {
        const Probe probe(device.upkeep);
        const int64_t ended = now_ns();
        tell(Sighting{timed ? began : ended, ended});
        device.harvest(Driver::Present);
        device.features.tell(&DeviceFeature::wait_succeeded);
    });
    return result;
}

VkResult WaitForFences(VkDevice handle, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
    const Device& device = Device::of(handle);
    return observe(
        device, [&] { return device.next.WaitForFences(handle, count, fences, all, timeout); },
        [&](Sighting sighting) {
            const bool any = all == VK_FALSE && count > 1;
            for (VkFence fence : std::span(fences, count)) {
                if (any && device.next.GetFenceStatus(handle, fence) != VK_SUCCESS) continue;
                // This one may have been signalled since the wait returned.
                if (any) sighting.ended = now_ns();
                signalled(device, {VK_OBJECT_TYPE_FENCE, handle_bits(fence)}, sighting);
            }
        });
}

VkResult GetFenceStatus(VkDevice handle, VkFence fence) {
    const Device& device = Device::of(handle);
    return observe<Call::Polls>(
        device, [&] { return device.next.GetFenceStatus(handle, fence); },
        [&](Sighting sighting) { signalled(device, {VK_OBJECT_TYPE_FENCE, handle_bits(fence)}, sighting); });
}

VkResult WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo* info, uint64_t timeout) {
    const Device& device = Device::of(handle);
    return observe(
        device, [&] { return device.next.WaitSemaphores(handle, info, timeout); },
        [&](Sighting sighting) {
            const bool any = (info->flags & VK_SEMAPHORE_WAIT_ANY_BIT) != 0 && info->semaphoreCount > 1;
            for (uint32_t i = 0; i < info->semaphoreCount; ++i) {
                uint64_t value = info->pValues[i];
                if (any && device.next.GetSemaphoreCounterValue(handle, info->pSemaphores[i], &value) != VK_SUCCESS)
                    continue;
                if (any) sighting.ended = now_ns();
                signalled(device, {VK_OBJECT_TYPE_SEMAPHORE, handle_bits(info->pSemaphores[i]), value}, sighting);
            }
        });
}

VkResult GetSemaphoreCounterValue(VkDevice handle, VkSemaphore semaphore, uint64_t* value) {
    const Device& device = Device::of(handle);
    return observe<Call::Polls>(
        device, [&] { return device.next.GetSemaphoreCounterValue(handle, semaphore, value); },
        [&](Sighting sighting) {
            signalled(device, {VK_OBJECT_TYPE_SEMAPHORE, handle_bits(semaphore), *value}, sighting);
        });
}

VkResult QueueWaitIdle(VkQueue handle) {
    Queue* const known = Queue::find(handle);
    if (known == nullptr) return Device::of(handle).next.QueueWaitIdle(handle);
    Queue& queue = *known;
    const uint32_t serial = queue.accepted();
    return observe(
        queue.device,
        [&] {
            std::shared_lock use(queue.device.queue_use, std::defer_lock);
            if (queue.device.shares_queues) use.lock();
            return queue.device.next.QueueWaitIdle(handle);
        },
        [&](Sighting sighting) { queue.in_flight.seen(serial, sighting); });
}

VkResult DeviceWaitIdle(VkDevice handle) {
    const Device& device = Device::of(handle);
    std::vector<uint32_t> serials;
    guarded([&] {
        for (const auto& queue : device.queues()) serials.push_back(queue->accepted());
    });
    return observe(
        device, [&] { return device.next.DeviceWaitIdle(handle); },
        [&](Sighting sighting) {
            for (size_t i = 0; i < serials.size(); ++i) device.queues()[i]->in_flight.seen(serials[i], sighting);
        });
}

// These say that some commands have run, not that a batch has ended.
template <auto Command, typename... Arguments>
VkResult peek(VkDevice handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    return observe(device, [&] { return (device.next.*Command)(handle, arguments...); }, [](Sighting) {});
}

}  // namespace

Hooks wait_hooks() {
    return {
        VKPULSE_HOOK(WaitForFences),
        VKPULSE_HOOK(GetFenceStatus),
        VKPULSE_HOOK(WaitSemaphores),
        VKPULSE_HOOK(GetSemaphoreCounterValue),
        VKPULSE_HOOK(QueueWaitIdle),
        VKPULSE_HOOK(DeviceWaitIdle),
        VKPULSE_HOOK_AS(GetEventStatus, peek<&DeviceTable::GetEventStatus>),
        VKPULSE_HOOK_AS(GetQueryPoolResults, peek<&DeviceTable::GetQueryPoolResults>),
    };
}

}  // namespace vkpulse
