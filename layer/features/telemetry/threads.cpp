#include "features/telemetry/threads.h"

#include "common/files.h"
#include "format/frame_schema.h"

namespace vkpulse {
namespace {

constexpr std::string_view kTasks = "/proc/self/task/";

std::string read_file_of(uint32_t thread, const char* name) {
    return read_start((std::string(kTasks) + std::to_string(thread) + name).c_str(), 80);
}

}  // namespace

ThreadClocks::Times ThreadClocks::times_of(uint32_t thread) {
    // The kernel's number for a thread's clock, which pthread_getcpuclockid would need its pthread_t for.
    constexpr uint32_t kOfThreadAsScheduled = 6;
    Times times{.cpu = now_ns(static_cast<clockid_t>((~thread << 3) | kOfThreadAsScheduled))};
    // Not every kernel keeps these.
    const std::string statistics = read_file_of(thread, "/schedstat");
    if (const size_t second = statistics.find(' '); second != std::string::npos) {
        times.runnable = std::strtoll(statistics.c_str() + second, nullptr, 10);
    }
    return times;
}

void ThreadClocks::read(Stream& stream) {
    const std::scoped_lock lock(mutex_);
    const int64_t now = now_ns();
    std::unordered_map<uint32_t, Times> latest;
    for (const std::string& path : matching_paths(std::string(kTasks) + '*')) {
        const auto thread = static_cast<uint32_t>(std::strtoul(path.c_str() + kTasks.size(), nullptr, 10));
        const Times times = latest[thread] = times_of(thread);
        const Times before = known_[thread];
        if (read_at_ == 0 || times.cpu <= before.cpu) continue;
        std::string name = read_file_of(thread, "/comm");
        if (name.ends_with('\n')) name.pop_back();
        // The layer's own would keep an idle program writing.
        if (name.starts_with("vkpulse")) continue;
        const int64_t runnable = std::max<int64_t>(times.runnable - before.runnable, 0);
        stream.write(schema::ThreadTime{read_at_, now, times.cpu - before.cpu, runnable, thread}, name);
    }
    known_ = std::move(latest);
    read_at_ = now;
}

void ThreadClocks::forget() {
    const std::scoped_lock lock(mutex_);
    read_at_ = 0;
}

}  // namespace vkpulse
