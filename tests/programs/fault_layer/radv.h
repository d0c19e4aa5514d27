// RADV's way with submits while it traces each one. Real RADV on the drm-shim cannot show this, since there every wait
// succeeds at once. Where RADV would hang the program or signal a fence too early, this ends the process.
// Since every submit ends inside its call, one real queue can stand for several.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

class TracingRadv {
  public:
    static void disguise(VkPhysicalDeviceProperties& properties) {
        constexpr std::string_view name = "Imitation (RADV NAVI21)";
        properties.deviceName[name.copy(std::data(properties.deviceName), name.size())] = '\0';
        properties.driverVersion = VK_MAKE_API_VERSION(0, 25, 0, 0);
    }

    static void disguise(VkQueueFamilyProperties& family) { family.queueCount = queue_count; }

    static void ask_for_one_queue(VkDeviceCreateInfo& device, VkDeviceQueueCreateInfo& storage) {
        storage = *device.pQueueCreateInfos;
        storage.queueCount = 1;
        device.pQueueCreateInfos = &storage;
    }

    // The other commands that take a queue, or null.
    static PFN_vkVoidFunction function(std::string_view name) {
        constexpr PFN_vkGetDeviceQueue get_queue = [](VkDevice device, uint32_t, uint32_t index, VkQueue* queue) {
            static std::array<void*, queue_count> dispatch_keys;
            dispatch_keys.at(index) = *reinterpret_cast<void**>(device);
            *queue = reinterpret_cast<VkQueue>(&dispatch_keys.at(index));
        };
        constexpr PFN_vkQueueWaitIdle wait_idle = [](VkQueue) { return VK_SUCCESS; };
        constexpr PFN_vkQueueBeginDebugUtilsLabelEXT begin_label = [](VkQueue, const VkDebugUtilsLabelEXT*) {};
        constexpr PFN_vkQueueEndDebugUtilsLabelEXT end_label = [](VkQueue) {};
        const std::map<std::string_view, PFN_vkVoidFunction> all{
            {"vkGetDeviceQueue", reinterpret_cast<PFN_vkVoidFunction>(get_queue)},
            {"vkQueueWaitIdle", reinterpret_cast<PFN_vkVoidFunction>(wait_idle)},
            {"vkQueueBeginDebugUtilsLabelEXT", reinterpret_cast<PFN_vkVoidFunction>(begin_label)},
            {"vkQueueEndDebugUtilsLabelEXT", reinterpret_cast<PFN_vkVoidFunction>(end_label)}};
        return all.contains(name) ? all.at(name) : nullptr;
    }

    void load(VkDevice handle, PFN_vkGetDeviceProcAddr find) {
        device_ = handle;
        reinterpret_cast<PFN_vkGetDeviceQueue>(find(handle, "vkGetDeviceQueue"))(handle, 0, 0, &queue_);
        next_submit_ = reinterpret_cast<PFN_vkQueueSubmit>(find(handle, "vkQueueSubmit"));
        next_wait_idle_ = reinterpret_cast<PFN_vkQueueWaitIdle>(find(handle, "vkQueueWaitIdle"));
        next_wait_semaphores_ = reinterpret_cast<PFN_vkWaitSemaphores>(find(handle, "vkWaitSemaphores"));
    }

    VkResult submit(std::span<const VkSubmitInfo> batches, VkFence fence) {
        const std::unique_lock alone(mutex_, std::try_to_lock);
        if (!alone) {
            die("mix two threads' traces");
        }
        if (fence != VK_NULL_HANDLE && batches.size() != 1) {
            die("mishandle the fence");
        }
        uint32_t buffers = 0;
        for (const VkSubmitInfo& batch : batches) {
            if (would_block(batch)) {
                die("hang in this submit");
            }
            if (const VkResult result = next_submit_(queue_, 1, &batch, fence); result != VK_SUCCESS) {
                return result;
            }
            next_wait_idle_(queue_);
            buffers += batch.commandBufferCount;
        }
        if (buffers > 0) {
            write_trace(++submits_);
        }
        return VK_SUCCESS;
    }

  private:
    static constexpr uint32_t queue_count = 4;

    std::mutex mutex_;
    VkDevice device_{};
    VkQueue queue_{};
    PFN_vkQueueSubmit next_submit_{};
    PFN_vkQueueWaitIdle next_wait_idle_{};
    PFN_vkWaitSemaphores next_wait_semaphores_{};
    uint32_t submits_ = 0;

    [[noreturn]] static void die(const char* deed) {
        std::fprintf(stderr, "RADV would %s\n", deed);
        std::_Exit(1);
    }

    // The scenarios give binary semaphores no value.
    [[nodiscard]] bool would_block(const VkSubmitInfo& batch) const {
        const auto* timeline = static_cast<const VkTimelineSemaphoreSubmitInfo*>(batch.pNext);
        if (timeline == nullptr || timeline->sType != VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO) {
            return false;
        }
        for (uint32_t index = 0; index < timeline->waitSemaphoreValueCount; ++index) {
            const VkSemaphoreWaitInfo wait{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                           .semaphoreCount = 1,
                                           .pSemaphores = &batch.pWaitSemaphores[index],
                                           .pValues = &timeline->pWaitSemaphoreValues[index]};
            if (*wait.pValues > 0 && next_wait_semaphores_(device_, &wait, 0) == VK_TIMEOUT) {
                return true;
            }
        }
        return false;
    }

    // A file with the right structure, whose last word counts the submits that had work.
    static void write_trace(uint32_t number) {
        if (const char* const name = std::getenv("MESA_PROCESS_NAME")) {
            constexpr std::array<uint32_t, 14> header{0x50303042, 1, 0, 0, 56};
            const std::array<uint32_t, 13> chunks{0, 0, 16, 0, 9, 0, 16, 0, 2, 0, 20, 0, number};
            std::ofstream file("/tmp/" + std::string(name) + "_date.rgp", std::ios::binary);
            file.write(reinterpret_cast<const char*>(header.data()), sizeof header);
            file.write(reinterpret_cast<const char*>(chunks.data()), sizeof chunks);
        }
    }
};
