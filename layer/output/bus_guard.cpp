#include "output/bus_guard.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <tuple>
#include <utility>

namespace vkpulse {
namespace {

using Action = struct sigaction;

struct GuardedRange {
    std::atomic<char*> begin = nullptr;
    std::atomic<size_t> size = 0;
};

constinit std::array<GuardedRange, std::tuple_size_v<BusGuard::Mappings>> guarded_ranges;

bool absorb(const siginfo_t& info) {
    for (const GuardedRange& range : guarded_ranges) {
        char* const begin = range.begin;
        const size_t size = range.size;
        const uintptr_t offset = reinterpret_cast<uintptr_t>(info.si_addr) - reinterpret_cast<uintptr_t>(begin);
        if (info.si_code <= 0 || offset >= size) continue;
        const int error = errno;
        constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
        BusGuard::has_faulted = mmap(begin, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) != MAP_FAILED;
        errno = error;
        return BusGuard::has_faulted;
    }
    return false;
}

void pass_on(const Action& action, siginfo_t* info, void* context) {
    if (action.sa_handler == SIG_DFL || (action.sa_flags & SA_RESETHAND) != 0) std::ignore = signal(SIGBUS, SIG_DFL);
    if (action.sa_handler == SIG_DFL) {
        // A fault recurs by itself, with its address for the core dump.
        if (info->si_code <= 0 || info->si_code == BUS_MCEERR_AO) std::ignore = raise(SIGBUS);
    } else if ((action.sa_flags & SA_SIGINFO) != 0) {
        action.sa_sigaction(SIGBUS, info, context);
    } else {
        action.sa_handler(SIGBUS);
    }
}

// A handler of the program's may call the one that it replaced. So each gets its own in front of it, or they would
// call each other without end.
constexpr size_t kMostHandlers = 8;
constinit std::array<Action, kMostHandlers> replaced{};
constinit size_t handlers_used = 0;

template <size_t Index>
void handle(int /*number*/, siginfo_t* info, void* context) {
    if (!absorb(*info)) pass_on(replaced[Index], info, context);
}

constexpr auto kHandlers = []<size_t... Indices>(std::index_sequence<Indices...>) {
    return std::array{&handle<Indices>...};
}(std::make_index_sequence<kMostHandlers>());

// Returns whether it was blocked before.
bool mask_sigbus(int how) {
    sigset_t bus;
    sigset_t before;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    return pthread_sigmask(how, &bus, &before) == 0 && sigismember(&before, SIGBUS) == 1;
}

}  // namespace

bool BusGuard::install() {
    Action current{};
    // An ignored signal stays so across exec, unlike a handled one.
    if (sigaction(SIGBUS, nullptr, &current) != 0 || current.sa_handler == SIG_IGN) return false;
    if (std::ranges::find(kHandlers, current.sa_sigaction) != kHandlers.end()) return true;

    size_t index = 0;
    while (index < handlers_used && replaced[index].sa_handler != current.sa_handler) ++index;
    if (index == kMostHandlers) return false;
    handlers_used = std::max(handlers_used, index + 1);
    replaced[index] = current;

    Action own = current;
    own.sa_sigaction = kHandlers[index];
    own.sa_flags = (current.sa_flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER)) | SA_SIGINFO;
    if (current.sa_handler == SIG_DFL) own.sa_flags |= SA_ONSTACK;  // Go's threads have tiny stacks.
    Action before{};
    if (sigaction(SIGBUS, &own, &before) != 0) return false;
    if (before.sa_handler == current.sa_handler) return true;
    sigaction(SIGBUS, &before, nullptr);  // Another thread has just changed it.
    return false;
}

void BusGuard::watch(const Mappings& mappings) {
    for (size_t i = 0; i < mappings.size(); ++i) {
        guarded_ranges[i].size = 0;
        guarded_ranges[i].begin = mappings[i].data();
        guarded_ranges[i].size = mappings[i].size();
    }
    has_faulted = false;
}

// A fault with the signal blocked is fatal. A thread that has blocked it once is asked every time.
bool BusGuard::unblock(int64_t now) {
    constexpr int64_t kAskEveryTime = -1;
    const bool was_blocked = mask_sigbus(SIG_UNBLOCK);
    trusted_until = was_blocked || trusted_until == kAskEveryTime ? kAskEveryTime : now + kRecheckNs;
    return was_blocked;
}

void BusGuard::block() {
    mask_sigbus(SIG_BLOCK);
}

}  // namespace vkpulse
