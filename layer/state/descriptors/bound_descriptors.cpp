#include "state/descriptors/bound_descriptors.h"

#include <algorithm>

namespace vkpulse {

void BoundDescriptors::clear() {
    sets_.reset();
    buffers_.clear();
}

// Earlier dispatches keep what they had.
BoundSet& BoundDescriptors::changed(uint32_t number) {
    if (sets_.use_count() != 1)
        sets_ = std::make_shared<std::vector<BoundSet>>(sets_ ? *sets_ : std::vector<BoundSet>{});
    if (number >= sets_->size()) sets_->resize(size_t{number} + 1);
    return (*sets_)[number];
}

void BoundDescriptors::bind_sets(uint32_t first, std::span<const VkDescriptorSet> handles,
                                 std::span<const uint32_t> dynamic_offsets) {
    for (VkDescriptorSet handle : handles) {
        BoundSet& bound = changed(first++) = {.set = descriptors_.sets.get(handle)};
        if (!bound.set) continue;
        bound.layout = bound.set->layout;
        const std::span own =
            dynamic_offsets.first(std::min<size_t>(bound.layout->dynamic_count, dynamic_offsets.size()));
        bound.dynamic_offsets.assign(own.begin(), own.end());
        dynamic_offsets = dynamic_offsets.subspan(own.size());
    }
}

void BoundDescriptors::push(const PipelineLayout& layout, uint32_t number,
                            std::span<const VkWriteDescriptorSet> writes) {
    const std::shared_ptr<const SetLayout>& declared = layout.sets.at(number);
    BoundSet& bound = changed(number);
    const BoundSet earlier = std::exchange(bound, {});
    if (!declared) return;
    // What is not pushed again stays.
    const bool adds =
        earlier.set && earlier.layout->signature == declared->signature && earlier.layout->flags == declared->flags;
    auto set = std::make_shared<DescriptorSet>(adds ? *earlier.set : DescriptorSet{.layout = declared});
    for (const VkWriteDescriptorSet& write : writes) set->write(write, resources_);
    bound = {declared, std::move(set)};
}

void BoundDescriptors::bind_buffers(std::span<const VkDescriptorBufferBindingInfoEXT> buffers) {
    buffers_.resize(std::max(buffers_.size(), buffers.size()));
    std::ranges::transform(buffers, buffers_.begin(), &VkDescriptorBufferBindingInfoEXT::address);
}

void BoundDescriptors::set_offsets(const PipelineLayout& layout, uint32_t first, std::span<const uint32_t> buffers,
                                   const VkDeviceSize* offsets) {
    for (uint32_t i = 0; i < buffers.size(); ++i)
        changed(first + i) = {.layout = layout.sets.at(first + i), .address = buffers_.at(buffers[i]) + offsets[i]};
}

void BoundDescriptors::bind_embedded_samplers(const PipelineLayout& layout, uint32_t number) {
    changed(number) = {.layout = layout.sets.at(number)};
}

}  // namespace vkpulse
