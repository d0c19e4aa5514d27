// Buffers, kernels and synchronisation objects, all owned by their device.
#pragma once

#include <array>
#include <span>
#include <string>

#include "common/device.h"
#include "common/shaders.h"

inline constexpr uint32_t workgroup_size = 64;

using Checksum = uint64_t;

Checksum checksum_of(std::span<const std::byte> bytes);

inline Checksum combine(Checksum first, Checksum second) {
    return (first * 31) + second;
}

enum class Memory : uint8_t { host, cached, device };

struct Buffer {
    Buffer(Device& device, VkDeviceSize size, Memory memory = Memory::host, VkBufferUsageFlags extra_usage = 0);

    [[nodiscard]] Checksum checksum() const { return checksum_of(std::as_bytes(words)); }

    VkBuffer handle{};
    VkDescriptorSet set{};
    std::span<uint32_t> words;  // host memory only; starts as 0, 1, 2...
};

// The specialization of mix.comp. Its salt comes from the name, so that each name is a kernel of its own.
struct Specialization {
    Specialization(const std::string& name, uint32_t rounds);
    Specialization(const Specialization&) = delete;
    Specialization& operator=(const Specialization&) = delete;

    std::array<uint32_t, 2> values;
    VkSpecializationInfo info;
};

VkShaderModuleCreateInfo module_info(std::span<const uint32_t> code);
VkPipelineShaderStageCreateInfo create_stage(Device& device, VkShaderStageFlagBits stage,
                                             std::span<const uint32_t> code);
VkPipeline create_compute_pipeline(Device& device, const std::string& name,
                                   const VkPipelineShaderStageCreateInfo& stage, VkPipelineCreateFlags flags = 0);
VkPipeline create_kernel(Device& device, const std::string& name, uint32_t rounds = 4, VkPipelineCreateFlags flags = 0);

VkQueryPool create_timestamp_pool(Device& device, uint32_t count);

struct Timeline {
    explicit Timeline(Device& device);

    void signal(uint64_t value) const;
    void wait(uint64_t value) const;

    VkDevice device;
    VkSemaphore handle{};
};
