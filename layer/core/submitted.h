#pragma once

#include <span>

#include "core/recording.h"

namespace vkpulse {

// Visits the command buffers of a submit call in order.
template <typename Visit>
void for_each_recording(std::span<const VkSubmitInfo> batches, const Visit& visit) {
    for (const VkSubmitInfo& batch : batches) {
        for (VkCommandBuffer command_buffer : std::span(batch.pCommandBuffers, batch.commandBufferCount)) {
            visit(Recording::of(command_buffer));
        }
    }
}

template <typename Visit>
void for_each_recording(std::span<const VkSubmitInfo2> batches, const Visit& visit) {
    for (const VkSubmitInfo2& batch : batches) {
        for (const auto& command_buffer : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount)) {
            visit(Recording::of(command_buffer.commandBuffer));
        }
    }
}

}  // namespace vkpulse
