#include "state/descriptors/descriptor_set.h"

#include "api/chain.h"

namespace vkpulse {
namespace {

using State = Descriptor::State;

// Steps through a set's elements. An update that passes the end of a binding runs on into the next.
class Cursor {
  public:
    Cursor(const DescriptorSet& set, uint32_t first_binding, uint32_t first_element)
        : element(first_element), set_(set), at_(set.layout->bindings.lower_bound(first_binding)) {}

    // False past the end of the set.
    bool settle() {
        for (; at_ != set_.layout->bindings.end(); ++at_) {
            if (element < set_.count(at_->second)) return true;
            element -= set_.count(at_->second);
        }
        return false;
    }

    [[nodiscard]] uint32_t binding() const { return at_->first; }
    [[nodiscard]] VkDescriptorType type() const { return at_->second.type; }

    uint32_t element;

  private:
    const DescriptorSet& set_;
    std::map<uint32_t, SetLayout::Binding>::const_iterator at_;
};

template <typename Items>
auto& grown_to(Items& items, uint32_t index) {
    if (index >= items.size()) items.resize(size_t{index} + 1);
    return items[index];
}

State state_of(auto handle, bool known) {
    if (handle == VK_NULL_HANDLE) return State::Null;
    return known ? State::Valid : State::Opaque;
}

Descriptor written(const VkWriteDescriptorSet& info, uint32_t index, const TrackedResources& resources) {
    Descriptor descriptor{.state = State::Opaque, .type = info.descriptorType};
    switch (kind_of(info.descriptorType)) {
        case DescriptorKind::Image:
            return describe(info.descriptorType, info.pImageInfo[index], resources);
        case DescriptorKind::Buffer: {
            const auto& [buffer, offset, size] = info.pBufferInfo[index];
            descriptor.range = BufferRange::of(resources.buffers.get(buffer), offset, size);
            descriptor.state = state_of(buffer, descriptor.range.buffer != nullptr);
            break;
        }
        case DescriptorKind::TexelBuffer:
            if (const std::shared_ptr view = resources.buffer_views.get(info.pTexelBufferView[index])) {
                descriptor.range = view->range;
                descriptor.texel_format = view->format;
            }
            descriptor.state = state_of(info.pTexelBufferView[index], descriptor.range.buffer != nullptr);
            break;
        default:
            break;
    }
    return descriptor;
}

}  // namespace

DescriptorKind kind_of(VkDescriptorType type) {
    switch (type) {
        case VK_DESCRIPTOR_TYPE_SAMPLER:
        case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER:
        case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE:
        case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE:
        case VK_DESCRIPTOR_TYPE_INPUT_ATTACHMENT:
        case VK_DESCRIPTOR_TYPE_SAMPLE_WEIGHT_IMAGE_QCOM:
        case VK_DESCRIPTOR_TYPE_BLOCK_MATCH_IMAGE_QCOM:
            return DescriptorKind::Image;
        case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER:
        case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
        case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC:
        case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC:
            return DescriptorKind::Buffer;
        case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER:
        case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER:
            return DescriptorKind::TexelBuffer;
        case VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK:
            return DescriptorKind::InlineBytes;
        default:
            return DescriptorKind::Other;
    }
}

Descriptor describe(VkDescriptorType type, const VkDescriptorImageInfo& info, const TrackedResources& resources) {
    Descriptor descriptor{.state = State::Valid, .type = type};
    if (type == VK_DESCRIPTOR_TYPE_SAMPLER || type == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER)
        descriptor.sampler = resources.samplers.get(info.sampler);
    if (type == VK_DESCRIPTOR_TYPE_SAMPLER) return descriptor;
    descriptor.view = resources.image_views.get(info.imageView);
    descriptor.layout = info.imageLayout;
    descriptor.state = state_of(info.imageView, descriptor.view != nullptr);
    return descriptor;
}

uint32_t DescriptorSet::count(const SetLayout::Binding& binding) const {
    return (binding.flags & VK_DESCRIPTOR_BINDING_VARIABLE_DESCRIPTOR_COUNT_BIT) != 0 ? variable_count : binding.count;
}

void DescriptorSet::write(const VkWriteDescriptorSet& info, const TrackedResources& resources) {
    const auto* block = find_in_chain<VkWriteDescriptorSetInlineUniformBlock>(
        info.pNext, VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_INLINE_UNIFORM_BLOCK);
    Cursor to(*this, info.dstBinding, info.dstArrayElement);
    for (uint32_t i = 0; i < info.descriptorCount && to.settle(); ++i, ++to.element) {
        Contents& ours = contents[to.binding()];
        if (info.descriptorType != VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK) {
            grown_to(ours.descriptors, to.element) = written(info, i, resources);
        } else if (block != nullptr) {
            grown_to(ours.inline_bytes, to.element) = static_cast<const char*>(block->pData)[i];
        }
    }
}

void DescriptorSet::copy(const VkCopyDescriptorSet& info, const DescriptorSet& source) {
    Cursor from(source, info.srcBinding, info.srcArrayElement);
    Cursor to(*this, info.dstBinding, info.dstArrayElement);
    for (uint32_t i = 0; i < info.descriptorCount && from.settle() && to.settle(); ++i, ++from.element, ++to.element) {
        Contents& ours = contents[to.binding()];
        const auto theirs = source.contents.find(from.binding());
        // By value, since a copy within one binding may move the source.
        const auto original = [&]<typename Items>(Items Contents::* items) {
            const bool present = theirs != source.contents.end() && from.element < (theirs->second.*items).size();
            return present ? (theirs->second.*items)[from.element] : typename Items::value_type{};
        };
        if (to.type() == VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK) {
            grown_to(ours.inline_bytes, to.element) = original(&Contents::inline_bytes);
            continue;
        }
        Descriptor copied = original(&Contents::descriptors);
        const auto& immutable = source.layout->bindings.at(from.binding()).immutable_samplers;
        if (!immutable.empty()) copied.sampler = immutable[from.element];
        grown_to(ours.descriptors, to.element) = std::move(copied);
    }
}

}  // namespace vkpulse
