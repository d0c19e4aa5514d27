// Programs for tests/faults: they outlive a lost device, stand still for a while, or never get started.
#include <atomic>
#include <csignal>
#include <cstdio>

#include "scenarios/scenario.h"

namespace {

VkResult wait_by(const std::string& how, const Worker& worker, const Timeline& timeline) {
    VkDevice device = worker.device.handle;
    if (how == "fence-wait") return vkWaitForFences(device, 1, &worker.fence, VK_TRUE, UINT64_MAX);
    if (how == "queue-idle") return vkQueueWaitIdle(worker.queue);
    if (how == "device-idle") return vkDeviceWaitIdle(device);
    constexpr uint64_t done = 1;
    const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline.handle, &done};
    if (how == "timeline-wait") return vkWaitSemaphores(device, &info, UINT64_MAX);
    VkResult result = VK_NOT_READY;
    while (result == VK_NOT_READY) result = vkGetFenceStatus(device, worker.fence);
    return result;
}

// Its second submit is the one to lose. It prints every result, tries again, and goes on with a new device.
Checksum survivor(const Arguments& arguments) {
    const std::string how =
        arguments.choice(0, {"fence-wait", "fence-poll", "timeline-wait", "queue-idle", "device-idle"});
    const auto print = [](const char* call, VkResult result) { std::printf("result %s %d\n", call, result); };
    const Instance instance = create_instance();
    {
        Device device({.timeline = true}, instance);
        Worker worker(device);
        const Timeline timeline(device);
        worker.run({worker.begin().step(create_kernel(device, "prepare")).finish()});

        Commands blur = worker.begin();
        const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = "bloom"};
        vkCmdBeginDebugUtilsLabelEXT(blur.buffer, &label);
        VkPipeline blur_y = create_kernel(device, "blur_y");
        blur.step(create_kernel(device, "blur_x")).step(blur_y).step(blur_y);
        vkCmdEndDebugUtilsLabelEXT(blur.buffer);
        worker.submit(blur.finish(), timeline, 0, 1);

        const auto submit = [&](const char* name, VkFence fence) {
            const std::array buffers{worker.begin().step(create_kernel(device, name)).finish()};
            const VkSubmitInfo batch = batch_of(buffers);
            print(name, vkQueueSubmit(worker.queue, 1, &batch, fence));
        };
        submit("tone", worker.fence);
        print("wait", wait_by(how, worker, timeline));
        for (int attempt = 0; attempt < 3; ++attempt) submit("again", VK_NULL_HANDLE);
        print("idle", vkDeviceWaitIdle(device.handle));
    }
    Device device({}, instance);
    Worker worker(device);
    worker.run({worker.begin().step(create_kernel(device, "recovered")).finish()});
    return worker.storage.checksum();
}

// It learns of each end by looking at memory, so a layer has to use a fence of its own.
Checksum polls_memory() {
    Device device;
    Worker worker(device);
    const std::atomic_ref mark(worker.storage.words[0]);
    for (uint32_t round = 1; round <= 80; ++round) {
        Commands commands = worker.begin(one_time);
        vkCmdFillBuffer(commands.buffer, worker.storage.handle, 0, sizeof round, round);
        worker.submit({commands.finish()});
        while (mark != round) std::this_thread::yield();
    }
    check(vkQueueWaitIdle(worker.queue));
    return worker.storage.checksum();
}

// One submit, a stop until SIGCONT, then that many more. It prints on both streams, whatever has become of them.
Checksum stopping(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "steady"), 1).finish();
    worker.run({buffer});
    std::raise(SIGSTOP);
    for (FILE* stream : {stdout, stderr}) {
        std::fputs("going on\n", stream);
        std::fflush(stream);
    }
    for (uint32_t left = arguments.number(0, 1); left > 0; --left) worker.run({buffer});
    return worker.storage.checksum();
}

Checksum no_device() {
    create_instance();
    throw std::runtime_error("no device is good enough");
}

}  // namespace

Scenarios failure_scenarios() {
    return {{"survivor", "fence-wait|fence-poll|timeline-wait|queue-idle|device-idle", survivor},
            {"polls-memory", polls_memory},
            {"stopping", "[SUBMITS]", stopping},
            {"no-device", no_device}};
}
