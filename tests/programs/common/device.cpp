#include "common/device.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>

#include "common/read_only.h"

namespace {

template <class Item>
std::vector<Item> enumerate(auto list, auto... parents) {
    uint32_t count = 0;
    list(parents..., &count, nullptr);
    std::vector<Item> items(count);
    list(parents..., &count, items.data());
    return items;
}

VkPhysicalDeviceProperties properties_of(VkPhysicalDevice physical) {
    VkPhysicalDeviceProperties properties{};
    vkGetPhysicalDeviceProperties(physical, &properties);
    return properties;
}

VkPhysicalDevice choose_physical_device(VkInstance instance) {
    const auto all = enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, instance);
    if (all.empty()) {
        throw std::runtime_error("there is no Vulkan device");
    }
    const auto gpu = std::ranges::find_if(
        all, [](auto physical) { return properties_of(physical).deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU; });
    return gpu == all.end() ? all.front() : *gpu;
}

uint32_t choose_family(VkPhysicalDevice physical, const Needs& needs) {
    constexpr VkQueueFlags general = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
    const auto families = enumerate<VkQueueFamilyProperties>(vkGetPhysicalDeviceQueueFamilyProperties, physical);
    for (uint32_t index = 0; index < families.size(); ++index) {
        const VkQueueFlags flags = families[index].queueFlags;
        const bool fits = needs.transfer_only ? (flags & ~VK_QUEUE_SPARSE_BINDING_BIT) == VK_QUEUE_TRANSFER_BIT
                                              : (flags & general) == general;
        if (fits && families[index].queueCount >= needs.queues) {
            return index;
        }
    }
    throw Unsupported(needs.transfer_only ? "the device has no transfer-only queue" : "the device has too few queues");
}

std::vector<const char*> choose_extensions(VkPhysicalDevice physical, const Needs& needs) {
    std::vector<const char*> names;
    if (needs.shader_object) {
        names.push_back(VK_EXT_SHADER_OBJECT_EXTENSION_NAME);
    }
    if (needs.maintenance5) {
        names.push_back(VK_KHR_MAINTENANCE_5_EXTENSION_NAME);
    }
    if (needs.frame_boundary) {
        names.push_back(VK_EXT_FRAME_BOUNDARY_EXTENSION_NAME);
    }
    if (needs.ray_tracing) {
        names.push_back(VK_KHR_RAY_TRACING_PIPELINE_EXTENSION_NAME);
        names.push_back(VK_KHR_ACCELERATION_STRUCTURE_EXTENSION_NAME);
        names.push_back(VK_KHR_DEFERRED_HOST_OPERATIONS_EXTENSION_NAME);
    }
    if (needs.extension != nullptr) {
        names.push_back(needs.extension);
        if (names.back() == std::string_view(VK_EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION_NAME)) {
            names.push_back(VK_KHR_PIPELINE_LIBRARY_EXTENSION_NAME);
        }
    }
    const auto offered = enumerate<VkExtensionProperties>(vkEnumerateDeviceExtensionProperties, physical, nullptr);
    for (const std::string_view name : names) {
        if (std::ranges::none_of(offered, [&](const auto& extension) { return name == extension.extensionName; })) {
            throw Unsupported("the device lacks " + std::string(name));
        }
    }
    return names;
}

struct CreateInfo {
    VkDeviceCreateInfo device;
    VkPhysicalDeviceFeatures core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceShaderObjectFeaturesEXT shader_object;
    VkPhysicalDeviceMaintenance5Features maintenance5;
    VkPhysicalDeviceRayTracingPipelineFeaturesKHR ray_tracing;
    VkPhysicalDeviceFrameBoundaryFeaturesEXT boundary;
    VkDeviceGroupDeviceCreateInfo group;
    VkBaseInStructure unknown;

    void enable(const Needs& needs) {
        const auto link = [this](auto& features, VkStructureType type, VkBool32& feature, bool wanted) {
            if (wanted && features.sType != type) {
                features.sType = type;
                features.pNext = const_cast<void*>(device.pNext);
                device.pNext = &features;
            }
            feature = wanted;
        };
        device.pNext = needs.features;
        device.pEnabledFeatures = &core;
        core.pipelineStatisticsQuery = needs.statistics;
        link(v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, v11.multiview, needs.multiview);
        link(v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, v12.timelineSemaphore, needs.timeline);
        link(v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, v12.bufferDeviceAddress, needs.ray_tracing);
        link(v13, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, v13.synchronization2, needs.synchronization2);
        link(v13, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, v13.dynamicRendering, needs.dynamic_rendering);
        link(shader_object, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT, shader_object.shaderObject,
             needs.shader_object);
        link(maintenance5, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_5_FEATURES, maintenance5.maintenance5,
             needs.maintenance5);
        link(boundary, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FRAME_BOUNDARY_FEATURES_EXT, boundary.frameBoundary,
             needs.frame_boundary);
        link(ray_tracing, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_RAY_TRACING_PIPELINE_FEATURES_KHR,
             ray_tracing.rayTracingPipeline, needs.ray_tracing);
        if (needs.unknown_structure) {
            unknown = {unknown_type, static_cast<const VkBaseInStructure*>(device.pNext)};
            device.pNext = &unknown;
        }
    }

    // It comes first, since the loader writes to the structure before it.
    void join(const std::vector<VkPhysicalDevice>& gpus) {
        group = {VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO, device.pNext, count_of(gpus), gpus.data()};
        device.pNext = &group;
    }
};

}  // namespace

Instance create_instance(bool vulkan_1_0) {
    static void* const loader = dlopen("libvulkan.so.1", RTLD_NOW);
    if (loader == nullptr) {
        throw std::runtime_error("the Vulkan loader, libvulkan.so.1, is not installed");
    }
    const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = vulkan_1_0 ? VK_API_VERSION_1_0 : VK_API_VERSION_1_3};
    const char* const extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application,
                                    .enabledExtensionCount = vulkan_1_0 ? 0U : 1U,
                                    .ppEnabledExtensionNames = &extension};
    VkInstance instance{};
    check(reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &instance));

    // These are the loader's trampolines, which serve every instance and device.
    static std::once_flag loaded;
    std::call_once(loaded, [&] {
#define LOAD(name) vk##name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name));
        INSTANCE_FUNCTIONS(LOAD)
        DEVICE_FUNCTIONS(LOAD)
#undef LOAD
    });
    return {instance, [](VkInstance finished) { vkDestroyInstance(finished, nullptr); }};
}

Device::Device(const Needs& needs, Instance shared_instance)
    : needs(needs),
      instance(shared_instance ? std::move(shared_instance) : create_instance(needs.vulkan_1_0)),
      physical(choose_physical_device(instance.get())),
      properties(properties_of(physical)),
      family(choose_family(physical, needs)),
      queues(needs.queues) {
    // RenderDoc offers only 1.2 on some drivers.
    const uint32_t minor = needs.synchronization2 || needs.dynamic_rendering ? 3 : 2;
    if (!needs.vulkan_1_0 && VK_API_VERSION_MINOR(properties.apiVersion) < minor) {
        throw Unsupported("the device lacks Vulkan 1." + std::to_string(minor));
    }
    const auto extensions = choose_extensions(physical, needs);
    const std::vector<float> priorities(needs.queues, 1);
    const VkDeviceQueueCreateInfo queue_info{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                             .queueFamilyIndex = family,
                                             .queueCount = needs.queues,
                                             .pQueuePriorities = priorities.data()};
    const std::vector gpus(needs.gpus, physical);
    const ReadOnly<CreateInfo> sealed([&](CreateInfo& info) {
        info.device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                       .queueCreateInfoCount = 1,
                       .pQueueCreateInfos = &queue_info,
                       .enabledExtensionCount = count_of(extensions),
                       .ppEnabledExtensionNames = extensions.data()};
        info.enable(needs);
        if (gpus.size() > 1) {
            info.join(gpus);
        }
    });
    const VkResult result = vkCreateDevice(physical, &sealed->device, needs.allocator, &handle);
    if (result == VK_ERROR_FEATURE_NOT_PRESENT) {
        throw Unsupported("the device lacks a feature");
    }
    check(result);
    for (uint32_t index = 0; index < needs.queues; ++index) {
        vkGetDeviceQueue(handle, family, index, &queues[index]);
    }
    create_layouts();
}

// There is no wait for idle here: it would give a layer a last chance that real programs do not give.
Device::~Device() {
    std::for_each(destructors_.rbegin(), destructors_.rend(), [](const auto& destroy) { destroy(); });
    vkDestroyDevice(handle, needs.allocator);
}

void Device::create_layouts() {
    const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_ALL};
    set_layout = create(
        vkCreateDescriptorSetLayout, vkDestroyDescriptorSetLayout,
        {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &binding});
    layout = create(vkCreatePipelineLayout, vkDestroyPipelineLayout,
                    {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                     .setLayoutCount = 1,
                     .pSetLayouts = &set_layout,
                     .pushConstantRangeCount = 1,
                     .pPushConstantRanges = &push_range});
}

VkDeviceMemory Device::allocate(const VkMemoryRequirements& requirements, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties memory{};
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    const VkMemoryAllocateFlagsInfo addressable{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
        const bool allowed = (requirements.memoryTypeBits & (1U << type)) != 0;
        if (allowed && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
            return create(vkAllocateMemory, vkFreeMemory,
                          {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                           .pNext = needs.ray_tracing ? &addressable : nullptr,
                           .allocationSize = requirements.size,
                           .memoryTypeIndex = type});
        }
    }
    throw Unsupported("the device lacks a memory type");
}

void Device::call_directly() const {
#define LOAD(name) vk##name = reinterpret_cast<PFN_vk##name>(vkGetDeviceProcAddr(handle, "vk" #name));
    DEVICE_FUNCTIONS(LOAD)
#undef LOAD
}

void Device::set_name(VkObjectType type, uint64_t object, const std::string& name) const {
    if (!needs.vulkan_1_0) {
        const VkDebugUtilsObjectNameInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                                 .objectType = type,
                                                 .objectHandle = object,
                                                 .pObjectName = name.c_str()};
        check(vkSetDebugUtilsObjectNameEXT(handle, &info));
    }
}
