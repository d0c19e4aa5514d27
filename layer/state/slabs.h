// Lends ranges of queries, or of host-visible memory for their results.
// Nothing is destroyed before the device is, so no command buffer is ever invalidated.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <deque>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "api/device_table.h"
#include "common/mutex.h"

namespace vkpulse {

// The first of the allowed types that has the first of these properties that any has.
std::optional<uint32_t> memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed,
                                    std::initializer_list<VkMemoryPropertyFlags> choices);

// Either a query pool or a mapped buffer.
struct Slab {
    VkQueryPool queries = VK_NULL_HANDLE;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    uint64_t* values = nullptr;
};

class SlabPool;

struct Range {
    SlabPool* owner;
    const Slab* slab;
    uint32_t first;
    uint32_t size;
    Range* next_free;
};

struct GiveBack {
    void operator()(Range* range) const;
};
using Lease = std::unique_ptr<Range, GiveBack>;

class SlabPool {
  public:
    // Lends queries.
    SlabPool(VkDevice device, const DeviceTable& next, VkQueryType type,
             VkQueryPipelineStatisticFlags statistics = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT)
        : device_(device), next_(next), type_(type), statistics_(statistics) {}
    // Lends memory.
    SlabPool(VkDevice device, const DeviceTable& next, const VkPhysicalDeviceMemoryProperties& memory)
        : device_(device), next_(next), memory_(&memory) {}
    ~SlabPool();
    SlabPool(const SlabPool&) = delete;
    SlabPool& operator=(const SlabPool&) = delete;

    // At least that many queries or 64-bit values; null if the driver has none left.
    Lease lease(uint32_t count);

  private:
    friend GiveBack;

    bool create_queries(Slab& slab, uint32_t count) const;
    bool create_buffer(Slab& slab, uint32_t count) const;
    void destroy(const Slab& slab) const;

    VkDevice device_;
    const DeviceTable& next_;
    VkQueryType type_ = VK_QUERY_TYPE_TIMESTAMP;
    VkQueryPipelineStatisticFlags statistics_ = 0;
    const VkPhysicalDeviceMemoryProperties* memory_ = nullptr;

    Mutex mutex_;
    std::deque<Slab> slabs_;
    std::deque<Range> ranges_;
    std::array<Range*, 33> free_by_size_{};
    uint32_t carved_ = 0;
    uint32_t capacity_ = 0;
};

}  // namespace vkpulse
