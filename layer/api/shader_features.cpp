// The part of a DeviceRequest that lets the layer look into shaders, and run others in their place.
#include <utility>

#include "api/capabilities.h"
#include "common/settings.h"

namespace vkpulse {

using protocol::ReplaceQuestion;

constexpr VkStructureType kMemoryModel = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES;

void DeviceRequest::add_shader_features(const Instance& instance, VkPhysicalDevice physical) {
    capabilities_.creation_feedback = capabilities_.api_version >= VK_API_VERSION_1_3 ||
                                      add_extension(VK_EXT_PIPELINE_CREATION_FEEDBACK_EXTENSION_NAME);
    const bool replaces = Settings::allows_replacements();
    if ((!replaces && !Settings::wants_executables()) || instance.GetPhysicalDeviceFeatures2 == nullptr) return;

    VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES};
    VkPhysicalDeviceShaderClockFeaturesKHR clocks{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR};
    using Executables = VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR;
    Executables executables{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
    VkPhysicalDeviceVulkanMemoryModelFeatures model{kMemoryModel};
    const auto ask = [&](auto& features, bool available) {
        if (available) features.pNext = std::exchange(all.pNext, &features);
    };
    ask(addresses,
        capabilities_.api_version >= VK_API_VERSION_1_2 || offers(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME));
    ask(model, capabilities_.api_version >= VK_API_VERSION_1_2 || offers(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME));
    ask(clocks, offers(VK_KHR_SHADER_CLOCK_EXTENSION_NAME));
    ask(executables, offers(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME));
    instance.GetPhysicalDeviceFeatures2(physical, &all);

    capabilities_.executables = Settings::wants_executables() && executables.pipelineExecutableInfo == VK_TRUE &&
                                add_extension(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME) &&
                                add_feature(executables.sType, &Executables::pipelineExecutableInfo);
    if (!replaces) return;

    uint32_t& abilities = capabilities_.shaders.abilities;
    if (addresses.bufferDeviceAddress == VK_TRUE && add_device_scope(model) && add_addresses()) {
        abilities |= ReplaceQuestion::kAddresses;
    }
    for (const auto& [clock, ability] :
         {std::pair(&VkPhysicalDeviceShaderClockFeaturesKHR::shaderSubgroupClock, ReplaceQuestion::kSubgroupClock),
          std::pair(&VkPhysicalDeviceShaderClockFeaturesKHR::shaderDeviceClock, ReplaceQuestion::kDeviceClock)}) {
        if (clocks.*clock == VK_TRUE && add_extension(VK_KHR_SHADER_CLOCK_EXTENSION_NAME) &&
            add_feature(clocks.sType, clock)) {
            abilities |= ability;
        }
    }
    for (const auto& [feature, ability] :
         {std::pair(&VkPhysicalDeviceFeatures::shaderInt64, ReplaceQuestion::kInt64),
          std::pair(&VkPhysicalDeviceFeatures::vertexPipelineStoresAndAtomics, ReplaceQuestion::kVertexStores),
          std::pair(&VkPhysicalDeviceFeatures::fragmentStoresAndAtomics, ReplaceQuestion::kFragmentStores)}) {
        if (all.features.*feature == VK_TRUE && enable_core_feature(info_, feature, arena_)) abilities |= ability;
    }
}

// Counters take atomics of device scope, which a program's choice of Vulkan's memory model would forbid.
bool DeviceRequest::add_device_scope(const VkPhysicalDeviceVulkanMemoryModelFeatures& offered) {
    using All = VkPhysicalDeviceVulkan12Features;
    using Own = VkPhysicalDeviceVulkanMemoryModelFeatures;
    const auto* all = find_in_chain<All>(info_.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    const auto* own = find_in_chain<Own>(info_.pNext, kMemoryModel);
    const bool chosen =
        (all != nullptr && all->vulkanMemoryModel == VK_TRUE) || (own != nullptr && own->vulkanMemoryModel == VK_TRUE);
    return !chosen ||
           (offered.vulkanMemoryModelDeviceScope == VK_TRUE &&
            add_feature_of_1_2(kMemoryModel, &Own::vulkanMemoryModelDeviceScope, &All::vulkanMemoryModelDeviceScope));
}

bool DeviceRequest::add_addresses() {
    // The older extension excludes the newer.
    const std::span enabled(info_.ppEnabledExtensionNames, info_.enabledExtensionCount);
    if (std::ranges::find(enabled, std::string_view(VK_EXT_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME)) != enabled.end()) {
        return false;
    }
    const uint32_t version = capabilities_.api_version;
    return !capabilities_.spans_gpus &&
           (version >= VK_API_VERSION_1_1 || add_extension(VK_KHR_DEVICE_GROUP_EXTENSION_NAME)) &&
           (version >= VK_API_VERSION_1_2 || add_extension(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME)) &&
           add_feature_of_1_2(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
                              &VkPhysicalDeviceBufferDeviceAddressFeatures::bufferDeviceAddress,
                              &VkPhysicalDeviceVulkan12Features::bufferDeviceAddress);
}

}  // namespace vkpulse
