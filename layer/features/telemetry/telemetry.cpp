#include "features/telemetry/telemetry.h"

#include "common/system.h"
#include "core/queue.h"

namespace vkpulse {

Telemetry::Telemetry(Device& device)
    : memory(device.stream, device.id, device.capabilities),
      device_(device),
      monitor_(*device.session.features.find<Monitor>()) {
    schema::Device description = device.capabilities.description;
    description.id = device.id;
    watch_ = monitor_.watch({description, device.capabilities.frames.pci_address});
}

void Telemetry::poll() {
    uint32_t batches = 0;
    bool in_flight = false;
    for (const auto& queue : device_.queues()) {
        batches += queue->accepted();
        in_flight |= queue->in_flight.unharvested() > 0;
    }
    const int64_t now = now_ns();
    watch_->working = activity_.working(now, batches, in_flight);
    watch_->has_frames = device_.has_frames.load();
    if (activity_.report_due(now, device_.stream.active())) memory.report();
}

void Telemetry::device_closed() {
    if (device_.has_frames && device_.stream.active()) monitor_.read_threads();
    memory.report();
}

void Telemetry::program_exits() {
    if (device_.has_frames) monitor_.read_threads();
}

}  // namespace vkpulse
