#include "common/reserve.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

namespace vkpulse {
namespace {

constexpr size_t kPieceBytes = 256 << 10;

constinit std::array<std::atomic<void*>, 16> pieces{};
thread_local int permits = 0;

void make_room() {
    if (permits > 0) {
        for (std::atomic<void*>& piece : pieces) {
            if (void* memory = piece.exchange(nullptr)) return std::free(memory);
        }
    }
    throw std::bad_alloc();
}

// Where libstdc++ is not linked statically, the handler is the program's to set.
bool has_own_handler() {
    Dl_info ours{};
    Dl_info library{};
    return dladdr(reinterpret_cast<void*>(&make_room), &ours) != 0 &&
           dladdr(reinterpret_cast<void*>(&std::set_new_handler), &library) != 0 && ours.dli_fbase == library.dli_fbase;
}

}  // namespace

void set_reserve_aside() {
    if (!has_own_handler() || std::set_new_handler(make_room) == make_room) return;
    for (std::atomic<void*>& piece : pieces) piece = std::malloc(kPieceBytes);
}

MayUseReserve::MayUseReserve() {
    ++permits;
}

MayUseReserve::~MayUseReserve() {
    --permits;
}

}  // namespace vkpulse
