// What one command buffer has bound for compute, as it is recorded.
#pragma once

#include "state/descriptors/descriptors.h"

namespace vkpulse {

class BoundDescriptors {
  public:
    BoundDescriptors(const Descriptors& descriptors, const TrackedResources& resources)
        : descriptors_(descriptors), resources_(resources) {}

    // For a dispatch that is recorded now.
    [[nodiscard]] DispatchBindings at_dispatch(Bindable bound) const { return {descriptors_.layout_of(bound), sets_}; }

    void clear();
    void bind_sets(uint32_t first, std::span<const VkDescriptorSet> handles, std::span<const uint32_t> dynamic_offsets);
    void push(const PipelineLayout& layout, uint32_t number, std::span<const VkWriteDescriptorSet> writes);
    void bind_buffers(std::span<const VkDescriptorBufferBindingInfoEXT> buffers);
    void set_offsets(const PipelineLayout& layout, uint32_t first, std::span<const uint32_t> buffers,
                     const VkDeviceSize* offsets);
    void bind_embedded_samplers(const PipelineLayout& layout, uint32_t number);

  private:
    BoundSet& changed(uint32_t number);

    const Descriptors& descriptors_;
    const TrackedResources& resources_;
    std::shared_ptr<std::vector<BoundSet>> sets_;
    std::vector<VkDeviceAddress> buffers_;
};

}  // namespace vkpulse
