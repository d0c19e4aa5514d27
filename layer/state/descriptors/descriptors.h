// Follows a device's descriptors, however the program writes them, and tells what a dispatch has bound.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "api/chain.h"
#include "state/bindable.h"
#include "state/descriptors/descriptor_set.h"

namespace vkpulse {

// What a command buffer has bound at one set number.
struct BoundSet {
    std::shared_ptr<const SetLayout> layout;
    std::shared_ptr<const DescriptorSet> set;  // Allocated or pushed; null for a descriptor buffer.
    std::vector<uint32_t> dynamic_offsets;
    VkDeviceAddress address = 0;  // In a descriptor buffer.
};

// All that one recorded dispatch has bound. It is cheap to copy, and later commands do not change it.
struct DispatchBindings {
    std::shared_ptr<const PipelineLayout> layout;  // Null with descriptor heaps.
    std::shared_ptr<const std::vector<BoundSet>> sets;
};

struct ResolvedBinding {
    uint32_t set = 0;
    uint32_t binding = 0;
    const SetLayout::Binding* layout = nullptr;  // It lasts as long as the DispatchBindings.
    uint32_t count = 0;                          // The layout's, or the set's variable count.
    bool known = false;                          // False if no set is bound, or a descriptor buffer is unreadable.
    std::vector<Descriptor> elements;            // With dynamic offsets added. Those past the end are unwritten.
    std::string inline_bytes;
};

struct UpdateTemplate {
    std::vector<VkDescriptorUpdateTemplateEntry> entries;
    VkPipelineBindPoint bind_point = VK_PIPELINE_BIND_POINT_COMPUTE;

    // The same update as ordinary writes. Inline bytes still point into `data`.
    std::span<VkWriteDescriptorSet> writes(const void* data, Arena& arena) const;
};

class Descriptors {
  public:
    // Fills `bytes` with the range's contents. False if it cannot.
    using Reader = std::function<bool(const BufferRange& range, std::byte* bytes)>;
    using Filter = std::function<bool(uint32_t set, uint32_t binding)>;

    Descriptors(VkDevice device, const DeviceTable& next, const TrackedResources& resources)
        : device_(device), next_(next), resources_(resources) {}

    // The compute stage's bindings, in order, as they are now. Call it at the submit: until then, the program may
    // still update some. Without a `read`, descriptor buffers are read through the program's mapping.
    [[nodiscard]] std::vector<ResolvedBinding> resolve(const DispatchBindings& bound, const Filter& wanted = {},
                                                       const Reader& read = {}) const;
    [[nodiscard]] std::shared_ptr<const PipelineLayout> layout_of(Bindable bound) const;
    [[nodiscard]] std::shared_ptr<const PipelineLayout> make_layout(std::span<const VkDescriptorSetLayout> layouts,
                                                                    std::span<const VkPushConstantRange> ranges) const;

    void add(VkDescriptorSetLayout handle, const VkDescriptorSetLayoutCreateInfo& info);
    void add(VkPipelineLayout handle, const VkPipelineLayoutCreateInfo& info);
    void add(VkPipeline handle, const VkComputePipelineCreateInfo& info);
    void add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info);
    void add(VkDescriptorUpdateTemplate handle, const VkDescriptorUpdateTemplateCreateInfo& info);
    // For a pool, also when it is reset.
    void remove(VkObjectType type, uint64_t handle);

    void allocate(const VkDescriptorSetAllocateInfo& info, const VkDescriptorSet* handles);
    void free(VkDescriptorPool pool, std::span<const VkDescriptorSet> handles);
    void update(std::span<const VkWriteDescriptorSet> writes, std::span<const VkCopyDescriptorSet> copies);
    void update(VkDescriptorSet set, VkDescriptorUpdateTemplate with, const void* data);
    // The driver's bytes for a descriptor buffer.
    void note_encoding(const VkDescriptorGetInfoEXT& info, std::string_view bytes);

    SharedMap<const PipelineLayout> pipeline_layouts;
    SharedMap<const UpdateTemplate> templates;
    SharedMap<DescriptorSet> sets;

  private:
    struct Encodings {
        size_t size = 0;
        size_t after_pruning = 0;
        std::unordered_map<std::string, Descriptor> by_bytes;
    };

    void read_set(const BoundSet& bound, ResolvedBinding& binding) const;
    bool read_buffer(VkDeviceAddress address, const Reader& read, ResolvedBinding& binding) const;

    VkDevice device_;
    const DeviceTable& next_;
    const TrackedResources& resources_;
    SharedMap<const SetLayout> set_layouts_;
    SharedMap<const PipelineLayout> of_pipelines_;
    SharedMap<const PipelineLayout> of_shaders_;

    mutable Mutex mutex_;  // Also for the contents of allocated sets.
    std::unordered_map<uint64_t, std::unordered_set<uint64_t>> sets_of_pools_;
    std::map<VkDescriptorType, Encodings> encodings_;
};

}  // namespace vkpulse
