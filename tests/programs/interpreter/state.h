// What the lines of a script act on. tests/support/generated writes the scripts, and keeps them valid.
#pragma once

#include <barrier>
#include <deque>
#include <map>
#include <optional>

#include "scenarios/canvas.h"

// Whatever one number of a script stands for.
struct Object {
    VkPipeline kernel{};
    VkCommandPool pool{};
    VkCommandBuffer buffer{};
    VkFence fence{};
    VkSemaphore semaphore{};
};

struct Queue {
    VkQueue handle{};
    std::mutex mutex;
};

struct State {
    static constexpr uint32_t storage_count = 13;
    static constexpr uint32_t storage_bytes = 1024;
    static constexpr uint32_t most_groups = 3;

    State(Device& device, const std::string& rendering);

    // Where the device has fewer queues than a script, some of the script's are the same.
    Queue& queue(uint32_t index) { return queues[index % queues.size()]; }

    Device& device;
    std::deque<Queue> queues;
    std::vector<Buffer> storages;
    Buffer grids;  // for indirect dispatches: (1, 1, 1), (2, 1, 1)...
    std::unique_ptr<Worker> painter;
    std::unique_ptr<Canvas> canvas;
    std::vector<Object> objects;
    std::optional<std::barrier<>> meeting;
};

struct Batch {
    struct Semaphore {
        VkSemaphore handle;
        uint64_t value;  // 0 for a binary one
    };
    std::vector<Semaphore> waits;
    std::vector<VkCommandBuffer> buffers;
    std::vector<Semaphore> signals;
};

// One line, as the thread that carries it out sees it.
struct Step {
    uint32_t operator[](size_t index) const { return numbers.at(index); }
    [[nodiscard]] Object& object(size_t index) const { return state.objects.at(numbers.at(index)); }
    [[nodiscard]] const Buffer& storage(size_t index) const { return state.storages.at(numbers.at(index)); }
    [[nodiscard]] VkDevice device() const { return state.device.handle; }
    [[nodiscard]] VkCommandBuffer buffer() const { return object(0).buffer; }
    [[nodiscard]] Commands commands() const { return {buffer(), state.device.layout}; }

    State& state;
    std::vector<Batch>& batches;  // of the thread's next submit
    const std::vector<uint32_t>& numbers;
};

using Verb = void (*)(const Step&);
using Verbs = std::map<std::string, Verb>;

Verbs command_verbs();
Verbs object_verbs();
Verbs queue_verbs();
