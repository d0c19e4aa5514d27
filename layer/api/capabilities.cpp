#include "api/capabilities.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "api/extensions.h"
#include "common/settings.h"

namespace vkpulse {
namespace {

struct ExtensionCommand {
    std::string_view command;
    std::string_view extension;
};

// Of every extension that a DeviceRequest may add.
constexpr auto kAddedCommands = std::to_array<ExtensionCommand>({
    {"vkGetCalibratedTimestampsKHR", VK_KHR_CALIBRATED_TIMESTAMPS_EXTENSION_NAME},
    {"vkGetCalibratedTimestampsEXT", VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME},
    {"vkResetQueryPoolEXT", VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME},
    {"vkGetPipelineExecutablePropertiesKHR", VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
    {"vkGetPipelineExecutableStatisticsKHR", VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
    {"vkGetPipelineExecutableInternalRepresentationsKHR", VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
    {"vkGetBufferDeviceAddressKHR", VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME},
    {"vkGetBufferOpaqueCaptureAddressKHR", VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME},
    {"vkGetDeviceMemoryOpaqueCaptureAddressKHR", VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME},
    {"vkGetDeviceGroupPeerMemoryFeaturesKHR", VK_KHR_DEVICE_GROUP_EXTENSION_NAME},
    {"vkCmdSetDeviceMaskKHR", VK_KHR_DEVICE_GROUP_EXTENSION_NAME},
    {"vkCmdDispatchBaseKHR", VK_KHR_DEVICE_GROUP_EXTENSION_NAME},
});

bool spans_gpus(const VkDeviceCreateInfo& info) {
    const auto* group =
        find_in_chain<VkDeviceGroupDeviceCreateInfo>(info.pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
    return group != nullptr && group->physicalDeviceCount > 1;
}

template <typename Features>
bool is_enabled(const VkDeviceCreateInfo& info, VkStructureType type, VkBool32 Features::* feature) {
    const auto* features = find_in_chain<Features>(info.pNext, type);
    return features != nullptr && features->*feature == VK_TRUE;
}

void note_robustness(const VkDeviceCreateInfo& info, Capabilities& capabilities) {
    using Second = VkPhysicalDeviceRobustness2FeaturesKHR;
    constexpr VkStructureType kSecond = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_KHR;
    const auto* all =
        find_in_chain<VkPhysicalDeviceFeatures2>(info.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    const VkPhysicalDeviceFeatures* core = all != nullptr ? &all->features : info.pEnabledFeatures;
    if (core != nullptr && core->robustBufferAccess == VK_TRUE)
        capabilities.buffer_robustness = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS;
    if (is_enabled(info, kSecond, &Second::robustBufferAccess2))
        capabilities.buffer_robustness = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_2;
    if (is_enabled(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_IMAGE_ROBUSTNESS_FEATURES,
                   &VkPhysicalDeviceImageRobustnessFeatures::robustImageAccess) ||
        is_enabled(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                   &VkPhysicalDeviceVulkan13Features::robustImageAccess)) {
        capabilities.image_robustness = VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_ROBUST_IMAGE_ACCESS;
    }
    if (is_enabled(info, kSecond, &Second::robustImageAccess2))
        capabilities.image_robustness = VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_ROBUST_IMAGE_ACCESS_2;
}

// A layer cannot ask the loader what else is in its chain, so this asks the library itself.
bool old_validation_is_loaded() {
    const char* path = nullptr;
    constexpr auto find = [](dl_phdr_info* library, size_t /*size*/, void* found) {
        if (!std::string_view(library->dlpi_name).ends_with("libVkLayer_khronos_validation.so")) return 0;
        *static_cast<const char**>(found) = library->dlpi_name;
        return 1;
    };
    void* library =
        dl_iterate_phdr(find, static_cast<void*>(&path)) != 0 ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (library == nullptr) return false;
    const auto enumerate =
        reinterpret_cast<PFN_vkEnumerateInstanceLayerProperties>(dlsym(library, "vkEnumerateInstanceLayerProperties"));
    uint32_t count = 1;
    VkLayerProperties layer{};
    const bool answered = enumerate != nullptr && enumerate(&count, &layer) >= VK_SUCCESS;
    dlclose(library);
    return answered && layer.specVersion < VK_MAKE_API_VERSION(0, 1, 3, 284);
}

}  // namespace

bool Capabilities::is_addition(std::string_view command) const {
    const auto* found = std::ranges::find(kAddedCommands, command, &ExtensionCommand::command);
    return found != kAddedCommands.end() &&
           std::ranges::find(added_extensions, found->extension) != added_extensions.end();
}

DeviceRequest::DeviceRequest(const Instance& instance, VkPhysicalDevice physical, const VkDeviceCreateInfo& original)
    : info_(original) {
    uint32_t count = 0;
    instance.EnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr);
    offered_.resize(count);
    instance.EnumerateDeviceExtensionProperties(physical, nullptr, &count, offered_.data());

    withdraw_boundary_feature(offered_, info_, arena_);
    plain_info_ = info_;

    capabilities_.instance = instance.handle;
    capabilities_.spans_gpus = spans_gpus(info_);
    note_robustness(info_, capabilities_);
    describe(instance, physical);
    list_families(instance, physical);
    capabilities_.frames = request_frame_support(instance, physical, offered_, info_, arena_);
    // In a group of GPUs, a query must run on only one of them.
    capabilities_.frames.statistics &= !capabilities_.spans_gpus;
    capabilities_.frames.allows_queries_in_passes &= !capabilities_.spans_gpus;
    capabilities_.frames.times_draws = draws_in_order(capabilities_.description.vendor, capabilities_.description.type);
    const auto uses = [this](Readback readback) {
        return std::ranges::any_of(capabilities_.families,
                                   [&](const Family& family) { return family.readback == readback; });
    };
    const bool measures_geometry = (capabilities_.frames.statistics && Settings::wants_geometry()) ||
                                   capabilities_.frames.allows_queries_in_passes;
    host_query_reset_ = (uses(Readback::Host) || measures_geometry) && add_host_query_reset();
    capabilities_.calibrated =
        ((host_query_reset_ && uses(Readback::Host)) || uses(Readback::Copy)) && add_calibration();
    add_shader_features(instance, physical);
}

Capabilities DeviceRequest::capabilities(bool additions_granted) const {
    Capabilities granted = capabilities_;
    granted.frames.statistics &= additions_granted;
    granted.frames.occlusion &= additions_granted;
    granted.calibrated &= additions_granted;
    granted.host_query_reset = host_query_reset_ && additions_granted;
    granted.creation_feedback &= additions_granted;
    granted.executables &= additions_granted;
    if (!additions_granted) {
        granted.shaders.abilities = 0;
        granted.added_extensions.clear();
    }
    for (Family& family : granted.families) {
        if (family.readback == Readback::Host && !granted.host_query_reset) {
            family.readback = Readback::None;
        }
    }
    return granted;
}

bool DeviceRequest::offers(std::string_view extension) const {
    return std::ranges::any_of(offered_, [&](const auto& offered) { return extension == offered.extensionName; });
}

bool Capabilities::supports(const VkImageCreateInfo& image) const {
    VkImageFormatProperties most{};
    return image_limits(frames.physical, image.format, image.imageType, image.tiling, image.usage, image.flags,
                        &most) == VK_SUCCESS &&
           image.extent.width <= most.maxExtent.width && image.extent.height <= most.maxExtent.height &&
           image.extent.depth <= most.maxExtent.depth && image.mipLevels <= most.maxMipLevels &&
           image.arrayLayers <= most.maxArrayLayers;
}

void DeviceRequest::describe(const Instance& instance, VkPhysicalDevice physical) {
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    const VkPhysicalDeviceProperties& basic = all.properties;
    instance.GetPhysicalDeviceProperties(physical, &all.properties);
    instance.GetPhysicalDeviceMemoryProperties(physical, &capabilities_.memory);
    capabilities_.image_limits = instance.GetPhysicalDeviceImageFormatProperties;
    const uint32_t version = capabilities_.api_version = std::min(instance.api_version, basic.apiVersion);

    VkPhysicalDeviceIDProperties identity{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCorePropertiesAMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
    VkPhysicalDeviceSubgroupProperties subgroup{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    const auto ask = [&](auto& properties, bool available) {
        if (available) properties.pNext = std::exchange(all.pNext, &properties);
    };
    ask(identity, version >= VK_API_VERSION_1_1);
    ask(subgroup, version >= VK_API_VERSION_1_1);
    ask(driver, version >= VK_API_VERSION_1_2 || offers(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME));
    ask(nvidia, offers(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME));
    ask(amd, offers(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME));
    ask(arm, offers(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME));
    if (all.pNext != nullptr && instance.GetPhysicalDeviceProperties2 != nullptr) {
        instance.GetPhysicalDeviceProperties2(physical, &all);
    }

    const uint32_t amd_units = amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
    capabilities_.description = {
        .uuid = std::to_array(identity.deviceUUID),
        .api_version = basic.apiVersion,
        .driver_version = basic.driverVersion,
        .vendor = basic.vendorID,
        .product = basic.deviceID,
        .type = basic.deviceType,
        .tick_period = std::bit_cast<uint32_t>(basic.limits.timestampPeriod),
        .lanes = (nvidia.shaderSMCount * nvidia.shaderWarpsPerSM * 32) +
                 (amd_units * amd.simdPerComputeUnit * amd.wavefrontsPerSimd * amd.wavefrontSize) +
                 (arm.shaderCoreCount * arm.shaderWarpsPerCore * subgroup.subgroupSize),
    };
    const bool in_compute = (subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    capabilities_.shaders = {.api_version = version,
                             .vendor = basic.vendorID,
                             .subgroup_size = subgroup.subgroupSize,
                             .subgroup_operations = in_compute ? subgroup.supportedOperations : 0,
                             .most_shared_bytes = basic.limits.maxComputeSharedMemorySize};
    if ((subgroup.supportedStages & VK_SHADER_STAGE_VERTEX_BIT) != 0)
        capabilities_.shaders.abilities |= protocol::ReplaceQuestion::kVertexSubgroups;
    if ((subgroup.supportedStages & VK_SHADER_STAGE_FRAGMENT_BIT) != 0)
        capabilities_.shaders.abilities |= protocol::ReplaceQuestion::kFragmentSubgroups;
    capabilities_.name = basic.deviceName;
    capabilities_.driver = driver.driverInfo;
    capabilities_.old_validation = old_validation_is_loaded();
    capabilities_.most_bound_sets = basic.limits.maxBoundDescriptorSets;
    capabilities_.most_storage_buffers = basic.limits.maxPerStageDescriptorStorageBuffers;
    capabilities_.tick_ns = basic.limits.timestampPeriod;
    capabilities_.overlaps_work = basic.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    capabilities_.defers_timestamps = !capabilities_.overlaps_work && basic.vendorID == VK_VENDOR_ID_MESA;
    // These count invocations as they run. NVIDIA's drivers work the number out from the grid, whatever the condition.
    constexpr uint32_t kAmd = 0x1002;
    constexpr uint32_t kIntel = 0x8086;
    capabilities_.statistics_follow_conditions =
        basic.vendorID == kAmd || basic.vendorID == kIntel || basic.vendorID == VK_VENDOR_ID_MESA;
}

void DeviceRequest::list_families(const Instance& instance, VkPhysicalDevice physical) {
    uint32_t count = 0;
    instance.GetPhysicalDeviceQueueFamilyProperties(physical, &count, nullptr);
    std::vector<VkQueueFamilyProperties> offered(count);
    instance.GetPhysicalDeviceQueueFamilyProperties(physical, &count, offered.data());

    // In a group of GPUs, a timestamp may be written by some and awaited on others.
    const bool has_clock = std::isnormal(capabilities_.tick_ns) && !capabilities_.spans_gpus;

    capabilities_.families.resize(count);
    for (const VkDeviceQueueCreateInfo& queues : std::span(info_.pQueueCreateInfos, info_.queueCreateInfoCount)) {
        Family& family = capabilities_.families.at(queues.queueFamilyIndex);
        family.flags = offered[queues.queueFamilyIndex].queueFlags;
        family.timestamp_bits = offered[queues.queueFamilyIndex].timestampValidBits;
        family.queues += queues.queueCount;
        if (!has_clock || family.timestamp_bits == 0) continue;
        if ((family.flags & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT)) != 0) {
            family.readback = Readback::Copy;
        } else if ((family.flags & VK_QUEUE_TRANSFER_BIT) != 0) {
            family.readback = Readback::Host;
        }
    }
}

bool DeviceRequest::add_extension(const char* name) {
    if (!offers(name)) return false;
    const uint32_t before = info_.enabledExtensionCount;
    enable_extension(info_, extensions_, name);
    if (info_.enabledExtensionCount > before) capabilities_.added_extensions.emplace_back(name);
    return true;
}

bool DeviceRequest::add_calibration() {
    return add_extension(VK_KHR_CALIBRATED_TIMESTAMPS_EXTENSION_NAME) ||
           add_extension(VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME);
}

bool DeviceRequest::add_host_query_reset() {
    return (capabilities_.api_version >= VK_API_VERSION_1_2 || add_extension(VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME)) &&
           add_feature_of_1_2(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES,
                              &VkPhysicalDeviceHostQueryResetFeatures::hostQueryReset,
                              &VkPhysicalDeviceVulkan12Features::hostQueryReset);
}

}  // namespace vkpulse
