// Descriptors, and the sets and layouts that hold them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "state/descriptors/tracked_resources.h"

namespace vkpulse {

struct Descriptor {
    enum class State : uint8_t {
        Unwritten,  // Or what it named is destroyed. A valid program does not read it.
        Null,       // Of the feature nullDescriptor.
        Valid,
        Opaque,  // Of a type that is not tracked, such as an acceleration structure, or of an unknown object.
    };

    State state = State::Unwritten;
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_SAMPLER;
    VkFormat texel_format = VK_FORMAT_UNDEFINED;
    VkImageLayout layout = VK_IMAGE_LAYOUT_UNDEFINED;
    BufferRange range;  // Of a buffer or a texel buffer.
    std::shared_ptr<const TrackedImageView> view;
    std::shared_ptr<const TrackedSampler> sampler;
};

struct SetLayout {
    struct Binding {
        VkDescriptorType type = VK_DESCRIPTOR_TYPE_SAMPLER;
        uint32_t count = 0;  // Bytes, for an inline uniform block.
        VkShaderStageFlags stages = 0;
        VkDescriptorBindingFlags flags = 0;
        std::vector<std::shared_ptr<const TrackedSampler>> immutable_samplers;
        uint32_t first_dynamic = 0;      // Among the set's dynamic offsets.
        VkDeviceSize buffer_offset = 0;  // In a descriptor buffer.
    };

    std::map<uint32_t, Binding> bindings;  // Without empty ones.
    VkDescriptorSetLayoutCreateFlags flags = 0;
    uint32_t dynamic_count = 0;
    uint64_t signature = 0;  // Equal where a set of one layout can be bound for the other.
};

struct PipelineLayout {
    std::vector<std::shared_ptr<const SetLayout>> sets;  // Some may be null.
    std::vector<VkPushConstantRange> push_ranges;
};

constexpr bool is_dynamic(VkDescriptorType type) {
    return type == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC || type == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC;
}

// Which array of a VkWriteDescriptorSet a type uses. The others may be garbage.
enum class DescriptorKind : uint8_t { Image, Buffer, TexelBuffer, InlineBytes, Other };
DescriptorKind kind_of(VkDescriptorType type);

// Of a sampler, an image or both. The type says which of the handles mean anything.
Descriptor describe(VkDescriptorType type, const VkDescriptorImageInfo& info, const TrackedResources& resources);

// Allocated or pushed. It holds only as much as has been written.
struct DescriptorSet {
    struct Contents {
        std::vector<Descriptor> descriptors;
        std::string inline_bytes;
    };

    void write(const VkWriteDescriptorSet& info, const TrackedResources& resources);
    void copy(const VkCopyDescriptorSet& info, const DescriptorSet& source);

    [[nodiscard]] uint32_t count(const SetLayout::Binding& binding) const;

    std::shared_ptr<const SetLayout> layout;
    uint32_t variable_count = 0;
    std::map<uint32_t, Contents> contents;  // By binding.
};

}  // namespace vkpulse
