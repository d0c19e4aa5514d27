#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "common/api.h"

// Only what a program asks for is enabled: a layer must add for itself whatever else it needs.
struct Needs {
    bool vulkan_1_0 = false;  // and no extensions, so no names
    bool timeline = false;
    bool synchronization2 = false;
    bool dynamic_rendering = false;
    bool multiview = false;
    bool statistics = false;
    bool shader_object = false;
    bool maintenance5 = false;
    bool ray_tracing = false;
    bool frame_boundary = false;
    bool transfer_only = false;
    uint32_t queues = 1;
    const char* extension = nullptr;
    void* features = nullptr;
    const VkAllocationCallbacks* allocator = nullptr;
    uint32_t gpus = 1;               // more are a group that lists the same one again
    bool unknown_structure = false;  // at the head of the chain
};

// No registry has it.
inline const auto unknown_type = static_cast<VkStructureType>(1999999000);

using Instance = std::shared_ptr<VkInstance_T>;

Instance create_instance(bool vulkan_1_0 = false);

// A logical device, on a real GPU where there is one. It destroys what was made through it.
class Device {
  public:
    explicit Device(const Needs& needs = {}, Instance shared_instance = nullptr);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    template <class Handle>
    using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

    template <class Handle>
    Handle own(Handle object, Destroy<Handle> destroy) {
        const std::scoped_lock lock(mutex_);
        destructors_.emplace_back([this, object, destroy] { destroy(handle, object, nullptr); });
        return object;
    }

    template <class Info, class Handle>
    Handle create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                  Destroy<Handle> destroy, const std::type_identity_t<Info>& info) {
        Handle object{};
        check(make(handle, &info, nullptr, &object));
        return own(object, destroy);
    }

    template <class Handle>
    Handle named(VkObjectType type, Handle object, const std::string& name) const {
        set_name(type, reinterpret_cast<uint64_t>(object), name);
        return object;
    }

    // For a command that api.h does not list.
    template <class Function>
    Function function(const char* name) const {
        return reinterpret_cast<Function>(vkGetDeviceProcAddr(handle, name));
    }

    VkDeviceMemory allocate(const VkMemoryRequirements& requirements, VkMemoryPropertyFlags wanted);

    // Calls skip the loader's trampolines from here on, so no other device can be used.
    void call_directly() const;

    Needs needs;
    Instance instance;
    VkPhysicalDevice physical{};
    VkPhysicalDeviceProperties properties{};
    VkDevice handle{};
    uint32_t family = 0;
    std::vector<VkQueue> queues;
    VkDescriptorSetLayout set_layout{};  // one storage buffer
    VkPipelineLayout layout{};           // that set, and Push

  private:
    void create_layouts();
    void set_name(VkObjectType type, uint64_t object, const std::string& name) const;

    std::mutex mutex_;
    std::vector<std::function<void()>> destructors_;
};

// The push constants of mix.comp.
struct Push {
    uint32_t first_word = 0;
    uint32_t counter = 0;  // changes the output but not the cost
    uint32_t extra_rounds = 0;
};

inline constexpr VkPushConstantRange push_range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Push)};
