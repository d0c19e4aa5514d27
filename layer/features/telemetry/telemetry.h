// A device's part in the slow readings: its memory, and whether its sensors and the threads are worth reading.
#pragma once

#include <memory>

#include "core/device.h"
#include "features/telemetry/activity.h"
#include "features/telemetry/memory.h"
#include "features/telemetry/monitor.h"

namespace vkpulse {

class Telemetry final : public DeviceFeature {
  public:
    static Telemetry& of(const Device& device) { return *device.features.find<Telemetry>(); }

    explicit Telemetry(Device& device);

    void poll() override;
    void device_closed() override;
    void program_exits() override;

    MemoryUse memory;

  private:
    Device& device_;
    Monitor& monitor_;
    std::shared_ptr<Monitor::Watch> watch_;
    Activity activity_;
};

}  // namespace vkpulse
