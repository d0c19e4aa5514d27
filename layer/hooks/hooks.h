// Each family of commands lists its hooks under their newest names; aliases follow from the registry.
#pragma once

#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

namespace vkpulse {

struct Hook {
    std::string_view name;
    PFN_vkVoidFunction function;
    PFN_vkVoidFunction* earlier = nullptr;  // Receives the hook that this one replaces; see wrapping.h.
};
using Hooks = std::vector<Hook>;

// The inner cast makes the compiler check the signature.
#define VKPULSE_HOOK_AS(name, ...)                                                               \
    Hook {                                                                                       \
        "vk" #name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_vk##name>(__VA_ARGS__)) \
    }
#define VKPULSE_HOOK(name) VKPULSE_HOOK_AS(name, name)

Hooks barrier_hooks();
Hooks command_buffer_hooks();
Hooks copy_hooks();
Hooks dispatch_hooks();
Hooks forwarder_hooks();
Hooks frame_hooks();
Hooks geometry_hooks();
Hooks label_hooks();
Hooks memory_hooks();
Hooks pass_hooks();
Hooks pipeline_hooks();
Hooks queue_hooks();
Hooks resource_hooks();
Hooks wait_hooks();

}  // namespace vkpulse
