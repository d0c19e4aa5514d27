// Finds the files and calls that give one GPU's clock and temperature.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "format/frame_schema.h"

namespace vkpulse {

struct Sensor {
    struct Value {
        int64_t number = 0;
        std::string text;
    };

    schema::Quantity quantity;
    schema::SensorSource source;
    std::function<std::optional<Value>()> read;
    int64_t due = 0;
    int64_t latest_cost = 0;
};

struct GpuIdentity {
    schema::Device description;
    std::string pci_address;
};

// `root` stands for /sys.
std::vector<Sensor> find_file_sensors(const std::string& root, const GpuIdentity& gpu);

}  // namespace vkpulse
