// Several queues on lavapipe's only one. Work runs in the order of its submits, so none may wait for a later one.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <mutex>
#include <string_view>

class ManyQueues {
  public:
    static constexpr uint32_t count = 4;

    static void load(VkDevice device, PFN_vkGetDeviceProcAddr find) {
        reinterpret_cast<PFN_vkGetDeviceQueue>(find(device, "vkGetDeviceQueue"))(device, 0, 0, &real);
    }

    // What to offer in place of the driver's command.
    static PFN_vkVoidFunction function(std::string_view name, PFN_vkVoidFunction below) {
        if (name == "vkGetDeviceQueue") {
            return reinterpret_cast<PFN_vkVoidFunction>(get_queue);
        }
        if (name == "vkQueueSubmit") {
            return redirect<PFN_vkQueueSubmit>(below);
        }
        if (name == "vkQueueSubmit2" || name == "vkQueueSubmit2KHR") {
            return redirect<PFN_vkQueueSubmit2>(below);
        }
        return name == "vkQueueWaitIdle" ? redirect<PFN_vkQueueWaitIdle>(below) : below;
    }

  private:
    static inline VkQueue real{};
    static inline std::mutex mutex;

    static void get_queue(VkDevice device, uint32_t /*family*/, uint32_t index, VkQueue* queue) {
        static std::array<void*, count> dispatch_keys;
        dispatch_keys.at(index) = *reinterpret_cast<void**>(device);
        *queue = reinterpret_cast<VkQueue>(&dispatch_keys.at(index));
    }

    template <class Command>
    static PFN_vkVoidFunction redirect(PFN_vkVoidFunction below) {
        static Command next{};
        next = reinterpret_cast<Command>(below);
        const Command redirected = [](VkQueue, auto... arguments) {
            const std::scoped_lock lock(mutex);
            return next(real, arguments...);
        };
        return reinterpret_cast<PFN_vkVoidFunction>(redirected);
    }
};
