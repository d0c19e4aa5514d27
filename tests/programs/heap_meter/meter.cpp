// For LD_PRELOAD: counts the bytes that the layer has allocated, which a driver's heap would drown.
// The layer has its own operator new, so its calls to malloc come from its own code.
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>

#include <atomic>
#include <cstdint>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier): the C library's own names for what this file replaces.
extern "C" void* __libc_malloc(size_t);
extern "C" void __libc_free(void*);
// NOLINTEND(bugprone-reserved-identifier)

namespace {

// The last bytes of each of the layer's blocks.
struct Mark {
    uint64_t seal;
    uint64_t size;
};

std::atomic<uint64_t> allocated = 0;

uint64_t seal_for(void* block) {
    return reinterpret_cast<uintptr_t>(block) ^ 0x9e3779b97f4a7c15;
}

Mark& mark_of(void* block) {
    return *reinterpret_cast<Mark*>(static_cast<char*>(block) + malloc_usable_size(block) - sizeof(Mark));
}

// Unlike dladdr, this takes no lock.
bool is_in_the_layer(void* code) {
    dl_find_object found{};
    return _dl_find_object(code, &found) == 0 && std::strstr(found.dlfo_link_map->l_name, "VkLayer_vkpulse") != nullptr;
}

}  // namespace

extern "C" void* malloc(size_t size) noexcept {
    if (!is_in_the_layer(__builtin_return_address(0))) {
        return __libc_malloc(size);
    }
    void* block = __libc_malloc(size + sizeof(Mark));
    if (block != nullptr) {
        mark_of(block) = {seal_for(block), size};
        allocated += size;
    }
    return block;
}

extern "C" void free(void* block) noexcept {
    if (block != nullptr && mark_of(block).seal == seal_for(block)) {
        allocated -= mark_of(block).size;
        mark_of(block) = {};
    }
    __libc_free(block);
}

extern "C" uint64_t heap_of_the_layer() {
    return allocated;
}
