// Several threads, queues, devices and instances.
#include <future>

#include "scenarios/scenario.h"

namespace {

Checksum on_threads(uint32_t count, const std::function<Checksum(uint32_t)>& work) {
    std::vector<std::future<Checksum>> results;
    results.reserve(count);
    for (uint32_t index = 0; index < count; ++index) {
        results.push_back(std::async(std::launch::async, work, index));
    }
    Checksum checksum = 0;
    for (auto& result : results) {
        checksum = combine(checksum, result.get());
    }
    return checksum;
}

// Ten submits, each of the kernel "shared" and of one that only this worker has.
Checksum run_worker(Worker& worker, uint32_t index, std::mutex* queue_mutex = nullptr) {
    VkPipeline shared = create_kernel(worker.device, "shared");
    VkPipeline own = create_kernel(worker.device, "worker" + std::to_string(index));
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t round = 0; round < 10; ++round) {
        worker.begin(buffer, index % 2 == 0 ? one_time : 0).step(shared).step(own, 8, {.counter = round}).finish();
        {
            const auto lock = queue_mutex != nullptr ? std::unique_lock(*queue_mutex) : std::unique_lock<std::mutex>();
            worker.submit({buffer}, worker.fence);
        }
        worker.wait_for_fence();
    }
    return worker.storage.checksum();
}

Checksum threads() {
    Device device;
    std::mutex queue_mutex;
    return on_threads(4, [&](uint32_t index) {
        Worker worker(device);
        return run_worker(worker, index, &queue_mutex);
    });
}

Checksum queues() {
    Device device({.queues = 4});
    return on_threads(4, [&](uint32_t index) {
        Worker worker(device, index);
        return run_worker(worker, index);
    });
}

Checksum run_side_by_side(Device& first, Device& second) {
    return on_threads(2, [&](uint32_t index) {
        Worker worker(index == 0 ? first : second);
        return run_worker(worker, index);
    });
}

Checksum devices() {
    Device first;
    Device second({}, first.instance);
    return run_side_by_side(first, second);
}

Checksum instances() {
    Device first;
    Device second;
    return run_side_by_side(first, second);
}

// Between the two, the loader unloads every layer.
Checksum instances_in_turn() {
    Checksum checksum = 0;
    for (uint32_t index = 0; index < 2; ++index) {
        Device device;
        Worker worker(device);
        checksum = combine(checksum, run_worker(worker, index));
    }
    return checksum;
}

// One buffer is pending on two queues. First they run freely; then the earlier submit waits for the later one,
// so a layer that puts the two in the order of submission deadlocks.
Checksum pending_on_two_queues() {
    Device device({.timeline = true, .queues = 2});
    Worker left(device, 0);
    const Worker right(device, 1);
    const Timeline timeline(device);
    VkPipeline tally =
        create_compute_pipeline(device, "tally", create_stage(device, VK_SHADER_STAGE_COMPUTE_BIT, tally_comp));
    VkCommandBuffer buffer = left.begin(simultaneous).step(tally).finish();
    for (int round = 0; round < 5; ++round) {
        left.submit({buffer}, left.fence);
        right.submit({buffer}, right.fence);
        left.wait_for_fence();
        right.wait_for_fence();
    }
    left.submit(buffer, timeline, 1, 2);
    right.submit(buffer, timeline, 0, 1);
    timeline.wait(2);
    check(vkDeviceWaitIdle(device.handle));
    return left.storage.checksum();
}

// One thread is inside a wait while another submits the work that ends it.
Checksum wait_on_another_thread() {
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline timeline(device);
    auto waiter = std::async(std::launch::async, [&] { timeline.wait(1); });
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "awaited")).finish();
    sleep_ms(20);
    worker.submit(buffer, timeline, 0, 1);
    waiter.get();
    return worker.storage.checksum();
}

}  // namespace

Scenarios concurrency_scenarios() {
    return {{"threads", threads},
            {"queues", queues},
            {"devices", devices},
            {"instances", instances},
            {"instances-in-turn", instances_in_turn},
            {"pending-on-two-queues", pending_on_two_queues},
            {"wait-on-another-thread", wait_on_another_thread}};
}
