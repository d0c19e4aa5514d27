#pragma once

#include <span>

#include "core/recording.h"

namespace vkpulse {

// Visits the command buffers of a submit call in order.
template <typename Visit>
void for_each_command_buffer(std::span<const VkSubmitInfo> batches, const Visit& visit) {
    for (const VkSubmitInfo& batch : batches) {
        for (VkCommandBuffer command_buffer : std::span(batch.pCommandBuffers, batch.commandBufferCount))
            visit(command_buffer);
    }
}

template <typename Visit>
void for_each_command_buffer(std::span<const VkSubmitInfo2> batches, const Visit& visit) {
    for (const VkSubmitInfo2& batch : batches) {
        for (const auto& info : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount))
            visit(info.commandBuffer);
    }
}

template <typename Batches, typename Visit>
void for_each_recording(Batches batches, const Visit& visit) {
    for_each_command_buffer(batches, [&](VkCommandBuffer command_buffer) { visit(Recording::of(command_buffer)); });
}

}  // namespace vkpulse
