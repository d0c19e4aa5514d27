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
