// Where the loader, and through it the program, finds the layer's functions.
#include <registry.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <unordered_map>

#include "api/frame_support.h"
#include "api/instance.h"
#include "api/interface.h"
#include "common/system.h"
#include "core/device.h"
#include "hooks/hooks.h"
#include "loader/device_creation.h"
#include "tuning/entry_points.h"

namespace vkpulse {
namespace {

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL GetDeviceProcAddr(VkDevice handle, const char* name);

using HookTable = std::unordered_map<std::string_view, PFN_vkVoidFunction>;

const HookTable* device_hooks = nullptr;

const HookTable* collect_device_hooks() {
    HookTable table;
    // Later families replace the generated forwarders.
    for (const Hooks& family :
         {forwarder_hooks(), barrier_hooks(), command_buffer_hooks(), copy_hooks(), dispatch_hooks(), label_hooks(),
          pass_hooks(), pipeline_hooks(), queue_hooks(), resource_hooks(), wait_hooks(),
          Hooks{VKPULSE_HOOK(GetDeviceProcAddr), VKPULSE_HOOK(DestroyDevice)}}) {
        for (const Hook& hook : family) table[hook.name] = hook.function;
    }
    for (const Feature& feature : enabled_features()) {
        if (feature.hooks == nullptr) continue;
        for (const Hook& hook : feature.hooks()) *hook.earlier = std::exchange(table[hook.name], hook.function);
    }
#define VKPULSE_ALIAS(alias, name, version) {"vk" #alias, "vk" #name},
    for (const auto& [alias, name] :
         std::initializer_list<std::pair<const char*, const char*>>{VKPULSE_COMMAND_ALIASES(VKPULSE_ALIAS)}) {
        if (table.contains(name)) table.emplace(alias, table.at(name));
    }
#undef VKPULSE_ALIAS
    return new HookTable(std::move(table));
}

// A layer that was loaded without any lacks even libstdc++'s spare memory for exceptions, and could not throw.
bool has_memory() {
    void* volatile probe = std::malloc(1);
    const bool granted = probe != nullptr;
    std::free(probe);
    return granted;
}

// A command is offered only where the next layer has it, since programs test for features that way.
template <typename OnUnknown>
PFN_vkVoidFunction intercept(std::string_view name, PFN_vkVoidFunction next, const OnUnknown& unknown_command) {
    if (next == nullptr) return nullptr;
    if (const auto hook = device_hooks->find(name); hook != device_hooks->end()) return hook->second;
    if (name.starts_with("vkCmd") || name.starts_with("vkQueueSubmit")) essential(unknown_command);
    return next;
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL GetDeviceProcAddr(VkDevice handle, const char* name) {
    Device& device = Device::of(handle);
    if (device.capabilities.is_addition(name)) return nullptr;
    return intercept(name, device.next.GetDeviceProcAddr(handle, name), [&] { device.check_unknown_command(name); });
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL GetInstanceProcAddr(VkInstance handle, const char* name) {
    for (const Hook& hook : {VKPULSE_HOOK(GetInstanceProcAddr), VKPULSE_HOOK(CreateInstance),
                             VKPULSE_HOOK(DestroyInstance), VKPULSE_HOOK(CreateDevice)}) {
        if (hook.name == name) return hook.function;
    }
    if (handle == VK_NULL_HANDLE) return nullptr;
    const Instance instance = Instance::of(handle);
    if (instance.lookup == nullptr) return nullptr;
    for (const Hook& hook : {VKPULSE_HOOK(EnumerateDeviceExtensionProperties), VKPULSE_HOOK(GetPhysicalDeviceFeatures2),
                             VKPULSE_HOOK_AS(GetPhysicalDeviceFeatures2KHR, GetPhysicalDeviceFeatures2)}) {
        if (hook.name == name && instance.lookup(handle, name) != nullptr) return hook.function;
    }
    return intercept(name, instance.lookup(handle, name), [&] { Session::current().add_unknown_command(name); });
}

}  // namespace
}  // namespace vkpulse

extern "C" __attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(vkpulse::loader::Negotiation* negotiation) {
    using namespace vkpulse;
    if (negotiation->interface_version < loader::kInterfaceVersion) return VK_ERROR_INITIALIZATION_FAILED;
    set_reserve_aside();
    if (!has_memory() || !essential([] {
            [[maybe_unused]] static const HookTable* const once = device_hooks = collect_device_hooks();
        })) {
        warn("there is no memory for the layer, so nothing is profiled.");
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    negotiation->interface_version = loader::kInterfaceVersion;
    negotiation->get_instance_proc_addr = GetInstanceProcAddr;
    negotiation->get_device_proc_addr = GetDeviceProcAddr;
    negotiation->get_physical_device_proc_addr = nullptr;
    if (guarded([&] {
            if (!Settings::tuning_file().empty()) tuning::interpose(*negotiation, Settings::profiles());
        })) {
        return VK_SUCCESS;
    }
    warn("there is no memory for the tuning file, so the program runs untuned.");
    return Settings::profiles() ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}
