#include "features/telemetry/sensors.h"

#include <vulkan/vulkan_core.h>

#include <algorithm>

#include "common/files.h"

namespace vkpulse {
namespace {

using schema::Quantity;
using schema::SensorSource;

constexpr int64_t kMegahertz = 1'000'000;

class Finder {
  public:
    // Takes the first file that can be read, unless the quantity already has one.
    void number(Quantity quantity, SensorSource source, const std::string& pattern, int64_t unit = 1) {
        if (std::ranges::find(found, quantity, &Sensor::quantity) != found.end()) return;
        const std::vector<std::string> paths = matching_paths(pattern);
        const auto path = std::ranges::find_if(paths, [](const auto& one) { return read_number(one).has_value(); });
        if (path == paths.end()) return;
        found.push_back({quantity, source, [path = *path, unit]() -> std::optional<Sensor::Value> {
                             const std::optional<int64_t> value = read_number(path);
                             if (!value || *value > INT64_MAX / unit || *value < INT64_MIN / unit) return std::nullopt;
                             return Sensor::Value{*value * unit};
                         }});
    }

    // The controller parses these.
    void galcore(Quantity quantity, const std::string& pattern) {
        const std::vector<std::string> paths = matching_paths(pattern);
        if (paths.empty() || std::ranges::find(found, quantity, &Sensor::quantity) != found.end()) return;
        found.push_back({quantity, SensorSource::Galcore, [path = paths.front()]() -> std::optional<Sensor::Value> {
                             std::string text = read_start(path.c_str(), 512);
                             return text.empty() ? std::nullopt : std::optional(Sensor::Value{0, std::move(text)});
                         }});
    }

    std::vector<Sensor> found;
};

std::string escaped(const std::string& path) {
    std::string pattern;
    for (const char character : path) {
        if (std::string_view("*?[\\").find(character) != std::string_view::npos) pattern += '\\';
        pattern += character;
    }
    return pattern;
}

// A pattern for the GPU's folder on the PCI bus; empty if it has none, or if two could be meant.
std::string pci_folder(const std::string& sys, const GpuIdentity& gpu) {
    if (!gpu.pci_address.empty()) return sys + "/bus/pci/devices/" + gpu.pci_address;
    std::vector<std::string> folders = matching_paths(sys + "/class/drm/renderD*/device");
    std::erase_if(folders, [&](const std::string& folder) {
        return read_number(folder + "/vendor") != gpu.description.vendor ||
               read_number(folder + "/device") != gpu.description.product;
    });
    return folders.size() == 1 ? escaped(folders.front()) : "";
}

void find_on_bus(Finder& finder, const std::string& folder) {
    finder.number(Quantity::Clock, SensorSource::Hwmon, folder + "/hwmon/hwmon*/freq1_input");
    finder.number(Quantity::MemoryClock, SensorSource::Hwmon, folder + "/hwmon/hwmon*/freq2_input");
    finder.number(Quantity::Clock, SensorSource::Drm, folder + "/drm/card*/gt_act_freq_mhz", kMegahertz);
    finder.number(Quantity::Clock, SensorSource::Drm, folder + "/tile0/gt0/freq0/act_freq", kMegahertz);
    finder.number(Quantity::Temperature, SensorSource::Hwmon, folder + "/hwmon/hwmon*/temp*_input");
}

// A system on a chip has one GPU, which its device tree names.
void find_on_chip(Finder& finder, const std::string& sys) {
    for (const char* name : {"*gpu*", "*mali*", "*kgsl-3d*"}) {
        finder.number(Quantity::Clock, SensorSource::Devfreq, sys + "/class/devfreq/" + name + "/cur_freq");
    }
    for (const std::string& zone : matching_paths(sys + "/class/thermal/thermal_zone*")) {
        const std::string type = read_start((zone + "/type").c_str(), 64);
        if (type.find("gpu") == std::string::npos && type.find("GPU") == std::string::npos) continue;
        finder.number(Quantity::Temperature, SensorSource::Thermal, escaped(zone) + "/temp");
    }
    // Never `load`: reading it resets the GPU's counters.
    finder.galcore(Quantity::GalcoreIdle, sys + "/kernel/debug/gc/idle");
    if (std::ranges::find(finder.found, Quantity::Clock, &Sensor::quantity) == finder.found.end()) {
        finder.galcore(Quantity::GalcoreClock, sys + "/kernel/debug/gc/clk");
    }
}

}  // namespace

std::vector<Sensor> find_file_sensors(const std::string& root, const GpuIdentity& gpu) {
    const uint32_t type = gpu.description.type;
    // The machine's own sensors are not those of a driver that runs on the CPU.
    if (type == VK_PHYSICAL_DEVICE_TYPE_CPU && root == "/sys") return {};
    Finder finder;
    const std::string sys = escaped(root);
    if (const std::string folder = pci_folder(sys, gpu); !folder.empty()) find_on_bus(finder, folder);
    if (finder.found.empty() && type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) find_on_chip(finder, sys);
    return std::move(finder.found);
}

}  // namespace vkpulse
