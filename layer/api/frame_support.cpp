#include "api/frame_support.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <vector>

#include "api/device_features.h"
#include "common/guarded.h"
#include "common/settings.h"

namespace vkpulse {
namespace {

constexpr std::string_view kLayerName = "VK_LAYER_VKPULSE_profiler";
constexpr VkExtensionProperties kBoundaries{VK_EXT_FRAME_BOUNDARY_EXTENSION_NAME, VK_EXT_FRAME_BOUNDARY_SPEC_VERSION};
constexpr VkStructureType kBoundaryFeatures = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FRAME_BOUNDARY_FEATURES_EXT;

bool offers(std::span<const VkExtensionProperties> offered, std::string_view name) {
    return std::ranges::any_of(offered, [&](const auto& extension) { return name == extension.extensionName; });
}

bool enables(const VkDeviceCreateInfo& info, std::string_view name) {
    const std::span enabled(info.ppEnabledExtensionNames, info.enabledExtensionCount);
    return std::ranges::find(enabled, name) != enabled.end();
}

// A command of Vulkan 1.1, which a 1.0 instance has through an extension.
template <typename Function>
Function promoted(const Instance& instance, const char* core, const char* extension) {
    return reinterpret_cast<Function>(
        instance.lookup(instance.handle, instance.api_version >= VK_API_VERSION_1_1 ? core : extension));
}

std::string pci_address(const Instance& instance, VkPhysicalDevice physical) {
    VkPhysicalDevicePCIBusInfoPropertiesEXT bus{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &bus};
    instance.GetPhysicalDeviceProperties2(physical, &all);
    std::array<char, 40> text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", bus.pciDomain, bus.pciBus, bus.pciDevice,
                  bus.pciFunction);
    return text.data();
}

void add_queries(const Instance& instance, VkDeviceCreateInfo& info, Arena& arena, FrameSupport& support) {
    // A capture gets the program's own commands and nothing else. Per-tile blocks allow no queries.
    if (Settings::allows_captures() || enables(info, "VK_QCOM_tile_shading")) return;
    VkPhysicalDeviceFeatures offered{};
    reinterpret_cast<PFN_vkGetPhysicalDeviceFeatures>(instance.lookup(instance.handle, "vkGetPhysicalDeviceFeatures"))(
        support.physical, &offered);
    const auto add = [&](VkBool32 VkPhysicalDeviceFeatures::* feature) {
        return offered.*feature == VK_TRUE && enable_core_feature(info, feature, arena);
    };
    support.statistics = add(&VkPhysicalDeviceFeatures::pipelineStatisticsQuery);
    support.allows_queries_in_passes = Settings::wants_draws();
    support.occlusion = Settings::wants_draws() && add(&VkPhysicalDeviceFeatures::occlusionQueryPrecise);
}

// RenderDoc refuses a device with an extension that it does not know.
bool stands_in_for_boundaries() {
    return !Settings::allows_captures();
}

}  // namespace

// Vulkan does not say whether a GPU renders in tiles, so only the makers that are known not to are believed. Turnip
// writes a timestamp in a pass once for each tile, and keeps the last.
bool draws_in_order(uint32_t vendor, uint32_t type) {
    constexpr std::array kImmediate{0x10deU, 0x1002U, 0x8086U, 0x144dU};  // NVIDIA, AMD, Intel, Samsung.
    const bool is_software = type == VK_PHYSICAL_DEVICE_TYPE_CPU && (vendor == VK_VENDOR_ID_MESA || vendor == 0x1ae0);
    return is_software || std::ranges::find(kImmediate, vendor) != kImmediate.end();
}

void withdraw_boundary_feature(std::span<const VkExtensionProperties> offered, VkDeviceCreateInfo& info, Arena& arena) {
    if (offers(offered, kBoundaries.extensionName) || !stands_in_for_boundaries()) return;
    if (void* copy = make_writable(info.pNext, kBoundaryFeatures, arena)) {
        static_cast<VkPhysicalDeviceFrameBoundaryFeaturesEXT*>(copy)->frameBoundary = VK_FALSE;
    }
}

FrameSupport request_frame_support(const Instance& instance, VkPhysicalDevice physical,
                                   std::span<const VkExtensionProperties> offered, VkDeviceCreateInfo& info,
                                   Arena& arena) {
    FrameSupport support{.physical = physical, .boundaries = enables(info, kBoundaries.extensionName)};
    if (offers(offered, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
        support.read_budget = promoted<PFN_vkGetPhysicalDeviceMemoryProperties2>(
            instance, "vkGetPhysicalDeviceMemoryProperties2", "vkGetPhysicalDeviceMemoryProperties2KHR");
    }
    if (offers(offered, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME) && instance.GetPhysicalDeviceProperties2 != nullptr) {
        support.pci_address = pci_address(instance, physical);
    }
    add_queries(instance, info, arena, support);
    return support;
}

VKAPI_ATTR VkResult VKAPI_CALL EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char* layer,
                                                                  uint32_t* count, VkExtensionProperties* extensions) {
    const auto next = Instance::of(physical).EnumerateDeviceExtensionProperties;
    // For the layer's own name, the loader's part of the list is empty.
    if ((layer != nullptr && *layer != '\0' && layer != kLayerName) || !stands_in_for_boundaries())
        return next(physical, layer, count, extensions);

    uint32_t total = 0;
    if (const VkResult result = next(physical, layer, &total, nullptr); result != VK_SUCCESS) return result;
    std::vector<VkExtensionProperties> all;
    if (!essential([&] { all.resize(total + 1); })) return next(physical, layer, count, extensions);
    if (const VkResult result = next(physical, layer, &total, all.data()); result < VK_SUCCESS) return result;
    if (!offers({all.data(), total}, kBoundaries.extensionName)) all[total++] = kBoundaries;

    *count = extensions == nullptr ? total : std::min(*count, total);
    if (extensions != nullptr) std::copy_n(all.begin(), *count, extensions);
    return *count < total ? VK_INCOMPLETE : VK_SUCCESS;
}

VKAPI_ATTR void VKAPI_CALL GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2* features) {
    const Instance instance = Instance::of(physical);
    instance.GetPhysicalDeviceFeatures2(physical, features);
    const auto* asked = find_in_chain<VkPhysicalDeviceFrameBoundaryFeaturesEXT>(features->pNext, kBoundaryFeatures);
    if (asked != nullptr && stands_in_for_boundaries()) {
        const_cast<VkPhysicalDeviceFrameBoundaryFeaturesEXT*>(asked)->frameBoundary = VK_TRUE;
    }
}

}  // namespace vkpulse
