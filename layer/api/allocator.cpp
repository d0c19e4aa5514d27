#include "api/allocator.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace vkpulse {
namespace {

VKAPI_ATTR void* VKAPI_CALL allocate(void* /*user*/, size_t size, size_t alignment, VkSystemAllocationScope /*scope*/) {
    void* memory = nullptr;
    return posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) == 0 ? memory : nullptr;
}

VKAPI_ATTR void VKAPI_CALL release(void* /*user*/, void* memory) {
    std::free(memory);
}

// realloc would not keep a large alignment.
VKAPI_ATTR void* VKAPI_CALL reallocate(void* user, void* original, size_t size, size_t alignment,
                                       VkSystemAllocationScope scope) {
    void* memory = nullptr;
    if (size > 0) {
        memory = allocate(user, size, alignment, scope);
        if (memory == nullptr) return nullptr;
        if (original != nullptr) std::memcpy(memory, original, std::min(size, malloc_usable_size(original)));
    }
    std::free(original);
    return memory;
}

constexpr VkAllocationCallbacks kCallbacks{
    .pfnAllocation = allocate, .pfnReallocation = reallocate, .pfnFree = release};

}  // namespace

const VkAllocationCallbacks* own_allocator() {
    return &kCallbacks;
}

}  // namespace vkpulse
