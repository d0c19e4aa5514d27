// The little that the layer asks of the operating system.
#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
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

// Runs `body` on a detached thread that receives none of the program's signals.
void start_thread(const char* name, std::function<void()> body);

// Gives this thread, and those that it starts, a table of descriptors that has none of the program's.
// Where the kernel refuses, they go on sharing the program's.
void take_private_descriptors();
bool has_private_descriptors();

// Whether the process's limits allow that many more threads and descriptors at once.
bool has_room_for(size_t count);

// Whether the main thread has ended, and no more than this many others remain.
bool only_threads_left(int count);

}  // namespace vkpulse
