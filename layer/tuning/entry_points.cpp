#include "tuning/entry_points.h"

#include "api/device_features.h"
#include "api/extensions.h"
#include "common/guarded.h"
#include "common/settings.h"
#include "tuning/tuned_device.h"

namespace vkpulse::tuning {
namespace {

struct Layer {
    Tuning tuning;
    Hooks hooks;
    PFN_vkGetInstanceProcAddr profiler = nullptr;  // Null if the next layer follows at once.
    PFN_vkGetDeviceProcAddr profiler_of_devices = nullptr;
    std::atomic<int> instances = 0;
};

struct NextInstance {
    VkInstance handle = VK_NULL_HANDLE;
    PFN_vkGetInstanceProcAddr lookup = nullptr;
    uint32_t api_version = 0;
    PFN_vkGetPhysicalDeviceProperties GetPhysicalDeviceProperties = nullptr;
    PFN_vkDestroyInstance DestroyInstance = nullptr;

    template <typename Function>
    Function load(const char* name) const {
        return reinterpret_cast<Function>(lookup(handle, name));
    }
};

Layer* layer = nullptr;
constinit Immortal<HandleMap<NextInstance, 4>> next_instances;

// A program that is done with Vulkan may forbid system calls, so this is only for one that still has an instance.
[[gnu::destructor]] void summarise_at_exit() {
    if (layer != nullptr && layer->instances > 0) guarded([] { layer->tuning.summarise(); });
}

VKAPI_ATTR VkResult VKAPI_CALL CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                                              VkInstance* handle) {
    auto* chain = loader::find_info<loader::InstanceCreateInfo>(info->pNext, loader::kLinkInfo);
    if (chain == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    NextInstance next{.lookup = layer->profiler};
    if (next.lookup == nullptr) next.lookup = std::exchange(chain->link, chain->link->next)->get_instance_proc_addr;
    const VkResult result = next.load<PFN_vkCreateInstance>("vkCreateInstance")(info, allocator, handle);
    if (result != VK_SUCCESS) return result;

    next.handle = *handle;
    next.api_version = info->pApplicationInfo != nullptr ? info->pApplicationInfo->apiVersion : 0;
    next.GetPhysicalDeviceProperties = next.load<PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties");
    next.DestroyInstance = next.load<PFN_vkDestroyInstance>("vkDestroyInstance");
    if (!essential([&] { next_instances->set(loader::dispatch_key(*handle), next); }))
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    ++layer->instances;
    return VK_SUCCESS;
}

VKAPI_ATTR void VKAPI_CALL DestroyInstance(VkInstance handle, const VkAllocationCallbacks* allocator) {
    if (handle == VK_NULL_HANDLE) return;
    const NextInstance next = next_instances->take(loader::dispatch_key(handle));
    if (next.lookup == nullptr) return;
    if (--layer->instances == 0) guarded([] { layer->tuning.summarise(); });
    next.DestroyInstance(handle, allocator);
}

// The winner was checked on this device, so the device has the features.
bool add_subgroup_control(VkDeviceCreateInfo& info, std::vector<const char*>& extensions, Arena& arena,
                          uint32_t api_version) {
    using All = VkPhysicalDeviceVulkan13Features;
    using Own = VkPhysicalDeviceSubgroupSizeControlFeatures;
    constexpr VkStructureType kAll = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    constexpr VkStructureType kOwn = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;
    if (api_version < VK_API_VERSION_1_1) return false;
    if (api_version < VK_API_VERSION_1_3)
        enable_extension(info, extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    if (find_in_chain<All>(info.pNext, kAll) != nullptr) {
        return enable_feature(info, kAll, &All::subgroupSizeControl, arena) &&
               enable_feature(info, kAll, &All::computeFullSubgroups, arena);
    }
    return enable_feature(info, kOwn, &Own::subgroupSizeControl, arena) &&
           enable_feature(info, kOwn, &Own::computeFullSubgroups, arena);
}

// What a command buffer has bound and pushed would depend on others.
bool inherits_state(const VkDeviceCreateInfo& info) {
    const std::span enabled(info.ppEnabledExtensionNames, info.enabledExtensionCount);
    if (std::ranges::count(enabled, std::string_view(VK_NV_COMMAND_BUFFER_INHERITANCE_EXTENSION_NAME)) == 0)
        return false;
    layer->tuning.note_not_applied("the program's command buffers inherit each other's state");
    return true;
}

VKAPI_ATTR VkResult VKAPI_CALL CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                                            const VkAllocationCallbacks* allocator, VkDevice* handle) {
    const auto* chain = loader::find_info<loader::DeviceCreateInfo>(info->pNext, loader::kLinkInfo);
    if (chain == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    loader::DeviceLink* const link = chain->link;
    const NextInstance instance = next_instances->get(loader::dispatch_key(physical));
    if (instance.GetPhysicalDeviceProperties == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    const bool profiles = layer->profiler != nullptr;
    const PFN_vkGetDeviceProcAddr lookup = profiles ? layer->profiler_of_devices : link->get_device_proc_addr;
    const auto next = reinterpret_cast<PFN_vkCreateDevice>(
        (profiles ? layer->profiler : link->get_instance_proc_addr)(instance.handle, "vkCreateDevice"));
    const auto create = [&, loaders_own = *handle](const VkDeviceCreateInfo& attempt) {
        *handle = loaders_own;
        loader::find_info<loader::DeviceCreateInfo>(attempt.pNext, loader::kLinkInfo)->link =
            profiles ? link : link->next;
        return next(physical, &attempt, allocator, handle);
    };

    VkPhysicalDeviceProperties properties{};
    instance.GetPhysicalDeviceProperties(physical, &properties);
    const uint32_t api_version = std::min(instance.api_version, properties.apiVersion);
    TunedDevice::Abilities abilities{.is_profiled = profiles};
    VkDeviceCreateInfo extended = *info;
    std::vector<const char*> extensions;
    Arena arena;
    guarded([&] {
        abilities.is_tuned = layer->tuning.is_for(properties) && !inherits_state(*info);
        abilities.controls_subgroups = abilities.is_tuned &&
                                       std::ranges::any_of(layer->tuning.file.winners, changes_subgroups) &&
                                       add_subgroup_control(extended, extensions, arena, api_version);
    });
    abilities.controls_subgroups = abilities.controls_subgroups && create(extended) == VK_SUCCESS;
    if (!abilities.controls_subgroups) {
        if (const VkResult result = create(*info); result != VK_SUCCESS) return result;
    }

    if (essential([&] {
            auto device = std::make_unique<TunedDevice>(layer->tuning, *handle, lookup, api_version, abilities);
            TunedDevice::by_key->set(loader::dispatch_key(*handle), device.get());
            std::ignore = device.release();
        })) {
        return VK_SUCCESS;
    }
    reinterpret_cast<PFN_vkDestroyDevice>(lookup(*handle, "vkDestroyDevice"))(*handle, allocator);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

VKAPI_ATTR void VKAPI_CALL DestroyDevice(VkDevice handle, const VkAllocationCallbacks* allocator) {
    if (handle == VK_NULL_HANDLE) return;
    const TunedDevice* device = TunedDevice::by_key->take(loader::dispatch_key(handle));
    const PFN_vkDestroyDevice destroy = device->next.DestroyDevice;
    delete device;
    destroy(handle, allocator);
}

// A command is offered only where the next layer has it, since programs test for features that way.
PFN_vkVoidFunction hook_or(PFN_vkVoidFunction next, std::string_view name) {
    const auto hook = std::ranges::find(layer->hooks, name, &Hook::name);
    return next != nullptr && hook != layer->hooks.end() ? hook->function : next;
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL GetDeviceProcAddr(VkDevice handle, const char* name) {
    TunedDevice& device = TunedDevice::of(handle);
    const PFN_vkVoidFunction next = device.next.GetDeviceProcAddr(handle, name);
    if (next != nullptr) essential([&] { device.check_command(name); });
    return hook_or(next, name);
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL GetInstanceProcAddr(VkInstance handle, const char* name) {
    for (const Hook& hook : {VKPULSE_HOOK(GetInstanceProcAddr), VKPULSE_HOOK(CreateInstance),
                             VKPULSE_HOOK(DestroyInstance), VKPULSE_HOOK(CreateDevice)}) {
        if (hook.name == name) return hook.function;
    }
    const NextInstance next = handle != nullptr ? next_instances->get(loader::dispatch_key(handle)) : NextInstance{};
    return next.lookup != nullptr ? hook_or(next.lookup(handle, name), name) : nullptr;
}

}  // namespace

void interpose(loader::Negotiation& negotiation, bool profiles) {
    [[maybe_unused]] static const Layer* const once = layer = [&] {
        Hooks hooks = device_hooks();
        hooks.insert(hooks.end(), {VKPULSE_HOOK(GetDeviceProcAddr), VKPULSE_HOOK(DestroyDevice)});
        return new Layer{Tuning(Settings::tuning_file()), std::move(hooks),
                         profiles ? negotiation.get_instance_proc_addr : nullptr, negotiation.get_device_proc_addr};
    }();
    negotiation.get_instance_proc_addr = GetInstanceProcAddr;
    negotiation.get_device_proc_addr = GetDeviceProcAddr;
}

}  // namespace vkpulse::tuning
