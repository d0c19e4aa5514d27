// The GPU's sensors, the threads' CPU time, and the program's use of device memory.
#include "core/wrapping.h"
#include "features/telemetry/telemetry.h"

namespace vkpulse {
namespace {

void note_allocation(Device& device, VkDeviceMemory memory, const VkMemoryAllocateInfo& info) {
    Telemetry::of(device).memory.allocated(memory, info);
}

void forget_allocation(Device& device, VkDeviceMemory memory) {
    Telemetry::of(device).memory.freed(memory);
}

void note_buffer(Device& device, VkBuffer buffer, const VkBufferCreateInfo& info) {
    Telemetry::of(device).memory.add_buffer(buffer, info);
}

void forget_buffer(Device& device, VkBuffer buffer) {
    Telemetry::of(device).memory.remove_buffer(buffer);
}

VkResult BindBufferMemory(VkDevice handle, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::BindBufferMemory>(device)(handle, buffer, memory, offset);
    if (result == VK_SUCCESS) guarded([&] { Telemetry::of(device).memory.bind_buffer(buffer, memory); });
    return result;
}

VkResult BindBufferMemory2(VkDevice handle, uint32_t count, const VkBindBufferMemoryInfo* infos) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::BindBufferMemory2>(device)(handle, count, infos);
    if (result != VK_SUCCESS) return result;
    guarded([&] {
        for (const auto& info : std::span(infos, count))
            Telemetry::of(device).memory.bind_buffer(info.buffer, info.memory);
    });
    return result;
}

Hooks memory_hooks() {
    return {
        VKPULSE_AFTER_CREATION(AllocateMemory, note_allocation),
        VKPULSE_AFTER_CREATION(CreateBuffer, note_buffer),
        VKPULSE_BEFORE_DESTRUCTION(FreeMemory, forget_allocation),
        VKPULSE_BEFORE_DESTRUCTION(DestroyBuffer, forget_buffer),
        VKPULSE_WRAP(BindBufferMemory),
        VKPULSE_WRAP(BindBufferMemory2),
    };
}

}  // namespace

extern constexpr Feature kTelemetry{
    .hooks = memory_hooks,
    .start =
        [](Session& session) {
            session.features.add<Monitor>(session.stream, session.sandbox, session.settings.sensors);
        },
    .attach = [](Device& device) { device.features.add<Telemetry>(device); },
};

}  // namespace vkpulse
