// NVIDIA's driver 580 holds a vkCmdUpdateBuffer back until the next command. If the buffer is freed first, the update
// runs in the recording that reuses its memory.
#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "loader/interface.h"

// For programs with one thread.
class LingeringUpdate {
  public:
    static PFN_vkVoidFunction function(std::string_view name, PFN_vkVoidFunction below) {
        if (name == "vkCmdUpdateBuffer") {
            return wrap(next_update, below, update);
        }
        if (name == "vkCmdPipelineBarrier") {
            return wrap(next_barrier, below, settle<next_barrier>);
        }
        if (name == "vkCmdWriteTimestamp") {
            return wrap(next_timestamp, below, settle<next_timestamp>);
        }
        if (name == "vkEndCommandBuffer") {
            return wrap(next_end, below, settle<next_end>);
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
        held[buffer] = {target, offset, {bytes, bytes + size}};
        next_update(buffer, target, offset, size, data);
    }

    template <auto& Next, typename... Arguments>
    static auto settle(VkCommandBuffer buffer, Arguments... arguments) -> decltype(Next(buffer, arguments...)) {
        held.erase(buffer);
        return Next(buffer, arguments...);
    }

    static void free(VkDevice device, VkCommandPool pool, uint32_t count, const VkCommandBuffer* buffers) {
        for (uint32_t index = 0; index < count; ++index) {
            if (const auto found = held.extract(buffers[index])) {
                left_over.push_back(found.mapped());
            }
        }
        next_free(device, pool, count, buffers);
    }

    static VkResult begin(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* info) {
        const VkResult result = next_begin(buffer, info);
        for (const auto& [target, offset, bytes] : std::exchange(left_over, {})) {
            next_update(buffer, target, offset, bytes.size(), bytes.data());
        }
        return result;
    }

    static inline std::map<VkCommandBuffer, Update> held;
    static inline std::vector<Update> left_over;
    static inline PFN_vkCmdUpdateBuffer next_update;
    static inline PFN_vkCmdPipelineBarrier next_barrier;
    static inline PFN_vkCmdWriteTimestamp next_timestamp;
    static inline PFN_vkEndCommandBuffer next_end;
    static inline PFN_vkFreeCommandBuffers next_free;
    static inline PFN_vkBeginCommandBuffer next_begin;
};
