#include "common/resources.h"

#include <numeric>

namespace {

VkDescriptorSet create_set(Device& device, VkBuffer buffer) {
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    const VkDescriptorSetAllocateInfo info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = device.create(vkCreateDescriptorPool, vkDestroyDescriptorPool,
                                        {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                         .maxSets = 1,
                                         .poolSizeCount = 1,
                                         .pPoolSizes = &size}),
        .descriptorSetCount = 1,
        .pSetLayouts = &device.set_layout};
    VkDescriptorSet set{};
    check(vkAllocateDescriptorSets(device.handle, &info, &set));
    const VkDescriptorBufferInfo range{buffer, 0, VK_WHOLE_SIZE};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = set,
                                     .descriptorCount = 1,
                                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                     .pBufferInfo = &range};
    vkUpdateDescriptorSets(device.handle, 1, &write, 0, nullptr);
    return set;
}

constexpr std::array<VkSpecializationMapEntry, 2> salt_and_rounds{{{0, 0, 4}, {1, 4, 4}}};

}  // namespace

Checksum checksum_of(std::span<const std::byte> bytes) {
    Checksum hash = 0xcbf29ce484222325;  // FNV-1a
    for (const std::byte byte : bytes) {
        hash = (hash ^ std::to_integer<Checksum>(byte)) * 0x100000001b3;
    }
    return hash;
}

Buffer::Buffer(Device& device, VkDeviceSize size, Memory memory, VkBufferUsageFlags extra_usage)
    : handle(device.create(vkCreateBuffer, vkDestroyBuffer,
                           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = size,
                            .usage = extra_usage | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                     VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT})) {
    VkMemoryRequirements requirements{};
    vkGetBufferMemoryRequirements(device.handle, handle, &requirements);
    constexpr VkMemoryPropertyFlags host = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const VkMemoryPropertyFlags cached = memory == Memory::cached ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0;
    VkDeviceMemory allocation = device.allocate(requirements, memory == Memory::device ? local : host | cached);
    check(vkBindBufferMemory(device.handle, handle, allocation, 0));
    set = create_set(device, handle);
    if (memory != Memory::device) {
        void* mapped = nullptr;
        check(vkMapMemory(device.handle, allocation, 0, size, 0, &mapped));
        words = {static_cast<uint32_t*>(mapped), static_cast<size_t>(size / sizeof(uint32_t))};
        std::iota(words.begin(), words.end(), 0);
    }
}

Specialization::Specialization(const std::string& name, uint32_t rounds)
    : values{static_cast<uint32_t>(checksum_of(std::as_bytes(std::span(name)))), rounds},
      info{count_of(salt_and_rounds), salt_and_rounds.data(), sizeof(values), values.data()} {}

VkShaderModuleCreateInfo module_info(std::span<const uint32_t> code) {
    return {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
}

VkPipelineShaderStageCreateInfo create_stage(Device& device, VkShaderStageFlagBits stage,
                                             std::span<const uint32_t> code) {
    return {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
            .stage = stage,
            .module = device.create(vkCreateShaderModule, vkDestroyShaderModule, module_info(code)),
            .pName = "main"};
}

VkPipeline create_compute_pipeline(Device& device, const std::string& name,
                                   const VkPipelineShaderStageCreateInfo& stage, VkPipelineCreateFlags flags) {
    const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                           .flags = flags,
                                           .stage = stage,
                                           .layout = device.layout};
    VkPipeline pipeline{};
    check(vkCreateComputePipelines(device.handle, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
    return device.named(VK_OBJECT_TYPE_PIPELINE, device.own(pipeline, vkDestroyPipeline), name);
}

VkPipeline create_kernel(Device& device, const std::string& name, uint32_t rounds, VkPipelineCreateFlags flags) {
    const Specialization specialization(name, rounds);
    auto stage = create_stage(device, VK_SHADER_STAGE_COMPUTE_BIT, mix_comp);
    stage.pSpecializationInfo = &specialization.info;
    return create_compute_pipeline(device, name, stage, flags);
}

VkQueryPool create_timestamp_pool(Device& device, uint32_t count) {
    return device.create(
        vkCreateQueryPool, vkDestroyQueryPool,
        {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count});
}

Timeline::Timeline(Device& device) : device(device.handle) {
    const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                         .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    handle = device.create(vkCreateSemaphore, vkDestroySemaphore,
                           {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type});
}

void Timeline::signal(uint64_t value) const {
    const VkSemaphoreSignalInfo info{
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, .semaphore = handle, .value = value};
    check(vkSignalSemaphore(device, &info));
}

void Timeline::wait(uint64_t value) const {
    const VkSemaphoreWaitInfo info{
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, .pSemaphores = &handle, .pValues = &value};
    check(vkWaitSemaphores(device, &info, UINT64_MAX));
}
