// Usage: misuse freed|misaligned|race|leak
// Invalid programs. All but the leak make a fault happen inside the layer; a sanitizer that misses one is not at work.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

#include "common/worker.h"

namespace {

void push(const Commands& commands, const void* values) {
    vkCmdPushConstants(commands.buffer, commands.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Push), values);
}

void push_freed_memory(Worker& worker) {
    const Commands commands = worker.begin(one_time);
    auto constants = std::make_unique<Push>();
    const void* volatile dangling = constants.get();
    constants.reset();
    push(commands, dangling);  // NOLINT(clang-analyzer-cplusplus.NewDelete)
}

void begin_with_misaligned_info(const Worker& worker) {
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    alignas(VkCommandBufferBeginInfo) std::array<std::byte, sizeof(info) + 1> bytes{};
    std::memcpy(&bytes[1], &info, sizeof(info));
    check(vkBeginCommandBuffer(worker.allocate(), reinterpret_cast<const VkCommandBufferBeginInfo*>(&bytes[1])));
}

// The flag keeps the driver from crashing, but orders nothing.
void record_on_two_threads(Worker& worker) {
    const Commands commands = worker.begin(one_time);
    const Push constants;
    std::atomic<bool> pushed = false;
    const std::jthread other([&] {
        push(commands, &constants);
        pushed.store(true, std::memory_order_relaxed);
    });
    while (!pushed.load(std::memory_order_relaxed)) {
        std::this_thread::yield();
    }
    push(commands, &constants);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string fault = argc == 2 ? argv[1] : "";
    Device device;
    Worker worker(device);
    if (fault == "freed") {
        push_freed_memory(worker);
    } else if (fault == "misaligned") {
        begin_with_misaligned_info(worker);
    } else if (fault == "race") {
        record_on_two_threads(worker);
    } else if (fault == "leak") {
        // On a thread that ends, so that no stale pointer stays on a stack.
        std::jthread([] { std::ignore = std::make_unique<Push>().release(); }).join();
    } else {
        throw std::invalid_argument("usage: misuse freed|misaligned|race|leak");
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "misuse: %s\n", error.what());
    return 1;
}
