#include "features/telemetry/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "common/mutex.h"

namespace vkpulse {
namespace {

using schema::Quantity;

constexpr uint32_t kNvidia = 0x10de;
constexpr int kGraphicsClock = 0;
constexpr int kMemoryClock = 2;
constexpr int kDieTemperature = 0;

using Handle = struct NvmlDevice*;

constinit Mutex mutex;
constinit bool closed = false;

// A forked child inherits neither a usable library nor, perhaps, a free lock.
constinit std::atomic<pid_t> user = 0;

// Every function of the library returns zero for success.
template <typename... Arguments>
bool call(void* function, Arguments... arguments) {
    const std::scoped_lock lock(mutex);
    return function != nullptr && !closed && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

std::string spelled(const std::array<uint8_t, 16>& uuid) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string text = "GPU-";
    for (size_t i = 0; i < uuid.size(); ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
        text.append({kDigits[uuid[i] >> 4], kDigits[uuid[i] & 15]});
    }
    return text;
}

template <typename Number, typename... Arguments>
Sensor sensor(Quantity quantity, int64_t unit, void* function, Arguments... arguments) {
    return {quantity, schema::SensorSource::Nvml, [=]() -> std::optional<Sensor::Value> {
                Number value = 0;
                if (!call(function, arguments..., &value)) return std::nullopt;
                return Sensor::Value{static_cast<int64_t>(value) * unit};
            }};
}

}  // namespace

std::vector<Sensor> find_nvml_sensors(const GpuIdentity& gpu) {
    if (gpu.description.vendor != kNvidia) return {};
    if (pid_t first = 0; !user.compare_exchange_strong(first, getpid()) && first != getpid()) return {};
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (library == nullptr) return {};
    const auto find = [library](const char* name) { return dlsym(library, name); };

    Handle device = nullptr;
    const bool found = call(find("nvmlInit_v2")) &&
                       (call(find("nvmlDeviceGetHandleByUUID"), spelled(gpu.description.uuid).c_str(), &device) ||
                        call(find("nvmlDeviceGetHandleByPciBusId_v2"), gpu.pci_address.c_str(), &device));
    if (!found) return {};
    void* clock = find("nvmlDeviceGetClockInfo");
    void* reasons = find("nvmlDeviceGetCurrentClocksEventReasons");
    if (reasons == nullptr) reasons = find("nvmlDeviceGetCurrentClocksThrottleReasons");
    return {
        sensor<unsigned>(Quantity::Clock, 1'000'000, clock, device, kGraphicsClock),
        sensor<unsigned>(Quantity::MemoryClock, 1'000'000, clock, device, kMemoryClock),
        sensor<unsigned>(Quantity::Temperature, 1000, find("nvmlDeviceGetTemperature"), device, kDieTemperature),
        sensor<unsigned long long>(Quantity::Throttle, 1, reasons, device),
    };
}

void close_nvml() {
    if (const pid_t first = user; first != 0 && first != getpid()) return;
    const std::scoped_lock lock(mutex);
    closed = true;
}

}  // namespace vkpulse
