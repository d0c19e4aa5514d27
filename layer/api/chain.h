// Reads pNext chains, and edits copies of them: the program's own may sit in read-only memory.
#pragma once

#include <vulkan/vulkan_core.h>

#include <memory_resource>
#include <span>

namespace vkpulse {

template <typename Structure>
const Structure* find_in_chain(const void* chain, VkStructureType type) {
    const auto* link = static_cast<const VkBaseInStructure*>(chain);
    while (link != nullptr && link->sType != type) link = link->pNext;
    return reinterpret_cast<const Structure*>(link);
}

// Of a pipeline: those in the chain take the place of its own.
template <typename Info>
VkPipelineCreateFlags2 creation_flags(const Info& info) {
    const auto* wide = find_in_chain<VkPipelineCreateFlags2CreateInfo>(
        info.pNext, VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO);
    return wide != nullptr ? wide->flags : info.flags;
}

// Memory for what is passed down in one call.
using Arena = std::pmr::monotonic_buffer_resource;

template <typename T>
std::span<T> allocate(Arena& arena, size_t count) {
    auto* items = std::pmr::polymorphic_allocator<T>(&arena).allocate(count);
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
}

// Points `chain` at a copy that is writable up to the structure of this type, and returns that structure.
// Returns null, with the chain as it was, if a structure of unknown size comes first.
void* make_writable(const void*& chain, VkStructureType type, Arena& arena);

}  // namespace vkpulse
