#include "features/replace/output_copies.h"

#include <algorithm>

#include "core/tracking.h"

namespace vkpulse {
namespace {

constexpr size_t kMostOutputSets = 64;

VkDeviceSize total_size(const OutputSet::Sizes& sizes) {
    VkDeviceSize total = 0;
    for (const auto& [size, properties] : sizes) total += size;
    return total;
}

Shared<VkDescriptorSetLayout> layout_of_outputs(const Device& device, size_t count) {
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    bindings.reserve(count);
    for (uint32_t i = 0; i < count; ++i) {
        bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
    }
    return Tracking::of(device).create_infos.set_layout({VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                                         0, static_cast<uint32_t>(count), bindings.data()});
}

bool is_storage_buffer(VkDescriptorType type) {
    return type == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER || type == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC;
}

bool share_bytes(const BufferRange& first, const BufferRange& second) {
    const bool same_memory =
        first.buffer == second.buffer || (first.buffer->memory && first.buffer->memory == second.buffer->memory);
    const VkDeviceSize one = first.buffer->memory_offset + first.offset;
    const VkDeviceSize other = second.buffer->memory_offset + second.offset;
    return same_memory && one < other + second.size && other < one + first.size;
}

}  // namespace

OutputSet::~OutputSet() {
    device_.next.DestroyDescriptorPool(device_.handle, pool_, device_.next.allocator);
}

bool OutputSet::allocate(const Sizes& sizes) {
    const DeviceTable& next = device_.next;
    layout_ = layout_of_outputs(device_, sizes.size());
    if (!layout_) return false;
    const VkDescriptorPoolSize room{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, static_cast<uint32_t>(sizes.size())};
    const VkDescriptorPoolCreateInfo pool_info{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 1, &room};
    VkDescriptorPool pool = VK_NULL_HANDLE;
    if (next.CreateDescriptorPool(device_.handle, &pool_info, next.allocator, &pool) != VK_SUCCESS) return false;
    pool_ = pool;
    const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pool, 1,
                                           layout_.get()};
    if (next.AllocateDescriptorSets(device_.handle, &info, &handle) != VK_SUCCESS) return false;

    for (const auto& [size, properties] : sizes) {
        std::shared_ptr copy = OwnBuffer::create(device_, size, properties);
        if (!copy) return false;
        const VkDescriptorBufferInfo range{copy->buffer, 0, size};
        const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                         .dstSet = handle,
                                         .dstBinding = static_cast<uint32_t>(buffers.size()),
                                         .descriptorCount = 1,
                                         .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                         .pBufferInfo = &range};
        next.UpdateDescriptorSets(device_.handle, 1, &write, 0, nullptr);
        buffers.push_back(std::move(copy));
    }
    return true;
}

void Outputs::record(const DeviceTable& next, VkCommandBuffer command_buffer, const OutputLayout& layout) const {
    constexpr VkPipelineStageFlags kShader = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    constexpr VkAccessFlags kUsed = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
    next.barrier(command_buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                 VK_PIPELINE_STAGE_TRANSFER_BIT | kShader,
                 VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | kUsed);
    for (size_t i = 0; i < originals.size(); ++i) {
        if (layout.outputs[i].is_read == 0) continue;
        const VkBufferCopy region{originals[i].offset, 0, originals[i].size};
        next.CmdCopyBuffer(command_buffer, originals[i].buffer->handle, copies->buffers[i]->buffer, 1, &region);
    }
    next.barrier(command_buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, kShader, kUsed);
    next.CmdBindDescriptorSets(command_buffer, VK_PIPELINE_BIND_POINT_COMPUTE, *layout.layout, layout.set, 1,
                               &copies->handle, 0, nullptr);
}

SavedCreateInfo OutputCopies::extend(const SavedCreateInfo& saved, uint32_t set, size_t outputs) const {
    Tracking& tracking = Tracking::of(device_);
    const std::shared_ptr layout = tracking.descriptors.layout_of(saved.original);
    if (!layout || set > layout->sets.size()) return {.obstacle = "the layer does not know its descriptor sets"};
    uint64_t storage_buffers = outputs;
    for (const auto& own : std::span(layout->sets).first(set)) {
        if (!own) return {.obstacle = "the layer does not know its descriptor sets"};
        if ((own->flags & VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT) != 0) {
            return {.obstacle = "it uses descriptor buffers"};
        }
        for (const auto& [number, binding] : own->bindings) {
            storage_buffers += is_storage_buffer(binding.type) ? binding.count : 0;
        }
    }
    if (set >= device_.capabilities.most_bound_sets || storage_buffers > device_.capabilities.most_storage_buffers) {
        return {.obstacle = "the device allows no further descriptors for copies of its outputs"};
    }
    return tracking.create_infos.with_last_set(saved, set, layout_of_outputs(device_, outputs));
}

Outputs OutputCopies::at_dispatch(const Recording& recording, const OutputLayout& layout) {
    if (recording.in_query()) return {"a query of the program's would count the timed dispatches"};
    const DispatchBindings bound = RecordingTracking::at_dispatch(recording);
    if (bound.sets && bound.sets->size() > layout.set) {
        return {"the program has a descriptor set bound where the copies of its outputs would go"};
    }

    Outputs found;
    OutputSet::Sizes sizes;
    for (const protocol::Output& output : layout.outputs) {
        const std::vector bindings = Tracking::of(device_).descriptors.resolve(
            bound, [&](uint32_t set, uint32_t binding) { return set == output.set && binding == output.binding; });
        if (!bindings.empty() && (bindings[0].layout->flags & VK_DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT) != 0) {
            return {"the program may change its outputs' descriptors after it has bound them"};
        }
        if (bindings.empty() || bindings[0].elements.empty() ||
            bindings[0].elements[0].state != Descriptor::State::Valid) {
            return {"one of its outputs is not bound to a buffer"};
        }
        const BufferRange& range = bindings[0].elements[0].range;
        if (!range.buffer || range.size == 0 ||
            (output.is_read != 0 && (range.buffer->usage & VK_BUFFER_USAGE_TRANSFER_SRC_BIT) == 0)) {
            return {"one of its outputs cannot be copied"};
        }
        if (std::ranges::any_of(found.originals, [&](const BufferRange& other) { return share_bytes(range, other); })) {
            return {"two of its outputs overlap"};
        }
        found.originals.push_back(range);
        const auto& memory = range.buffer->memory;
        sizes.emplace_back(range.size,
                           memory ? memory->properties : VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
    }
    found.copies = set_for(sizes);
    return found.copies ? found : Outputs{"there is too little memory to spare for copies of its outputs"};
}

std::shared_ptr<const OutputSet> OutputCopies::set_for(const OutputSet::Sizes& sizes) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = sets_.find(sizes); known != sets_.end()) return known->second;
    const auto fits = [&] {
        VkDeviceSize total = total_size(sizes);
        for (const auto& [others, set] : sets_) total += total_size(others);
        return sets_.size() < kMostOutputSets && total <= room_for_copies(device_);
    };
    if (!fits()) std::erase_if(sets_, [](const auto& entry) { return entry.second.use_count() == 1; });
    auto made = std::make_shared<OutputSet>(device_);
    if (!fits() || !made->allocate(sizes)) return nullptr;
    return sets_[sizes] = std::move(made);
}

void OutputCopies::clear() {
    const std::scoped_lock lock(mutex_);
    sets_.clear();
}

}  // namespace vkpulse
