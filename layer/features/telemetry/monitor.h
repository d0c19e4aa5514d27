// Takes the slow readings, threads and sensors, on the polling thread.
// It runs outside the session's lock and never touches a device, so that nothing in the program waits for it.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "common/sandbox.h"
#include "core/feature.h"
#include "features/telemetry/nvml.h"
#include "features/telemetry/sensors.h"
#include "features/telemetry/threads.h"

namespace vkpulse {

class Monitor final : public ProcessFeature {
  public:
    // A device holds one, and says through it what is worth reading.
    struct Watch {
        GpuIdentity gpu;
        int64_t began = 0;
        std::atomic<bool> working = false;
        std::atomic<bool> has_frames = false;

        // The polling thread's own.
        std::vector<Sensor> sensors;
        bool searched_files = false;
        bool searched_nvml = false;
    };

    // `sensors` is the folder that stands for /sys, or empty for no sensors.
    Monitor(Stream& stream, Sandbox& sandbox, std::string sensors)
        : stream_(stream), sandbox_(sandbox), root_(std::move(sensors)) {}

    std::shared_ptr<Watch> watch(GpuIdentity gpu);
    void poll() override;
    void program_exits() override { close_nvml(); }
    void read_threads();

  private:
    void read_sensors(Watch& watch);
    bool may_read();

    Stream& stream_;
    Sandbox& sandbox_;
    std::string root_;
    ThreadClocks threads_;
    int64_t threads_due_ = 0;

    Mutex mutex_;
    std::vector<std::weak_ptr<Watch>> watches_;
};

}  // namespace vkpulse
