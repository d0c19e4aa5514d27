#include "api/instance.h"

#include <algorithm>
#include <vector>

#include "api/extensions.h"
#include "api/interface.h"
#include "common/handle_map.h"
#include "core/session.h"

namespace vkpulse {
namespace {

constinit Immortal<HandleMap<Instance, 4>> instances;

Instance load_instance(VkInstance handle, PFN_vkGetInstanceProcAddr lookup, const VkApplicationInfo* application) {
    Instance instance{handle, lookup,
                      std::max(application != nullptr ? application->apiVersion : 0, VK_API_VERSION_1_0)};
#define VKPULSE_LOAD(name) instance.name = reinterpret_cast<PFN_vk##name>(lookup(handle, "vk" #name))
    VKPULSE_LOAD(DestroyInstance);
    VKPULSE_LOAD(EnumerateDeviceExtensionProperties);
    VKPULSE_LOAD(GetPhysicalDeviceFeatures2);
    VKPULSE_LOAD(GetPhysicalDeviceImageFormatProperties);
    VKPULSE_LOAD(GetPhysicalDeviceProperties);
    VKPULSE_LOAD(GetPhysicalDeviceProperties2);
    VKPULSE_LOAD(GetPhysicalDeviceMemoryProperties);
    VKPULSE_LOAD(GetPhysicalDeviceQueueFamilyProperties);
#undef VKPULSE_LOAD
    if (instance.api_version < VK_API_VERSION_1_1) {
        instance.GetPhysicalDeviceProperties2 =
            reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(lookup(handle, "vkGetPhysicalDeviceProperties2KHR"));
        if (const PFN_vkVoidFunction older = lookup(handle, "vkGetPhysicalDeviceFeatures2KHR"))
            instance.GetPhysicalDeviceFeatures2 = reinterpret_cast<PFN_vkGetPhysicalDeviceFeatures2>(older);
    }
    return instance;
}

}  // namespace

Instance Instance::of(const void* dispatchable) {
    return instances->get(loader::dispatch_key(dispatchable));
}

VKAPI_ATTR VkResult VKAPI_CALL CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                                              VkInstance* handle) {
    auto* chain = loader::find_info<loader::InstanceCreateInfo>(info->pNext, loader::kLinkInfo);
    if (chain == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    const loader::InstanceLink link = *chain->link;
    const auto create = [&](const VkInstanceCreateInfo& attempt) {
        chain->link = link.next;
        const auto next =
            reinterpret_cast<PFN_vkCreateInstance>(link.get_instance_proc_addr(nullptr, "vkCreateInstance"));
        return next(&attempt, allocator, handle);
    };

    // On Vulkan 1.0, the device extensions that the layer asks for depend on these.
    // The loader leaves them out for a driver that lacks them.
    VkInstanceCreateInfo extended = *info;
    std::vector<const char*> extensions;
    if (info->pApplicationInfo == nullptr || info->pApplicationInfo->apiVersion < VK_API_VERSION_1_1) {
        essential([&] {
            enable_extension(extended, extensions, VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME);
            if (!Settings::allows_replacements()) return;
            enable_extension(extended, extensions, VK_KHR_DEVICE_GROUP_CREATION_EXTENSION_NAME);
        });
    }
    essential([&] {
        for (const Feature& feature : enabled_features()) {
            const char* const name = feature.instance_extension != nullptr ? feature.instance_extension() : nullptr;
            if (name != nullptr) enable_extension(extended, extensions, name);
        }
    });
    const VkResult result = create(extended);
    if (result != VK_SUCCESS) return result;

    Instance instance = load_instance(*handle, link.get_instance_proc_addr, info->pApplicationInfo);
    instance.has_allocator = allocator != nullptr;
    if (essential([&] {
            instance.session = &Session::current();
            instance.session->features.each([&](ProcessFeature& feature) { feature.instance_created(link); });
            instances->set(loader::dispatch_key(*handle), instance);
        })) {
        instance.session->add_instance();
        return VK_SUCCESS;
    }
    // The loader takes down what it built. It would free some of that twice if the layer did so too.
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

VKAPI_ATTR void VKAPI_CALL DestroyInstance(VkInstance handle, const VkAllocationCallbacks* allocator) {
    if (handle == VK_NULL_HANDLE) return;
    guarded([&] { Session::remove_devices_of(handle); });
    const Instance instance = instances->take(loader::dispatch_key(handle));
    if (instance.session != nullptr) instance.session->remove_instance();
    if (instance.DestroyInstance != nullptr) instance.DestroyInstance(handle, allocator);
}

}  // namespace vkpulse
