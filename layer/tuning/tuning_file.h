// The winners of `vkpulse tune`. docs/reference/tuning-format.md describes their file.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vkpulse::tuning {

inline constexpr size_t kMostFileBytes = 64 << 20;

using Groups = std::array<uint32_t, 3>;

struct DeviceId {
    uint32_t vendor = 0;
    uint32_t product = 0;
    uint32_t driver_version = 0;
    std::array<uint8_t, VK_UUID_SIZE> cache_uuid{};

    bool operator==(const DeviceId&) const = default;
};

struct Shader {
    uint32_t module = 0;  // Its index in the file.
    uint32_t subgroup_size = 0;
    uint32_t stage_flags = 0;
    std::string entry_point;
    std::vector<VkSpecializationMapEntry> constants;  // By id.
    std::vector<std::byte> constant_values;
};

struct Shape {
    struct Word {
        uint32_t index;
        uint32_t value;
    };

    Groups groups;
    Groups base_group;
    Groups tuned_groups;
    std::vector<Word> pushed;
};

struct Winner {
    std::string name;
    Shader original;
    Shader tuned;
    std::vector<Shape> shapes;
};

struct TuningFile {
    // Accepts what pycontrol/vkpulse/gpu/tuning.py accepts.
    static TuningFile decode(std::string_view bytes);

    std::string refusal;  // It follows the file's name in a sentence. A refused file has nothing else.
    DeviceId device;
    std::string device_name;
    std::vector<std::vector<uint32_t>> modules;
    std::vector<Winner> winners;
    uint32_t push_words = 0;  // No shape compares a later one.
};

}  // namespace vkpulse::tuning
