#include "features/capture/rgp_batch.h"

#include <algorithm>
#include <span>
#include <utility>

namespace vkpulse::rgp {
namespace {

std::optional<uint32_t> counter_pass_in(const void* chain) {
    const auto* query =
        find_in_chain<VkPerformanceQuerySubmitInfoKHR>(chain, VK_STRUCTURE_TYPE_PERFORMANCE_QUERY_SUBMIT_INFO_KHR);
    return query != nullptr ? std::optional(query->counterPassIndex) : std::nullopt;
}

HeldBatch::Semaphores copy_of(std::span<const VkSemaphore> handles, const uint64_t* values, uint32_t value_count) {
    HeldBatch::Semaphores copy{{handles.begin(), handles.end()}, std::vector<uint64_t>(handles.size())};
    if (values != nullptr) std::copy_n(values, std::min<size_t>(value_count, handles.size()), copy.values.begin());
    return copy;
}

HeldBatch::Semaphores copy_of(std::span<const VkSemaphoreSubmitInfo> infos) {
    HeldBatch::Semaphores copy;
    for (const VkSemaphoreSubmitInfo& info : infos) {
        copy.handles.push_back(info.semaphore);
        copy.values.push_back(info.value);
    }
    return copy;
}

uint32_t count_of(const auto& items) {
    return static_cast<uint32_t>(items.size());
}

}  // namespace

HeldBatch::HeldBatch(const VkSubmitInfo& info)
    : command_buffers(info.pCommandBuffers, info.pCommandBuffers + info.commandBufferCount),
      counter_pass(counter_pass_in(info.pNext)) {
    const auto* timeline =
        find_in_chain<VkTimelineSemaphoreSubmitInfo>(info.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    const VkTimelineSemaphoreSubmitInfo values = timeline != nullptr ? *timeline : VkTimelineSemaphoreSubmitInfo{};
    waits = copy_of({info.pWaitSemaphores, info.waitSemaphoreCount}, values.pWaitSemaphoreValues,
                    values.waitSemaphoreValueCount);
    signals = copy_of({info.pSignalSemaphores, info.signalSemaphoreCount}, values.pSignalSemaphoreValues,
                      values.signalSemaphoreValueCount);
    const auto* protection = find_in_chain<VkProtectedSubmitInfo>(info.pNext, VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO);
    is_protected = protection != nullptr && protection->protectedSubmit == VK_TRUE;
}

HeldBatch::HeldBatch(const VkSubmitInfo2& info)
    : waits(copy_of({info.pWaitSemaphoreInfos, info.waitSemaphoreInfoCount})),
      signals(copy_of({info.pSignalSemaphoreInfos, info.signalSemaphoreInfoCount})),
      is_protected((info.flags & VK_SUBMIT_PROTECTED_BIT) != 0),
      counter_pass(counter_pass_in(info.pNext)) {
    for (const auto& command_buffer : std::span(info.pCommandBufferInfos, info.commandBufferInfoCount)) {
        command_buffers.push_back(command_buffer.commandBuffer);
    }
}

VkSubmitInfo HeldBatch::info(bool with_values, Arena& arena) const {
    const std::span stages = allocate<VkPipelineStageFlags>(arena, waits.handles.size());
    std::ranges::fill(stages, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    VkSubmitInfo batch{VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       nullptr,
                       count_of(waits.handles),
                       waits.handles.data(),
                       stages.data(),
                       count_of(command_buffers),
                       command_buffers.data(),
                       count_of(signals.handles),
                       signals.handles.data()};
    const auto link = [&]<typename Structure>(const Structure& structure) {
        Structure& kept = allocate<Structure>(arena, 1).front() = structure;
        kept.pNext = std::exchange(batch.pNext, &kept);
    };
    if (with_values) {
        link(VkTimelineSemaphoreSubmitInfo{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr,
                                           count_of(waits.values), waits.values.data(), count_of(signals.values),
                                           signals.values.data()});
    }
    if (is_protected) link(VkProtectedSubmitInfo{VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO, nullptr, VK_TRUE});
    if (counter_pass) {
        link(VkPerformanceQuerySubmitInfoKHR{VK_STRUCTURE_TYPE_PERFORMANCE_QUERY_SUBMIT_INFO_KHR, nullptr,
                                             *counter_pass});
    }
    return batch;
}

}  // namespace vkpulse::rgp
