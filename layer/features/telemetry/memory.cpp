#include "features/telemetry/memory.h"

#include "common/system.h"

namespace vkpulse {

void MemoryUse::allocated(VkDeviceMemory memory, const VkMemoryAllocateInfo& info) {
    const uint32_t index = info.memoryTypeIndex;
    if (index >= layout_.memoryTypeCount) return;
    allocations_.set(memory, {info.allocationSize, index});
    const std::scoped_lock lock(mutex_);
    types_[index].used.raise(info.allocationSize);
    ++types_[index].allocations;
    heaps_[layout_.memoryTypes[index].heapIndex].raise(info.allocationSize);
    write_locked(index, now_ns());
}

void MemoryUse::freed(VkDeviceMemory memory) {
    const Block block = allocations_.take(memory);
    if (block.type == kUnbound) return;
    const std::scoped_lock lock(mutex_);
    types_[block.type].used.now -= block.size;
    --types_[block.type].allocations;
    heaps_[layout_.memoryTypes[block.type].heapIndex].now -= block.size;
    write_locked(block.type, now_ns());
}

void MemoryUse::add_buffer(VkBuffer buffer, const VkBufferCreateInfo& info) {
    const auto* wider =
        find_in_chain<VkBufferUsageFlags2CreateInfo>(info.pNext, VK_STRUCTURE_TYPE_BUFFER_USAGE_FLAGS_2_CREATE_INFO);
    const VkBufferUsageFlags2 usage = wider != nullptr ? wider->usage : info.usage;
    constexpr VkBufferUsageFlags kStorage =
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
    buffers_.set(buffer, {info.size, kUnbound, (usage & kStorage) != 0});
}

void MemoryUse::bind_buffer(VkBuffer buffer, VkDeviceMemory memory) {
    Block block = buffers_.get(buffer);
    block.type = allocations_.get(memory).type;
    buffers_.set(buffer, block);
    if (block.type == kUnbound || !block.is_storage) return;
    Type& type = types_[block.type];
    const uint64_t now = type.storage += block.size;
    for (uint64_t peak = type.storage_peak; peak < now && !type.storage_peak.compare_exchange_weak(peak, now);) {
    }
}

void MemoryUse::remove_buffer(VkBuffer buffer) {
    const Block block = buffers_.take(buffer);
    if (block.type != kUnbound && block.is_storage) types_[block.type].storage -= block.size;
}

bool MemoryUse::is_staging(VkBuffer buffer) const {
    const Block block = buffers_.get(buffer);
    if (block.type == kUnbound) return false;
    const VkMemoryPropertyFlags flags = layout_.memoryTypes[block.type].propertyFlags;
    // Where the CPU sees all memory, a storage buffer more likely holds what a shader wrote.
    return (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0 &&
           (!block.is_storage || (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0);
}

void MemoryUse::report() {
    if (!stream_.active()) return;
    const int64_t now = now_ns();
    uint32_t used_heaps = 0;
    for (uint32_t index = 0; index < layout_.memoryTypeCount; ++index) {
        const std::scoped_lock lock(mutex_);
        if (types_[index].used.peak == 0) continue;
        write_locked(index, now);
        used_heaps |= 1U << layout_.memoryTypes[index].heapIndex;
    }
    if (support_.read_budget == nullptr || used_heaps == 0) return;

    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
    support_.read_budget(support_.physical, &all);
    for (uint32_t heap = 0; heap < layout_.memoryHeapCount; ++heap) {
        if (((used_heaps >> heap) & 1) == 0 || budget.heapBudget[heap] == 0) continue;
        stream_.write(schema::HeapBudget{now, budget.heapBudget[heap], budget.heapUsage[heap], device_, heap});
    }
}

void MemoryUse::write_locked(uint32_t index, int64_t now) {
    const Type& type = types_[index];
    const auto [flags, heap] = layout_.memoryTypes[index];
    stream_.write(schema::Memory{
        .time = now,
        .used = type.used.now,
        .peak = type.used.peak,
        // Buffers may share their memory.
        .storage_peak = std::min<uint64_t>(type.storage_peak, type.used.peak),
        .heap_used = heaps_[heap].now,
        .heap_peak = heaps_[heap].peak,
        .heap_size = layout_.memoryHeaps[heap].size,
        .device = device_,
        .type = index,
        .flags = flags,
        .heap = heap,
        .heap_flags = layout_.memoryHeaps[heap].flags,
        .allocations = type.allocations,
    });
}

}  // namespace vkpulse
