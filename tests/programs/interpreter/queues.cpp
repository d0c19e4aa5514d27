// Submits, and every way to wait for them.
#include <chrono>
#include <thread>

#include "interpreter/state.h"

namespace {

void submit1(VkQueue queue, const std::vector<Batch>& batches, VkFence fence, bool has_timelines) {
    struct Arrays {
        std::vector<VkSemaphore> waits, signals;
        std::vector<uint64_t> wait_values, signal_values;
        std::vector<VkPipelineStageFlags> stages;
        VkTimelineSemaphoreSubmitInfo values;
    };
    std::deque<Arrays> kept;
    std::vector<VkSubmitInfo> infos;
    for (const Batch& batch : batches) {
        Arrays& own = kept.emplace_back();
        for (const auto [handle, value] : batch.waits) {
            own.waits.push_back(handle);
            own.wait_values.push_back(value);
            own.stages.push_back(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
        }
        for (const auto [handle, value] : batch.signals) {
            own.signals.push_back(handle);
            own.signal_values.push_back(value);
        }
        own.values = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                      .waitSemaphoreValueCount = count_of(own.waits),
                      .pWaitSemaphoreValues = own.wait_values.data(),
                      .signalSemaphoreValueCount = count_of(own.signals),
                      .pSignalSemaphoreValues = own.signal_values.data()};
        infos.push_back({VK_STRUCTURE_TYPE_SUBMIT_INFO, has_timelines ? &own.values : nullptr, count_of(own.waits),
                         own.waits.data(), own.stages.data(), count_of(batch.buffers), batch.buffers.data(),
                         count_of(own.signals), own.signals.data()});
    }
    check(vkQueueSubmit(queue, count_of(infos), infos.data(), fence));
}

void submit2(VkQueue queue, const std::vector<Batch>& batches, VkFence fence) {
    std::deque<std::vector<VkSemaphoreSubmitInfo>> semaphores;
    std::deque<std::vector<VkCommandBufferSubmitInfo>> buffers;
    const auto kept = [&](const std::vector<Batch::Semaphore>& given) {
        auto& own = semaphores.emplace_back();
        for (const auto [handle, value] : given) {
            own.push_back({VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO, nullptr, handle, value,
                           VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT});
        }
        return own.data();
    };
    std::vector<VkSubmitInfo2> infos;
    for (const Batch& batch : batches) {
        auto& own = buffers.emplace_back();
        for (VkCommandBuffer buffer : batch.buffers) {
            own.push_back({VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, nullptr, buffer});
        }
        infos.push_back({VK_STRUCTURE_TYPE_SUBMIT_INFO_2, nullptr, 0, count_of(batch.waits), kept(batch.waits),
                         count_of(own), own.data(), count_of(batch.signals), kept(batch.signals)});
    }
    check(vkQueueSubmit2(queue, count_of(infos), infos.data(), fence));
}

// The queue, the fence (object 0 is none), and the version of the call.
void submit(const Step& step) {
    Queue& queue = step.state.queue(step[0]);
    const std::scoped_lock lock(queue.mutex);
    if (step[2] == 2) {
        submit2(queue.handle, step.batches, step.object(1).fence);
    } else {
        submit1(queue.handle, step.batches, step.object(1).fence, step.state.device.needs.timeline);
    }
    step.batches.clear();
}

void poll(const auto& has_ended) {
    while (!has_ended()) {
        std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
}

void wait_for_any_fence(const Step& step) {
    std::vector<VkFence> fences(step.numbers.size());
    for (size_t index = 0; index < fences.size(); ++index) {
        fences[index] = step.object(index).fence;
    }
    check(vkWaitForFences(step.device(), count_of(fences), fences.data(), fences.size() == 1, UINT64_MAX));
}

void poll_fence(const Step& step) {
    poll([&] { return vkGetFenceStatus(step.device(), step.object(0).fence) != VK_NOT_READY; });
}

void wait_for_any_value(const Step& step) {
    std::vector<VkSemaphore> semaphores;
    std::vector<uint64_t> values;
    for (size_t index = 0; index < step.numbers.size(); index += 2) {
        semaphores.push_back(step.object(index).semaphore);
        values.push_back(step[index + 1]);
    }
    const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .flags = values.size() > 1 ? VkFlags{VK_SEMAPHORE_WAIT_ANY_BIT} : 0U,
                                   .semaphoreCount = count_of(values),
                                   .pSemaphores = semaphores.data(),
                                   .pValues = values.data()};
    check(vkWaitSemaphores(step.device(), &info, UINT64_MAX));
}

void poll_value(const Step& step) {
    poll([&] {
        uint64_t value = 0;
        check(vkGetSemaphoreCounterValue(step.device(), step.object(0).semaphore, &value));
        return value >= step[1];
    });
}

void set_value(const Step& step) {
    const VkSemaphoreSignalInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, step.object(0).semaphore,
                                     step[1]};
    check(vkSignalSemaphore(step.device(), &info));
}

void wait_for_queue(const Step& step) {
    Queue& queue = step.state.queue(step[0]);
    const std::scoped_lock lock(queue.mutex);
    check(vkQueueWaitIdle(queue.handle));
}

void wait_for_device(const Step& step) {
    std::deque<std::scoped_lock<std::mutex>> locks;
    for (Queue& queue : step.state.queues) {
        locks.emplace_back(queue.mutex);
    }
    check(vkDeviceWaitIdle(step.device()));
}

}  // namespace

Verbs queue_verbs() {
    return {
        {"batch", [](const Step& s) { s.batches.emplace_back(); }},
        {"after", [](const Step& s) { s.batches.back().waits.push_back({s.object(0).semaphore, s[1]}); }},
        {"run", [](const Step& s) { s.batches.back().buffers.push_back(s.buffer()); }},
        {"signal", [](const Step& s) { s.batches.back().signals.push_back({s.object(0).semaphore, s[1]}); }},
        {"submit", submit},
        {"wait-for-any-fence", wait_for_any_fence},
        {"poll-fence", poll_fence},
        {"wait-for-any-value", wait_for_any_value},
        {"poll-value", poll_value},
        {"set-value", set_value},
        {"wait-for-queue", wait_for_queue},
        {"wait-for-device", wait_for_device},
    };
}
