// Recording and submitting.
#pragma once

#include <span>
#include <vector>

#include "common/resources.h"

inline constexpr VkCommandBufferUsageFlags one_time = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
inline constexpr VkCommandBufferUsageFlags simultaneous = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;

// A command buffer that is being recorded.
struct Commands {
    Commands& use(const Buffer& storage);
    Commands& push(const Push& constants);
    Commands& bind(VkPipeline kernel, const Push& constants = {});
    Commands& dispatch(VkPipeline kernel, uint32_t groups = 8, const Push& constants = {});
    // A dispatch that later ones wait for.
    Commands& step(VkPipeline kernel, uint32_t groups = 8, const Push& constants = {});
    Commands& compute_barrier();
    // Orders everything, and shows all writes to the host.
    Commands& full_barrier();
    Commands& execute(const std::vector<VkCommandBuffer>& secondaries);
    VkCommandBuffer end();
    // Ends a buffer whose output the host reads.
    VkCommandBuffer finish() { return full_barrier().end(); }

    VkCommandBuffer buffer;
    VkPipelineLayout layout;
};

VkSubmitInfo batch_of(std::span<const VkCommandBuffer> buffers);

// What one thread needs to run work: a queue, a pool, a fence and a storage buffer.
class Worker {
  public:
    static constexpr VkDeviceSize storage_size = 16384;

    explicit Worker(Device& device, uint32_t queue_index = 0);

    [[nodiscard]] VkCommandBuffer allocate(VkCommandBufferLevel level = VK_COMMAND_BUFFER_LEVEL_PRIMARY) const;
    // Each of these starts with the storage bound.
    Commands begin(VkCommandBufferUsageFlags flags = 0) { return begin(allocate(), flags); }
    Commands begin(VkCommandBuffer buffer, VkCommandBufferUsageFlags flags,
                   const VkCommandBufferInheritanceInfo* inheritance = nullptr);
    Commands begin_secondary(VkCommandBufferUsageFlags flags = 0, VkCommandBufferInheritanceInfo inheritance = {});

    void submit(const std::vector<VkCommandBuffer>& buffers, VkFence signalled = VK_NULL_HANDLE) const;
    // Starts when the timeline reaches `after` and then sets it to `then`. Zero leaves either out.
    void submit(VkCommandBuffer buffer, const Timeline& timeline, uint64_t after, uint64_t then) const;
    void wait_for_fence() const;
    // Submits and waits.
    void run(const std::vector<VkCommandBuffer>& buffers) const;

    Device& device;
    VkQueue queue;
    VkCommandPool pool;
    VkFence fence;
    Buffer storage;
};
