#include "common/sandbox.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string>

#include "common/cancellation.h"
#include "common/system.h"

namespace vkpulse {
namespace {

constexpr size_t kStatusBytes = 8192;

long number_after(const char* status, const char* name) {
    const char* const line = std::strstr(status, name);
    return line != nullptr ? std::strtol(line + std::strlen(name), nullptr, 10) : 0;
}

// It grows with each filter. Before Linux 5.9 there is only the mode, which shows the first.
long filters_in(const char* status) {
    return number_after(status, "\nSeccomp:") + number_after(status, "\nSeccomp_filters:");
}

}  // namespace

Sandbox::Sandbox(const char* status) : path_(status), threads_after_main_(LONG_MAX) {
    reopen_if_closed();
    state();
}

void Sandbox::reopen_if_closed() {
    const Uncancellable uncancellable;
    const std::scoped_lock lock(mutex_);
    if (!present_ && file_.number() < 0) file_.hold(open(path_, O_RDONLY | O_CLOEXEC));
}

Sandbox::State Sandbox::state() {
    const Uncancellable uncancellable;
    const std::scoped_lock lock(mutex_);
    if (present_) return State::Present;
    const int file = file_.number();
    if (file < 0) return first_filters_ ? State::Unknown : State::Absent;

    std::array<char, kStatusBytes> status{};
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): /proc does not block.
    const bool readable = read(file, status.data(), status.size() - 1) > 0;
    const long filters = filters_in(status.data());
    if (!first_filters_) first_filters_ = filters;
    present_ = !readable || filters > *first_filters_;
    if (present_) return State::Present;
    lseek(file, 0, SEEK_SET);
    // The main thread still counts when it has ended.
    if (std::strstr(status.data(), "\nState:\tZ") != nullptr)
        threads_after_main_ = number_after(status.data(), "\nThreads:") - 1;
    return State::Absent;
}

bool Sandbox::began_with_own_filter() const {
    if (first_filters_.value_or(0) == 0) return false;
    const std::string parent = read_start(("/proc/" + std::to_string(getppid()) + "/status").c_str(), kStatusBytes);
    return !parent.empty() && filters_in(parent.c_str()) < first_filters_;
}

}  // namespace vkpulse
