// The little that the layer asks of the operating system.
#pragma once

#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <string>
#include <string_view>

namespace vkpulse {

inline int64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time{};
    clock_gettime(clock, &time);
    return (int64_t{time.tv_sec} * 1'000'000'000) + time.tv_nsec;
}

uint32_t thread_id();

// Uniform in [0, 1). It never touches the program's own generators.
double random_fraction();

// One line on standard error, unless that is closed or has become another file.
void warn(std::string_view message) noexcept;

// Where one is closed, the next file that anyone opens takes its number.
bool standard_streams_are_open();

// Empty if the file cannot be read.
std::string read_start(const char* path, size_t most);

// The program's arguments, each ended by a zero byte.
std::string command_line();

// On this thread, and those that it starts meanwhile. SIGSYS stays open: a sandbox may carry out calls in its handler.
class SignalsBlocked {
  public:
    SignalsBlocked();
    ~SignalsBlocked();
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;

  private:
    sigset_t before_{};
};

// Gives this thread, and those that it starts, a table of descriptors that has none of the program's but `kept`,
// which get the lowest numbers after the standard streams'. Where the kernel refuses, they go on sharing the program's.
void take_private_descriptors(std::initializer_list<int*> kept);
bool has_private_descriptors();

// Whether the process's limits allow that many more threads and descriptors at once.
bool has_room_for(size_t count);

int descriptor_limit();

// Under a lower limit ZeroMQ has no room for a controller, and the layer holds no descriptor that it can do without.
inline constexpr int kFewestDescriptors = 20;

}  // namespace vkpulse
