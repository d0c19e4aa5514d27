#pragma once

#include <span>

#include "timing/recording.h"

namespace vkpulse {

// Visits the buffers of a submit call in order.
template <typename Visit>
void for_each_recording(std::span<const VkSubmitInfo> batches, const Visit& visit) {
    for (const VkSubmitInfo& batch : batches) {
        for (VkCommandBuffer buffer : std::span(batch.pCommandBuffers, batch.commandBufferCount)) {
            visit(Recording::of(buffer));
        }
    }
}

template <typename Visit>
void for_each_recording(std::span<const VkSubmitInfo2> batches, const Visit& visit) {
    for (const VkSubmitInfo2& batch : batches) {
        for (const auto& buffer : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount)) {
            visit(Recording::of(buffer.commandBuffer));
        }
    }
}

}  // namespace vkpulse
