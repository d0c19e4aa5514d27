#include "state/slabs.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace vkpulse {
namespace {

constexpr uint32_t kQueriesPerSlab = 4096;
constexpr uint32_t kValuesPerSlab = 32768;

}  // namespace

std::optional<uint32_t> memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed,
                                    std::initializer_list<VkMemoryPropertyFlags> choices) {
    for (const VkMemoryPropertyFlags wanted : choices) {
        for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
            if (((allowed >> type) & 1) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted)
                return type;
        }
    }
    return std::nullopt;
}

void GiveBack::operator()(Range* range) const {
    const std::scoped_lock lock(range->owner->mutex_);
    range->next_free = std::exchange(range->owner->free_by_size_[std::bit_width(range->size)], range);
}

SlabPool::~SlabPool() {
    for (const Slab& slab : slabs_) destroy(slab);
}

Lease SlabPool::lease(uint32_t count) {
    const uint32_t size = std::bit_ceil(count);
    const std::scoped_lock lock(mutex_);
    if (Range*& free = free_by_size_[std::bit_width(size)]; free != nullptr)
        return Lease(std::exchange(free, free->next_free));

    if (carved_ + size > capacity_) {
        const uint32_t capacity = std::max(size, memory_ != nullptr ? kValuesPerSlab : kQueriesPerSlab);
        Slab& slab = slabs_.emplace_back();
        if (!(memory_ != nullptr ? create_buffer(slab, capacity) : create_queries(slab, capacity))) {
            destroy(slab);
            slabs_.pop_back();
            return nullptr;
        }
        carved_ = 0;
        capacity_ = capacity;
    }
    Range& range = ranges_.emplace_back(Range{this, &slabs_.back(), carved_, size, nullptr});
    carved_ += size;
    return Lease(&range);
}

bool SlabPool::create_queries(Slab& slab, uint32_t count) const {
    VkQueryPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = type_, .queryCount = count};
    if (type_ == VK_QUERY_TYPE_PIPELINE_STATISTICS) info.pipelineStatistics = statistics_;
    VkQueryPool queries = VK_NULL_HANDLE;
    if (next_.CreateQueryPool(device_, &info, next_.allocator, &queries) != VK_SUCCESS) return false;
    slab.queries = queries;
    return true;
}

bool SlabPool::create_buffer(Slab& slab, uint32_t count) const {
    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = VkDeviceSize{count} * sizeof(uint64_t),
                                  .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer = VK_NULL_HANDLE;
    if (next_.CreateBuffer(device_, &info, next_.allocator, &buffer) != VK_SUCCESS) return false;
    slab.buffer = buffer;

    VkMemoryRequirements needs{};
    next_.GetBufferMemoryRequirements(device_, buffer, &needs);
    // Reading uncached memory is many times slower.
    constexpr VkMemoryPropertyFlags kNeeded =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const auto type =
        memory_type(*memory_, needs.memoryTypeBits, {kNeeded | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kNeeded});
    if (!type) return false;
    const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, *type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    if (next_.AllocateMemory(device_, &allocation, next_.allocator, &memory) != VK_SUCCESS) return false;
    slab.memory = memory;

    return next_.BindBufferMemory(device_, buffer, memory, 0) == VK_SUCCESS &&
           next_.MapMemory(device_, memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&slab.values)) == VK_SUCCESS;
}

void SlabPool::destroy(const Slab& slab) const {
    next_.DestroyQueryPool(device_, slab.queries, next_.allocator);
    next_.DestroyBuffer(device_, slab.buffer, next_.allocator);
    next_.FreeMemory(device_, slab.memory, next_.allocator);
}

}  // namespace vkpulse
