// A store to a mapped file raises SIGBUS once the file has been truncated. This keeps that from ending the program.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace vkpulse {

// While one exists, a store to these mappings that would raise SIGBUS goes to anonymous memory instead.
// Only one may exist at a time. Every other SIGBUS goes where the program wants it.
class BusGuard {
  public:
    // Programs can replace the handler or block the signal at any time. Asking takes system calls, so an answer is
    // trusted for this long.
    static constexpr int64_t kRecheckNs = 1'000'000;

    // Puts the handler in front of the program's, unless it is there. False if that cannot be done.
    static bool install();

    using Mappings = std::array<std::span<char>, 2>;
    BusGuard(const Mappings& mappings, int64_t now);
    ~BusGuard();
    BusGuard(const BusGuard&) = delete;
    BusGuard& operator=(const BusGuard&) = delete;

    // If so, the mappings are of no more use.
    [[nodiscard]] static bool faulted();

  private:
    bool was_blocked_ = false;
};

}  // namespace vkpulse
