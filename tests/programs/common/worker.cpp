#include "common/worker.h"

Commands& Commands::use(const Buffer& storage) {
    vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &storage.set, 0, nullptr);
    return *this;
}

Commands& Commands::push(const Push& constants) {
    vkCmdPushConstants(buffer, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(constants), &constants);
    return *this;
}

Commands& Commands::bind(VkPipeline kernel, const Push& constants) {
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, kernel);
    return push(constants);
}

Commands& Commands::dispatch(VkPipeline kernel, uint32_t groups, const Push& constants) {
    bind(kernel, constants);
    vkCmdDispatch(buffer, groups, 1, 1);
    return *this;
}

Commands& Commands::step(VkPipeline kernel, uint32_t groups, const Push& constants) {
    return dispatch(kernel, groups, constants).compute_barrier();
}

Commands& Commands::compute_barrier() {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                  .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1,
                         &barrier, 0, nullptr, 0, nullptr);
    return *this;
}

Commands& Commands::full_barrier() {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                  .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, nullptr, 0,
                         nullptr);
    return *this;
}

Commands& Commands::execute(const std::vector<VkCommandBuffer>& secondaries) {
    vkCmdExecuteCommands(buffer, count_of(secondaries), secondaries.data());
    return *this;
}

VkCommandBuffer Commands::end() {
    check(vkEndCommandBuffer(buffer));
    return buffer;
}

VkSubmitInfo batch_of(std::span<const VkCommandBuffer> buffers) {
    return {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
            .commandBufferCount = count_of(buffers),
            .pCommandBuffers = buffers.data()};
}

Worker::Worker(Device& device, uint32_t queue_index)
    : device(device),
      queue(device.queues.at(queue_index)),
      pool(device.create(vkCreateCommandPool, vkDestroyCommandPool,
                         {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                          .queueFamilyIndex = device.family})),
      fence(device.create(vkCreateFence, vkDestroyFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO})),
      storage(device, storage_size) {}

VkCommandBuffer Worker::allocate(VkCommandBufferLevel level) const {
    const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool,
                                           .level = level,
                                           .commandBufferCount = 1};
    VkCommandBuffer buffer{};
    check(vkAllocateCommandBuffers(device.handle, &info, &buffer));
    return buffer;
}

Commands Worker::begin(VkCommandBuffer buffer, VkCommandBufferUsageFlags flags,
                       const VkCommandBufferInheritanceInfo* inheritance) {
    const VkCommandBufferBeginInfo info{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = flags, .pInheritanceInfo = inheritance};
    check(vkBeginCommandBuffer(buffer, &info));
    Commands commands{buffer, device.layout};
    return device.needs.transfer_only ? commands : commands.use(storage);
}

Commands Worker::begin_secondary(VkCommandBufferUsageFlags flags, VkCommandBufferInheritanceInfo inheritance) {
    inheritance.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO;
    return begin(allocate(VK_COMMAND_BUFFER_LEVEL_SECONDARY), flags, &inheritance);
}

void Worker::submit(const std::vector<VkCommandBuffer>& buffers, VkFence signalled) const {
    const VkSubmitInfo batch = batch_of(buffers);
    check(vkQueueSubmit(queue, 1, &batch, signalled));
}

void Worker::submit(VkCommandBuffer buffer, const Timeline& timeline, uint64_t after, uint64_t then) const {
    const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                               .waitSemaphoreValueCount = after != 0 ? 1U : 0U,
                                               .pWaitSemaphoreValues = &after,
                                               .signalSemaphoreValueCount = then != 0 ? 1U : 0U,
                                               .pSignalSemaphoreValues = &then};
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &values,
                             .waitSemaphoreCount = values.waitSemaphoreValueCount,
                             .pWaitSemaphores = &timeline.handle,
                             .pWaitDstStageMask = &stage,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &buffer,
                             .signalSemaphoreCount = values.signalSemaphoreValueCount,
                             .pSignalSemaphores = &timeline.handle};
    check(vkQueueSubmit(queue, 1, &batch, VK_NULL_HANDLE));
}

void Worker::wait_for_fence() const {
    check(vkWaitForFences(device.handle, 1, &fence, VK_TRUE, UINT64_MAX));
    check(vkResetFences(device.handle, 1, &fence));
}

void Worker::run(const std::vector<VkCommandBuffer>& buffers) const {
    submit(buffers, fence);
    wait_for_fence();
}
