// NVIDIA's driver 580 holds a vkCmdUpdateBuffer back until a memory barrier or the end. If the buffer is reset or
// freed first, the update runs in the recording that reuses its memory.
#pragma once

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "api/interface.h"

// For programs with one thread.
class LingeringUpdate {
  public:
    static PFN_vkVoidFunction function(std::string_view name, PFN_vkVoidFunction below) {
        if (name == "vkCmdUpdateBuffer") {
            return wrap(next_update, below, update);
        }
        if (name == "vkCmdPipelineBarrier") {
            return wrap(next_barrier, below, barrier);
        }
        if (name == "vkEndCommandBuffer") {
            return wrap(next_end, below, end);
        }
        if (name == "vkFreeCommandBuffers") {
            return wrap(next_free, below, free);
        }
        return name == "vkBeginCommandBuffer" ? wrap(next_begin, below, begin) : nullptr;
    }

  private:
    struct Update {
        VkBuffer target;
        VkDeviceSize offset;
        std::vector<char> bytes;
    };

    template <typename Function>
    static PFN_vkVoidFunction wrap(Function& next, PFN_vkVoidFunction below, std::type_identity_t<Function> hook) {
        next = reinterpret_cast<Function>(below);
        return reinterpret_cast<PFN_vkVoidFunction>(hook);
    }

    static void update(VkCommandBuffer buffer, VkBuffer target, VkDeviceSize offset, VkDeviceSize size,
                       const void* data) {
        const auto* bytes = static_cast<const char*>(data);
        held[buffer].push_back({target, offset, {bytes, bytes + size}});
    }

    static void record_held(VkCommandBuffer buffer) {
        for (const auto& [target, offset, bytes] : std::exchange(held[buffer], {})) {
            next_update(buffer, target, offset, bytes.size(), bytes.data());
        }
    }

    template <typename... Rest>
    static void barrier(VkCommandBuffer buffer, VkPipelineStageFlags before, VkPipelineStageFlags after,
                        VkDependencyFlags flags, uint32_t memory_barriers, Rest... rest) {
        if (memory_barriers > 0) {
            record_held(buffer);
        }
        next_barrier(buffer, before, after, flags, memory_barriers, rest...);
    }

    static VkResult end(VkCommandBuffer buffer) {
        record_held(buffer);
        return next_end(buffer);
    }

    static void free(VkDevice device, VkCommandPool pool, uint32_t count, const VkCommandBuffer* buffers) {
        for (uint32_t index = 0; index < count; ++index) {
            std::ranges::move(std::exchange(held[buffers[index]], {}), std::back_inserter(left_over));
        }
        next_free(device, pool, count, buffers);
    }

    static VkResult begin(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* info) {
        std::ranges::move(std::exchange(left_over, {}), std::back_inserter(held[buffer]));
        return next_begin(buffer, info);
    }

    static inline std::map<VkCommandBuffer, std::vector<Update>> held;
    static inline std::vector<Update> left_over;
    static inline PFN_vkCmdUpdateBuffer next_update;
    static inline PFN_vkCmdPipelineBarrier next_barrier;
    static inline PFN_vkEndCommandBuffer next_end;
    static inline PFN_vkFreeCommandBuffers next_free;
    static inline PFN_vkBeginCommandBuffer next_begin;
};
