// The program's memory by type and heap. The layer's own is not part of it.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <atomic>

#include "api/capabilities.h"
#include "common/handle_map.h"
#include "common/mutex.h"
#include "format/frame_schema.h"
#include "output/stream.h"

namespace vkpulse {

class MemoryUse {
  public:
    MemoryUse(Stream& stream, uint32_t device, const Capabilities& capabilities)
        : stream_(stream), device_(device), layout_(capabilities.memory), support_(capabilities.frames) {}

    void allocated(VkDeviceMemory memory, const VkMemoryAllocateInfo& info);
    void freed(VkDeviceMemory memory);

    void add_buffer(VkBuffer buffer, const VkBufferCreateInfo& info);
    void bind_buffer(VkBuffer buffer, VkDeviceMemory memory);
    void remove_buffer(VkBuffer buffer);

    // Whether a copy from this buffer most likely carries what the CPU wrote.
    [[nodiscard]] bool is_staging(VkBuffer buffer) const;

    // Repeats every type's figures, for controllers that joined late, and adds the budgets.
    void report();

  private:
    static constexpr uint32_t kUnbound = UINT32_MAX;

    struct Block {
        uint64_t size = 0;
        uint32_t type = kUnbound;
        bool is_storage = false;
    };
    struct Level {
        uint64_t now = 0;
        uint64_t peak = 0;

        void raise(uint64_t bytes) { peak = std::max(peak, now += bytes); }
    };
    struct Type {
        Level used;
        uint32_t allocations = 0;
        // Some programs make buffers for every dispatch, so these take no lock.
        std::atomic<uint64_t> storage = 0;
        std::atomic<uint64_t> storage_peak = 0;
    };

    void write_locked(uint32_t index, int64_t now);

    Stream& stream_;
    uint32_t device_;
    const VkPhysicalDeviceMemoryProperties& layout_;
    const FrameSupport& support_;
    HandleMap<Block, 10> allocations_;
    HandleMap<Block> buffers_;

    Mutex mutex_;
    std::array<Type, VK_MAX_MEMORY_TYPES> types_;
    std::array<Level, VK_MAX_MEMORY_HEAPS> heaps_;
};

}  // namespace vkpulse
