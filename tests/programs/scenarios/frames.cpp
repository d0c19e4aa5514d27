// Frames without a swapchain, with a planted bottleneck. Two are in flight, as in most programs.
#include <pthread.h>

#include <barrier>
#include <ctime>
#include <optional>

#include "scenarios/scenario.h"

namespace {

using namespace std::chrono_literals;

constexpr auto planted_time = 20ms;
constexpr VkDeviceSize large_upload = 4'000'000;
constexpr uint32_t small_upload = 256;
constexpr uint32_t groups = Worker::storage_size / 4 / workgroup_size;

// By the thread's own clock, so that a busy machine does not shorten the work.
void work_on_cpu(std::chrono::nanoseconds time) {
    const auto used = [] {
        timespec now{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
    };
    for (const auto until = used() + time; used() < until;) {
    }
}

// A thread named "layout", which does the planted work while its caller waits.
class Helper {
  public:
    explicit Helper(uint32_t times)
        : thread_([this, times] {
              pthread_setname_np(pthread_self(), "layout");
              for (uint32_t i = 0; i < times; ++i) {
                  turn_.arrive_and_wait();
                  work_on_cpu(planted_time);
                  turn_.arrive_and_wait();
              }
          }) {}

    void work() {
        turn_.arrive_and_wait();
        turn_.arrive_and_wait();
    }

  private:
    std::barrier<> turn_{2};
    std::jthread thread_;
};

// How many dispatches keep this GPU busy for the planted time, or longer.
uint32_t steps_for_planted_time(Worker& worker, VkPipeline kernel) {
    for (uint32_t steps = 1;; steps *= 2) {
        Commands commands = worker.begin();
        for (uint32_t i = 0; i < steps; ++i) commands.step(kernel, groups);
        VkCommandBuffer buffer = commands.finish();
        auto fastest = std::chrono::steady_clock::duration::max();
        for (int attempt = 0; attempt < 3; ++attempt) {
            const auto began = std::chrono::steady_clock::now();
            worker.run({buffer});
            fastest = std::min(fastest, std::chrono::steady_clock::now() - began);
        }
        if (fastest >= planted_time) return steps;
    }
}

// In "hitch", the middle frame makes a pipeline, uploads 4 MB, and works ten times as long.
Checksum frames(const Arguments& arguments) {
    const std::string limit = arguments.choice(0, {"cpu", "thread", "gpu", "polled-gpu", "idle", "timer", "hitch"});
    const std::string mark = arguments.choice(1, {"begin", "insert", "queue", "usual", "boundary"});
    const uint32_t count = arguments.number(2, 20);
    Device device({.frame_boundary = mark == "boundary"});
    Worker worker(device);
    const bool on_gpu = limit.ends_with("gpu");
    VkPipeline kernel = create_kernel(device, "shade", on_gpu ? 1000 : 1);
    const uint32_t steps = on_gpu ? steps_for_planted_time(worker, kernel) : 1;
    const Buffer picture(device, large_upload, Memory::device);
    VkBuffer staging = device.create(vkCreateBuffer, vkDestroyBuffer,
                                     {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                      .size = large_upload,
                                      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT});
    VkMemoryRequirements requirements{};
    vkGetBufferMemoryRequirements(device.handle, staging, &requirements);
    check(vkBindBufferMemory(device.handle, staging, device.allocate(requirements, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT),
                             0));

    const std::array buffers{worker.allocate(), worker.allocate()};
    std::array<VkFence, 2> fences{};
    for (VkFence& fence : fences) {
        fence = device.create(vkCreateFence, vkDestroyFence,
                              {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO, .flags = VK_FENCE_CREATE_SIGNALED_BIT});
    }
    std::optional<Helper> helper;
    if (limit == "thread") helper.emplace(count);
    for (uint32_t frame = 0; frame < count; ++frame) {
        const std::string text =
            mark == "usual" ? "vr-marker,frame_end,type,application" : "frame " + std::to_string(frame);
        const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = text.c_str()};
        if (mark == "queue") vkQueueBeginDebugUtilsLabelEXT(worker.queue, &label);
        VkFence fence = fences.at(frame % 2);
        while (limit == "polled-gpu" && vkGetFenceStatus(device.handle, fence) == VK_NOT_READY) {
        }
        check(vkWaitForFences(device.handle, 1, &fence, VK_TRUE, UINT64_MAX));
        check(vkResetFences(device.handle, 1, &fence));

        const bool hitch = limit == "hitch" && frame + 1 == count / 2;
        if (hitch) create_kernel(device, "late");
        if (limit == "cpu" || limit == "hitch") work_on_cpu(hitch ? 10 * planted_time : planted_time);
        if (limit == "idle") sleep_ms(300);
        if (limit == "timer") sleep_ms(40);
        if (helper) helper->work();

        Commands commands = worker.begin(buffers.at(frame % 2), one_time).full_barrier();
        if (mark == "begin") vkCmdBeginDebugUtilsLabelEXT(commands.buffer, &label);
        const VkBufferCopy upload{0, 0, hitch ? large_upload : small_upload};
        vkCmdCopyBuffer(commands.buffer, staging, picture.handle, 1, &upload);
        for (uint32_t i = 0; i < steps; ++i) commands.step(kernel, on_gpu ? groups : 1);
        if (mark == "begin") vkCmdEndDebugUtilsLabelEXT(commands.buffer);
        if (mark == "insert" || mark == "usual") vkCmdInsertDebugUtilsLabelEXT(commands.buffer, &label);
        const std::array recorded{commands.finish()};
        const VkFrameBoundaryEXT boundary{.sType = VK_STRUCTURE_TYPE_FRAME_BOUNDARY_EXT,
                                          .flags = VK_FRAME_BOUNDARY_FRAME_END_BIT_EXT,
                                          .frameID = frame};
        VkSubmitInfo batch = batch_of(recorded);
        if (mark == "boundary") batch.pNext = &boundary;
        check(vkQueueSubmit(worker.queue, 1, &batch, fence));
        if (mark == "queue") vkQueueEndDebugUtilsLabelEXT(worker.queue);
    }
    check(vkQueueWaitIdle(worker.queue));
    return worker.storage.checksum();
}

// Beside its storage, it holds 8 MiB throughout, and twice 16 MiB more for a moment, one after the other.
Checksum memory() {
    constexpr VkDeviceSize mebibyte = 1 << 20;
    Device device;
    Worker worker(device);
    const VkMemoryAllocateInfo kept{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 8 * mebibyte, 0};
    device.create(vkAllocateMemory, vkFreeMemory, kept);
    for (int i = 0; i < 2; ++i) {
        const VkMemoryAllocateInfo passing{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 16 * mebibyte, 0};
        VkDeviceMemory allocation = VK_NULL_HANDLE;
        check(vkAllocateMemory(device.handle, &passing, nullptr, &allocation));
        vkFreeMemory(device.handle, allocation, nullptr);
    }
    worker.run({worker.begin(one_time).step(create_kernel(device, "work")).finish()});
    return worker.storage.checksum();
}

}  // namespace

Scenarios frame_scenarios() {
    return {{"frames", "cpu|thread|gpu|polled-gpu|idle|timer|hitch begin|insert|queue|usual|boundary [COUNT]", frames},
            {"memory", memory}};
}
