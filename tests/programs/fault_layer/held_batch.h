// A copy of a batch, to be submitted later. Of its chain, only the timelines' values are kept.
#pragma once

#include <vulkan/vulkan_core.h>

#include <span>
#include <vector>

#include "api/chain.h"

struct HeldBatch {
    explicit HeldBatch(const VkSubmitInfo2& info)
        : waits(info.pWaitSemaphoreInfos, info.pWaitSemaphoreInfos + info.waitSemaphoreInfoCount),
          buffers(info.pCommandBufferInfos, info.pCommandBufferInfos + info.commandBufferInfoCount),
          signals(info.pSignalSemaphoreInfos, info.pSignalSemaphoreInfos + info.signalSemaphoreInfoCount),
          second_version(true) {}

    explicit HeldBatch(const VkSubmitInfo& info) {
        const auto* values = vkpulse::find_in_chain<VkTimelineSemaphoreSubmitInfo>(
            info.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
        has_values = values != nullptr;
        for (uint32_t i = 0; i < info.waitSemaphoreCount; ++i) {
            const uint64_t value =
                has_values && i < values->waitSemaphoreValueCount ? values->pWaitSemaphoreValues[i] : 0;
            waits.push_back(
                {.semaphore = info.pWaitSemaphores[i], .value = value, .stageMask = info.pWaitDstStageMask[i]});
        }
        for (VkCommandBuffer buffer : std::span(info.pCommandBuffers, info.commandBufferCount)) {
            buffers.push_back({.commandBuffer = buffer});
        }
        for (uint32_t i = 0; i < info.signalSemaphoreCount; ++i) {
            const uint64_t value =
                has_values && i < values->signalSemaphoreValueCount ? values->pSignalSemaphoreValues[i] : 0;
            signals.push_back({.semaphore = info.pSignalSemaphores[i], .value = value});
        }
    }

    // By the command that it came through.
    void submit(VkQueue queue, PFN_vkQueueSubmit first, PFN_vkQueueSubmit2 second) const {
        if (second_version) {
            const VkSubmitInfo2 info{VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                                     nullptr,
                                     0,
                                     size(waits),
                                     waits.data(),
                                     size(buffers),
                                     buffers.data(),
                                     size(signals),
                                     signals.data()};
            second(queue, 1, &info, fence);
            return;
        }
        using Info = VkSemaphoreSubmitInfo;
        const auto awaited = column<VkSemaphore>(waits, &Info::semaphore);
        const auto awaited_values = column<uint64_t>(waits, &Info::value);
        const auto stages = column<VkPipelineStageFlags>(waits, &Info::stageMask);
        const auto handles = column<VkCommandBuffer>(buffers, &VkCommandBufferSubmitInfo::commandBuffer);
        const auto signalled = column<VkSemaphore>(signals, &Info::semaphore);
        const auto signalled_values = column<uint64_t>(signals, &Info::value);
        const VkTimelineSemaphoreSubmitInfo values{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                   nullptr,
                                                   size(waits),
                                                   awaited_values.data(),
                                                   size(signals),
                                                   signalled_values.data()};
        const VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                has_values ? &values : nullptr,
                                size(waits),
                                awaited.data(),
                                stages.data(),
                                size(buffers),
                                handles.data(),
                                size(signals),
                                signalled.data()};
        first(queue, 1, &info, fence);
    }

    std::vector<VkSemaphoreSubmitInfo> waits;
    std::vector<VkCommandBufferSubmitInfo> buffers;
    std::vector<VkSemaphoreSubmitInfo> signals;
    VkFence fence{};
    bool second_version = false;
    bool has_values = false;

  private:
    static uint32_t size(const auto& rows) { return static_cast<uint32_t>(rows.size()); }

    template <class Value>
    static std::vector<Value> column(const auto& rows, auto member) {
        std::vector<Value> values;
        values.reserve(rows.size());
        for (const auto& row : rows) values.push_back(static_cast<Value>(row.*member));
        return values;
    }
};
