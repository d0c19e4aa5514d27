#include "state/timelines.h"

#include <algorithm>
#include <span>
#include <utility>

#include "api/chain.h"

namespace vkpulse {
namespace {

void raise(uint64_t& value, uint64_t other) {
    value = std::max(value, other);
}

}  // namespace

void Timelines::add(VkSemaphore semaphore, const VkSemaphoreCreateInfo& info) {
    const auto* type =
        find_in_chain<VkSemaphoreTypeCreateInfo>(info.pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    if (type == nullptr || type->semaphoreType != VK_SEMAPHORE_TYPE_TIMELINE) return;
    const std::scoped_lock lock(mutex_);
    assured_[semaphore] = 0;
}

void Timelines::remove(VkSemaphore semaphore) {
    const std::scoped_lock lock(mutex_);
    assured_.erase(semaphore);
    // Its handle may come back as another semaphore.
    for (auto& [queue, steps] : held_up_) {
        for (Step& step : steps) {
            step.waits.erase(semaphore);
            step.signals.erase(semaphore);
        }
    }
}

void Timelines::submitted(VkQueue queue, const VkSubmitInfo& batch) {
    const auto* info =
        find_in_chain<VkTimelineSemaphoreSubmitInfo>(batch.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    if (info == nullptr) return;
    const std::scoped_lock lock(mutex_);
    Step step;
    // With only binary semaphores, the arrays of values need not exist.
    for (uint32_t i = 0; i < batch.waitSemaphoreCount; ++i) {
        VkSemaphore semaphore = batch.pWaitSemaphores[i];
        if (assured_.contains(semaphore)) raise(step.waits[semaphore], info->pWaitSemaphoreValues[i]);
    }
    for (uint32_t i = 0; i < batch.signalSemaphoreCount; ++i) {
        VkSemaphore semaphore = batch.pSignalSemaphores[i];
        if (assured_.contains(semaphore)) raise(step.signals[semaphore], info->pSignalSemaphoreValues[i]);
    }
    push(queue, std::move(step));
}

void Timelines::submitted(VkQueue queue, const VkSubmitInfo2& batch) {
    const std::scoped_lock lock(mutex_);
    Step step;
    for (const auto& wait : std::span(batch.pWaitSemaphoreInfos, batch.waitSemaphoreInfoCount)) {
        if (assured_.contains(wait.semaphore)) raise(step.waits[wait.semaphore], wait.value);
    }
    for (const auto& signal : std::span(batch.pSignalSemaphoreInfos, batch.signalSemaphoreInfoCount)) {
        if (assured_.contains(signal.semaphore)) raise(step.signals[signal.semaphore], signal.value);
    }
    push(queue, std::move(step));
}

void Timelines::push(VkQueue queue, Step step) {
    if (step.waits.empty() && step.signals.empty()) return;
    held_up_[queue].push_back(std::move(step));
    advance();
}

// Plays the queues forward as far as they can get by themselves.
void Timelines::advance() {
    const auto is_met = [this](const auto& wait) { return assured_.at(wait.first) >= wait.second; };
    for (bool moved = true; std::exchange(moved, false);) {
        for (auto& [queue, steps] : held_up_) {
            for (; !steps.empty() && std::ranges::all_of(steps.front().waits, is_met); steps.pop_front()) {
                for (const auto& [semaphore, value] : steps.front().signals) raise(assured_.at(semaphore), value);
                moved = true;
            }
        }
    }
    std::erase_if(held_up_, [](const auto& entry) { return entry.second.empty(); });
}

bool Timelines::may_block(const DeviceTable& next, VkDevice device) {
    const std::scoped_lock lock(mutex_);
    if (held_up_.empty()) return false;
    // The host, or another process, may have signalled.
    for (auto& [semaphore, assured] : assured_) {
        uint64_t value = 0;
        if (next.GetSemaphoreCounterValue(device, semaphore, &value) == VK_SUCCESS) raise(assured, value);
    }
    advance();
    return !held_up_.empty();
}

}  // namespace vkpulse
