#include "features/telemetry/monitor.h"

#include <algorithm>
#include <utility>

#include "common/system.h"
#include "features/telemetry/nvml.h"

namespace vkpulse {
namespace {

constexpr int64_t kPeriod = 250'000'000;
constexpr int64_t kLongestPeriod = 20'000'000'000;

// A reading that is slow comes seldom: each takes at most one part in this many of the time.
constexpr int64_t kRestPerReading = 400;

// The program's exit waits for NVML to start, which a short program would notice.
constexpr int64_t kAgeForNvml = 500'000'000;

// galcore measures its clock by holding the GPU on for a while.
constexpr int64_t kGalcoreClockPeriod = 10'000'000'000;

int64_t next_time(int64_t now, int64_t cost, int64_t shortest = kPeriod) {
    return now + std::clamp(cost * kRestPerReading, shortest, kLongestPeriod);
}

}  // namespace

std::shared_ptr<Monitor::Watch> Monitor::watch(GpuIdentity gpu) {
    auto added = std::make_shared<Watch>();
    added->gpu = std::move(gpu);
    added->began = now_ns();
    const std::scoped_lock lock(mutex_);
    std::erase_if(watches_, std::mem_fn(&std::weak_ptr<Watch>::expired));
    watches_.push_back(added);
    return added;
}

void Monitor::poll() {
    if (!stream_.active()) {
        threads_.forget();
        return;
    }
    std::vector<std::shared_ptr<Watch>> watches;
    {
        const std::scoped_lock lock(mutex_);
        for (const auto& known : watches_) {
            if (auto alive = known.lock()) watches.push_back(std::move(alive));
        }
    }
    const bool has_frames = std::ranges::any_of(watches, [](const auto& watch) { return watch->has_frames.load(); });
    if (const int64_t now = now_ns(); has_frames && now >= threads_due_) {
        const int64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
        read_threads();
        threads_due_ = next_time(now, now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
    }
    for (const auto& watch : watches) {
        if (watch->working && !root_.empty()) read_sensors(*watch);
    }
}

bool Monitor::may_read() {
    if (sandbox_.absent()) return true;
    stream_.notice("The program sandboxed itself, so no sensors or times of its threads were read from then on.");
    return false;
}

void Monitor::read_threads() {
    if (may_read()) threads_.read(stream_);
}

void Monitor::read_sensors(Watch& watch) {
    if (!std::exchange(watch.searched_files, true) && sandbox_.absent())
        watch.sensors = find_file_sensors(root_, watch.gpu);
    if (watch.sensors.empty() && now_ns() - watch.began > kAgeForNvml && !std::exchange(watch.searched_nvml, true) &&
        sandbox_.absent()) {
        watch.sensors = find_nvml_sensors(watch.gpu);
    }
    for (Sensor& sensor : watch.sensors) {
        if (now_ns() < sensor.due) continue;
        if (!may_read()) return;
        const int64_t began = now_ns();
        const std::optional<Sensor::Value> value = sensor.read();
        const int64_t cost = now_ns() - began;
        // One slow reading may only mean that this thread had to wait for a core.
        const int64_t usual_cost = std::min(cost, std::exchange(sensor.latest_cost, cost));
        const bool disturbs = sensor.quantity == schema::Quantity::GalcoreClock;
        sensor.due = next_time(began, usual_cost, disturbs ? kGalcoreClockPeriod : kPeriod);
        if (!value) continue;
        stream_.write(schema::Reading{began, value->number, watch.gpu.description.id,
                                      static_cast<uint32_t>(sensor.quantity), static_cast<uint32_t>(sensor.source),
                                      static_cast<uint32_t>(std::min<int64_t>(cost, UINT32_MAX))},
                      value->text);
    }
}

}  // namespace vkpulse
