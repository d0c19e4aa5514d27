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

}  // namespace vkpulse
