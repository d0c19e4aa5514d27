#include "state/descriptors/descriptors.h"

#include <algorithm>
#include <cstring>

#include "common/hash.h"

namespace vkpulse {
namespace {

using State = Descriptor::State;

// A sampler is left out: the layout keeps an immutable one, and nothing of the layer's uses its handle.
bool is_stale(const Descriptor& descriptor) {
    return (descriptor.range.buffer && !descriptor.range.buffer->alive()) ||
           (descriptor.view && (descriptor.view->destroyed || !descriptor.view->image->alive()));
}

void settle_elements(ResolvedBinding& binding) {
    const auto& immutable = binding.layout->immutable_samplers;
    if (binding.layout->type == VK_DESCRIPTOR_TYPE_SAMPLER && !immutable.empty())
        binding.elements.assign(binding.count, {.state = State::Valid, .type = VK_DESCRIPTOR_TYPE_SAMPLER});
    for (size_t i = 0; i < binding.elements.size(); ++i) {
        if (i < immutable.size()) binding.elements[i].sampler = immutable[i];
        if (is_stale(binding.elements[i])) binding.elements[i] = {};
    }
}

template <typename Item>
const Item* gather(const VkDescriptorUpdateTemplateEntry& entry, const char* first, Arena& arena) {
    const std::span items = allocate<Item>(arena, entry.descriptorCount);
    for (size_t i = 0; i < items.size(); ++i)
        std::memcpy(static_cast<void*>(&items[i]), first + (i * entry.stride), sizeof(Item));
    return items.data();
}

template <typename Structure>
Structure* place(const Structure& structure, Arena& arena) {
    return &(allocate<Structure>(arena, 1)[0] = structure);
}

Descriptor encoded(const VkDescriptorGetInfoEXT& info, const TrackedResources& resources) {
    Descriptor descriptor{.state = State::Null, .type = info.type};
    const DescriptorKind kind = kind_of(info.type);
    if (info.type == VK_DESCRIPTOR_TYPE_SAMPLER) return describe(info.type, {*info.data.pSampler}, resources);
    // The members of the union that share a type are one pointer.
    if (kind == DescriptorKind::Image) {
        return info.data.pStorageImage != nullptr ? describe(info.type, *info.data.pStorageImage, resources)
                                                  : descriptor;
    }
    if (kind == DescriptorKind::Other) return {.state = State::Opaque, .type = info.type};
    const VkDescriptorAddressInfoEXT* place = info.data.pStorageBuffer;
    if (place == nullptr || place->address == 0) return descriptor;
    descriptor.range = resources.at_address(place->address, place->range, 0);
    descriptor.state = descriptor.range.buffer ? State::Valid : State::Opaque;
    if (kind == DescriptorKind::TexelBuffer) descriptor.texel_format = place->format;
    return descriptor;
}

}  // namespace

std::span<VkWriteDescriptorSet> UpdateTemplate::writes(const void* data, Arena& arena) const {
    const std::span all = allocate<VkWriteDescriptorSet>(arena, entries.size());
    for (size_t i = 0; i < entries.size(); ++i) {
        const VkDescriptorUpdateTemplateEntry& entry = entries[i];
        const char* first = static_cast<const char*>(data) + entry.offset;
        VkWriteDescriptorSet& write = all[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                                .dstBinding = entry.dstBinding,
                                                .dstArrayElement = entry.dstArrayElement,
                                                .descriptorCount = entry.descriptorCount,
                                                .descriptorType = entry.descriptorType};
        const DescriptorKind kind = kind_of(entry.descriptorType);
        if (kind == DescriptorKind::Image) write.pImageInfo = gather<VkDescriptorImageInfo>(entry, first, arena);
        if (kind == DescriptorKind::Buffer) write.pBufferInfo = gather<VkDescriptorBufferInfo>(entry, first, arena);
        if (kind == DescriptorKind::TexelBuffer) write.pTexelBufferView = gather<VkBufferView>(entry, first, arena);
        if (kind == DescriptorKind::InlineBytes) {
            write.pNext = place<VkWriteDescriptorSetInlineUniformBlock>(
                {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_INLINE_UNIFORM_BLOCK, nullptr, entry.descriptorCount, first},
                arena);
        }
        if (entry.descriptorType == VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR) {
            write.pNext = place<VkWriteDescriptorSetAccelerationStructureKHR>(
                {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_ACCELERATION_STRUCTURE_KHR, nullptr, entry.descriptorCount,
                 gather<VkAccelerationStructureKHR>(entry, first, arena)},
                arena);
        }
    }
    return all;
}

void Descriptors::add(VkDescriptorSetLayout handle, const VkDescriptorSetLayoutCreateInfo& info) {
    const auto* flags = find_in_chain<VkDescriptorSetLayoutBindingFlagsCreateInfo>(
        info.pNext, VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO);
    SetLayout layout{.flags = info.flags};
    for (uint32_t i = 0; i < info.bindingCount; ++i) {
        const auto& [number, type, count, stages, samplers] = info.pBindings[i];
        if (count == 0) continue;
        SetLayout::Binding& binding = layout.bindings[number] = {.type = type, .count = count, .stages = stages};
        if (flags != nullptr && i < flags->bindingCount) binding.flags = flags->pBindingFlags[i];
        const bool samples = type == VK_DESCRIPTOR_TYPE_SAMPLER || type == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
        for (uint32_t j = 0; samples && samplers != nullptr && j < count; ++j)
            binding.immutable_samplers.push_back(resources_.samplers.get(samplers[j]));
        if ((info.flags & VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT) != 0)
            next_.GetDescriptorSetLayoutBindingOffsetEXT(device_, handle, number, &binding.buffer_offset);
    }
    for (auto& [number, binding] : layout.bindings) {
        binding.first_dynamic = layout.dynamic_count;
        layout.dynamic_count += is_dynamic(binding.type) ? binding.count : 0;
        layout.signature = combine(combine(combine(layout.signature, number), binding.type), binding.count);
    }
    set_layouts_.set(handle, std::make_shared<const SetLayout>(std::move(layout)));
}

std::shared_ptr<const PipelineLayout> Descriptors::make_layout(std::span<const VkDescriptorSetLayout> layouts,
                                                               std::span<const VkPushConstantRange> ranges) const {
    PipelineLayout layout{.push_ranges = {ranges.begin(), ranges.end()}};
    for (VkDescriptorSetLayout handle : layouts) layout.sets.push_back(set_layouts_.get(handle));
    return std::make_shared<const PipelineLayout>(std::move(layout));
}

void Descriptors::add(VkPipelineLayout handle, const VkPipelineLayoutCreateInfo& info) {
    pipeline_layouts.set(handle, make_layout({info.pSetLayouts, info.setLayoutCount},
                                             {info.pPushConstantRanges, info.pushConstantRangeCount}));
}

void Descriptors::add(VkPipeline handle, const VkComputePipelineCreateInfo& info) {
    of_pipelines_.set(handle, pipeline_layouts.get(info.layout));
}

void Descriptors::add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info) {
    if ((info.flags & VK_SHADER_CREATE_DESCRIPTOR_HEAP_BIT_EXT) != 0) return;
    of_shaders_.set(handle, make_layout({info.pSetLayouts, info.setLayoutCount},
                                        {info.pPushConstantRanges, info.pushConstantRangeCount}));
}

void Descriptors::add(VkDescriptorUpdateTemplate handle, const VkDescriptorUpdateTemplateCreateInfo& info) {
    const std::span entries(info.pDescriptorUpdateEntries, info.descriptorUpdateEntryCount);
    UpdateTemplate saved{.entries = {entries.begin(), entries.end()}};
    if (info.templateType != VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_DESCRIPTOR_SET)
        saved.bind_point = info.pipelineBindPoint;
    templates.set(handle, std::make_shared<const UpdateTemplate>(std::move(saved)));
}

void Descriptors::remove(VkObjectType type, uint64_t handle) {
    if (type == VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT) set_layouts_.take(handle);
    if (type == VK_OBJECT_TYPE_PIPELINE_LAYOUT) pipeline_layouts.take(handle);
    if (type == VK_OBJECT_TYPE_PIPELINE) of_pipelines_.take(handle);
    if (type == VK_OBJECT_TYPE_SHADER_EXT) of_shaders_.take(handle);
    if (type == VK_OBJECT_TYPE_DESCRIPTOR_UPDATE_TEMPLATE) templates.take(handle);
    if (type != VK_OBJECT_TYPE_DESCRIPTOR_POOL) return;
    const std::scoped_lock lock(mutex_);
    if (const auto pool = sets_of_pools_.extract(handle)) {
        for (const uint64_t set : pool.mapped()) sets.take(set);
    }
}

std::shared_ptr<const PipelineLayout> Descriptors::layout_of(Bindable bound) const {
    return bound.shader != VK_NULL_HANDLE ? of_shaders_.get(bound.shader) : of_pipelines_.get(bound.pipeline);
}

void Descriptors::allocate(const VkDescriptorSetAllocateInfo& info, const VkDescriptorSet* handles) {
    const auto* counts = find_in_chain<VkDescriptorSetVariableDescriptorCountAllocateInfo>(
        info.pNext, VK_STRUCTURE_TYPE_DESCRIPTOR_SET_VARIABLE_DESCRIPTOR_COUNT_ALLOCATE_INFO);
    const std::scoped_lock lock(mutex_);
    for (uint32_t i = 0; i < info.descriptorSetCount; ++i) {
        DescriptorSet set{.layout = set_layouts_.get(info.pSetLayouts[i])};
        if (!set.layout) continue;
        if (counts != nullptr && i < counts->descriptorSetCount) set.variable_count = counts->pDescriptorCounts[i];
        sets_of_pools_[handle_bits(info.descriptorPool)].insert(handle_bits(handles[i]));
        sets.set(handles[i], std::make_shared<DescriptorSet>(std::move(set)));
    }
}

void Descriptors::free(VkDescriptorPool pool, std::span<const VkDescriptorSet> handles) {
    const std::scoped_lock lock(mutex_);
    for (VkDescriptorSet handle : handles) {
        sets.take(handle);
        sets_of_pools_[handle_bits(pool)].erase(handle_bits(handle));
    }
}

void Descriptors::update(std::span<const VkWriteDescriptorSet> writes, std::span<const VkCopyDescriptorSet> copies) {
    const std::scoped_lock lock(mutex_);
    for (const VkWriteDescriptorSet& write : writes) {
        if (const std::shared_ptr set = sets.get(write.dstSet)) set->write(write, resources_);
    }
    for (const VkCopyDescriptorSet& copy : copies) {
        const std::shared_ptr source = sets.get(copy.srcSet);
        if (const std::shared_ptr set = source ? sets.get(copy.dstSet) : nullptr) set->copy(copy, *source);
    }
}

void Descriptors::update(VkDescriptorSet set, VkDescriptorUpdateTemplate with, const void* data) {
    const std::shared_ptr known = templates.get(with);
    if (!known) return;
    Arena arena;
    const std::span writes = known->writes(data, arena);
    for (VkWriteDescriptorSet& write : writes) write.dstSet = set;
    update(writes, {});
}

void Descriptors::note_encoding(const VkDescriptorGetInfoEXT& info, std::string_view bytes) {
    Descriptor descriptor = encoded(info, resources_);
    const std::scoped_lock lock(mutex_);
    Encodings& known = encodings_[info.type];
    known.size = bytes.size();
    known.by_bytes[std::string(bytes)] = std::move(descriptor);
    if (known.by_bytes.size() <= 2 * known.after_pruning) return;
    std::erase_if(known.by_bytes, [](const auto& entry) { return is_stale(entry.second); });
    known.after_pruning = known.by_bytes.size();
}

std::vector<ResolvedBinding> Descriptors::resolve(const DispatchBindings& bound, const Filter& wanted,
                                                  const Reader& read) const {
    std::vector<ResolvedBinding> bindings;
    for (uint32_t number = 0; bound.layout && number < bound.layout->sets.size(); ++number) {
        const SetLayout* layout = bound.layout->sets[number].get();
        if (layout == nullptr) continue;
        // A set of another layout is left over from an earlier pipeline.
        const BoundSet* set = bound.sets && number < bound.sets->size() ? &(*bound.sets)[number] : nullptr;
        if (set != nullptr && (!set->layout || set->layout->signature != layout->signature)) set = nullptr;
        for (const auto& [index, declared] : layout->bindings) {
            if ((declared.stages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 || (wanted && !wanted(number, index))) continue;
            ResolvedBinding& binding = bindings.emplace_back(ResolvedBinding{number, index, &declared, declared.count});
            if (set == nullptr) continue;
            const bool only_samplers =
                declared.type == VK_DESCRIPTOR_TYPE_SAMPLER && !declared.immutable_samplers.empty();
            if (set->set) read_set(*set, binding);
            binding.known =
                set->set || only_samplers || read_buffer(set->address + declared.buffer_offset, read, binding);
            settle_elements(binding);
        }
    }
    return bindings;
}

void Descriptors::read_set(const BoundSet& bound, ResolvedBinding& binding) const {
    const std::scoped_lock lock(mutex_);
    binding.count = bound.set->count(*binding.layout);
    if (const auto found = bound.set->contents.find(binding.binding); found != bound.set->contents.end()) {
        binding.elements = found->second.descriptors;
        binding.inline_bytes = found->second.inline_bytes;
    }
    if (binding.layout->type == VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK) binding.inline_bytes.resize(binding.count);
    for (size_t i = 0; is_dynamic(binding.layout->type) && i < binding.elements.size(); ++i) {
        BufferRange& range = binding.elements[i].range;
        range = BufferRange::of(range.buffer,
                                range.offset + bound.dynamic_offsets.at(binding.layout->first_dynamic + i), range.size);
    }
}

// The bytes mean something only to the driver, so they are looked up among those that it gave the program.
bool Descriptors::read_buffer(VkDeviceAddress address, const Reader& read, ResolvedBinding& binding) const {
    const VkDescriptorType type = binding.layout->type;
    size_t size = 1;
    if (type != VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK) {
        const std::scoped_lock lock(mutex_);
        if (!encodings_.contains(type)) return false;
        size = encodings_.at(type).size;
    }
    // An array of variable length ends with the buffer at the latest.
    const BufferRange first = resources_.at_address(address, size, 0);
    if (!first.buffer) return false;
    const BufferRange range = BufferRange::of(first.buffer, first.offset, VkDeviceSize{size} * binding.count);
    std::string bytes(static_cast<size_t>(range.size), '\0');
    auto* const into = reinterpret_cast<std::byte*>(bytes.data());
    if (!(read ? read(range, into) : resources_.read_mapped(range, into))) return false;
    if (type == VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK) {
        binding.inline_bytes = std::move(bytes);
        return true;
    }

    const std::scoped_lock lock(mutex_);
    const auto& known = encodings_.at(type).by_bytes;
    for (size_t i = 0; i < bytes.size() / size; ++i) {
        const auto found = known.find(bytes.substr(i * size, size));
        if (found == known.end()) continue;
        binding.elements.resize(i + 1);
        binding.elements[i] = found->second;
    }
    return !binding.elements.empty();
}

}  // namespace vkpulse
