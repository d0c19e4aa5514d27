// NVIDIA's driver shows its sensors only through its management library.
#pragma once

#include "features/telemetry/sensors.h"

namespace vkpulse {

// It loads a library, so the caller must hold no lock that a program's constructor or destructor could want.
std::vector<Sensor> find_nvml_sensors(const GpuIdentity& gpu);

// Waits for a call that is under way, and allows no more: the library's destructors are about to run.
void close_nvml();

}  // namespace vkpulse
