// Habits of Mesa's drivers for GPUs, which lavapipe does not show. For programs with one thread.
#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <span>

#include "api/interface.h"

// Before 25.0.4, stage masks reach the driver only inside memory, buffer and image barriers. Older ANV also waits only
// where it has something to flush and something to invalidate.
inline bool mesa_drops_barrier(std::span<const VkMemoryBarrier> memory, uint32_t others) {
    return others == 0 && std::ranges::none_of(memory, [](const VkMemoryBarrier& barrier) {
               return barrier.srcAccessMask != 0 && barrier.dstAccessMask != 0;
           });
}

// On RADV and ANV a query reset is GPU work. Here it fills a buffer, which takes lavapipe milliseconds.
class SlowResets {
  public:
    void start(VkDevice device, PFN_vkGetDeviceProcAddr find) {
#define FIND(name) reinterpret_cast<PFN_vk##name>(find(device, "vk" #name))
        const VkBufferCreateInfo info{
            .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = kBytes, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
        const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                              .allocationSize = kBytes};
        FIND(CreateBuffer)(device, &info, nullptr, &buffer_);
        FIND(AllocateMemory)(device, &allocation, nullptr, &memory_);
        FIND(BindBufferMemory)(device, buffer_, memory_, 0);
        fill_ = FIND(CmdFillBuffer);
    }

    void stop(VkDevice device, PFN_vkGetDeviceProcAddr find) const {
        FIND(DestroyBuffer)(device, buffer_, nullptr);
        FIND(FreeMemory)(device, memory_, nullptr);
#undef FIND
    }

    void record(VkCommandBuffer commands) const {
        for (int fill = 0; fill < kFills; ++fill) {
            fill_(commands, buffer_, 0, kBytes, 0x01020304);
        }
    }

  private:
    static constexpr VkDeviceSize kBytes = 16 << 20;
    static constexpr int kFills = 32;

    VkBuffer buffer_{};
    VkDeviceMemory memory_{};
    PFN_vkCmdFillBuffer fill_{};
};

// On V3DV a timestamp is a job for the CPU. Here the submit spins for 50 times the price of one on NVIDIA's GPUs.
class SlowTimestamps {
  public:
    void begin(VkCommandBuffer commands) { counts_[commands] = 0; }
    void record(VkCommandBuffer commands) { ++counts_[commands]; }

    // Returns how many there were.
    size_t submit(std::span<const VkSubmitInfo> batches) {
        int count = 0;
        for (const VkSubmitInfo& batch : batches) {
            for (VkCommandBuffer commands : std::span(batch.pCommandBuffers, batch.commandBufferCount)) {
                count += counts_[commands];
            }
        }
        const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(80 * count);
        while (count > 0 && std::chrono::steady_clock::now() < end) {
        }
        return count;
    }

  private:
    std::map<VkCommandBuffer, int> counts_;
};
