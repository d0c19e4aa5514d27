// A store to a mapped file raises SIGBUS once the file has been truncated. This keeps that from ending the program.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

namespace vkpulse {

// While one exists, a store to the watched mappings that would raise SIGBUS goes to anonymous memory instead.
// Only one may exist at a time. Every other SIGBUS goes where the program wants it.
class BusGuard {
  public:
    // Programs can replace the handler or block the signal at any time. Asking takes system calls, so an answer is
    // trusted for this long.
    static constexpr int64_t kRecheckNs = 1'000'000;

    // Puts the handler in front of the program's, unless it is there. False if that cannot be done.
    static bool install();

    // Takes the place of those before. A mapping must be given up here before it is unmapped.
    using Mappings = std::array<std::span<char>, 2>;
    static void watch(const Mappings& mappings);

    explicit BusGuard(int64_t now) : was_blocked_(now >= trusted_until && unblock(now)) {
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    ~BusGuard() {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (was_blocked_) block();
    }
    BusGuard(const BusGuard&) = delete;
    BusGuard& operator=(const BusGuard&) = delete;

    // If so, the watched mappings are of no more use.
    [[nodiscard]] static bool faulted() {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return has_faulted.load(std::memory_order_relaxed);
    }

    static constinit inline std::atomic<bool> has_faulted = false;  // For the handler.

  private:
    // Returns whether the signal was blocked.
    static bool unblock(int64_t now);
    static void block();

    static constinit inline thread_local int64_t trusted_until = 0;
    const bool was_blocked_;
};

}  // namespace vkpulse
