// A layer that hands vkCreateDevice, and every device command that returns a VkResult, to `Handler::call`.
#pragma once

#include <registry.h>

#include <string_view>

#include "api/interface.h"

#define FAILING_NAME(name) name,
enum class Command : uint16_t { CreateDevice, VKPULSE_DEVICE_COMMANDS(FAILING_NAME) };
#undef FAILING_NAME

template <typename Handler>
class Chain {
  public:
    static VkResult negotiate(vkpulse::loader::Negotiation* offer) {
        offer->interface_version = vkpulse::loader::kInterfaceVersion;
        offer->get_instance_proc_addr = instance_function;
        offer->get_device_proc_addr = device_function;
        offer->get_physical_device_proc_addr = nullptr;
        return VK_SUCCESS;
    }

  private:
    template <Command Which, typename Function>
    struct Hook {
        static PFN_vkVoidFunction over(PFN_vkVoidFunction below, const char* /*name*/) { return below; }
    };

    template <Command Which, typename... Arguments>
    struct Hook<Which, VkResult (*)(Arguments...)> {
        static PFN_vkVoidFunction over(PFN_vkVoidFunction below, const char* text) {
            next = reinterpret_cast<decltype(next)>(below);
            name = text;
            return reinterpret_cast<PFN_vkVoidFunction>(call);
        }
        static VkResult call(Arguments... arguments) { return Handler::template call<Which>(name, next, arguments...); }

        static inline VkResult (*next)(Arguments...) = nullptr;
        static inline const char* name = nullptr;
    };

    static VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                                    VkInstance* created) {
        using namespace vkpulse::loader;
        auto* chain = find_info<InstanceCreateInfo>(info->pNext, kLinkInfo);
        next_instance_function = chain->link->get_instance_proc_addr;
        chain->link = chain->link->next;
        const VkResult result = reinterpret_cast<PFN_vkCreateInstance>(
            next_instance_function(nullptr, "vkCreateInstance"))(info, allocator, created);
        instance = *created;
        return result;
    }

    static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                                  const VkAllocationCallbacks* allocator, VkDevice* device) {
        using namespace vkpulse::loader;
        auto* chain = find_info<DeviceCreateInfo>(info->pNext, kLinkInfo);
        next_device_function = chain->link->get_device_proc_addr;
        chain->link = chain->link->next;
        const auto next = reinterpret_cast<PFN_vkCreateDevice>(next_instance_function(instance, "vkCreateDevice"));
        return Handler::template call<Command::CreateDevice>("vkCreateDevice", next, physical, info, allocator, device);
    }

    static PFN_vkVoidFunction device_function(VkDevice device, const char* text) {
        const std::string_view wanted = text;
        if (wanted == "vkGetDeviceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(device_function);
        const PFN_vkVoidFunction below = next_device_function(device, text);
        if (below == nullptr || wanted.starts_with("vkCmd")) return below;
#define FAILING_ALIAS(alias, name, version) \
    if (wanted == "vk" #alias) return Hook<Command::name, PFN_vk##name>::over(below, "vk" #name);
#define FAILING_COMMAND(name) FAILING_ALIAS(name, name, 0)
        VKPULSE_DEVICE_COMMANDS(FAILING_COMMAND)
        VKPULSE_COMMAND_ALIASES(FAILING_ALIAS)
#undef FAILING_COMMAND
#undef FAILING_ALIAS
        return below;
    }

    static PFN_vkVoidFunction instance_function(VkInstance handle, const char* text) {
        const std::string_view wanted = text;
        if (wanted == "vkGetInstanceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(instance_function);
        if (wanted == "vkCreateInstance") return reinterpret_cast<PFN_vkVoidFunction>(create_instance);
        if (wanted == "vkCreateDevice") return reinterpret_cast<PFN_vkVoidFunction>(create_device);
        return next_instance_function != nullptr ? next_instance_function(handle, text) : nullptr;
    }

    static inline VkInstance instance = VK_NULL_HANDLE;
    static inline PFN_vkGetInstanceProcAddr next_instance_function = nullptr;
    static inline PFN_vkGetDeviceProcAddr next_device_function = nullptr;
};
