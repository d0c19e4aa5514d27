// Preloaded, this fails the allocations that vkpulse's layer makes, and nobody else's. The layer has its own copy of
// operator new, so it is malloc that sees the caller.
#include <malloc.h>

#include <cerrno>

#include "failing/plan.h"

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator.
extern "C" void* __libc_malloc(size_t size);
extern "C" void* __libc_memalign(size_t alignment, size_t size);
extern "C" void __libc_free(void* memory);
// NOLINTEND(bugprone-reserved-identifier)

namespace {

// Set once the libraries are loaded, and never destroyed.
Plan* plan = nullptr;
std::atomic<int64_t> given_back = 0;

[[gnu::constructor]] void make_plan() {
    plan = new Plan;
}

bool refuses(size_t size, void* caller) {
    if (plan == nullptr || offset_in_layer(caller) == 0) return false;
    if (plan->chooses("malloc")) return true;
    if (!plan->begun || plan->mode == Plan::Mode::Once) return false;
    if (given_back.fetch_sub(static_cast<int64_t>(size)) >= static_cast<int64_t>(size)) return false;
    given_back += static_cast<int64_t>(size);
    return true;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
    return refuses(size, __builtin_return_address(0)) ? nullptr : __libc_malloc(size);
}

extern "C" [[gnu::visibility("default")]] void* aligned_alloc(size_t alignment, size_t size) noexcept {
    return refuses(size, __builtin_return_address(0)) ? nullptr : __libc_memalign(alignment, size);
}

extern "C" [[gnu::visibility("default")]] void free(void* memory) noexcept {
    if (plan != nullptr && plan->mode == Plan::Mode::Tight && plan->begun &&
        offset_in_layer(__builtin_return_address(0)) != 0) {
        given_back += static_cast<int64_t>(malloc_usable_size(memory));
    }
    __libc_free(memory);
}
