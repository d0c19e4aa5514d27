// What a physical device offers the layer, and the additions to the program's create-info that switch it on.
#pragma once

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "api/chain.h"
#include "api/device_features.h"
#include "api/frame_support.h"
#include "api/instance.h"
#include "format/protocol.h"

namespace vkpulse {

enum class Readback : uint8_t {
    None,  // The queues' work is only counted.
    Copy,  // Queries are reset and copied by commands.
    Host,  // Transfer-only queues can do neither, so the host does both.
};

struct Family {
    VkQueueFlags flags = 0;
    uint32_t timestamp_bits = 0;
    uint32_t queues = 0;  // That the program created.
    Readback readback = Readback::None;
};

constexpr uint64_t tick_mask(uint32_t timestamp_bits) {
    return ~uint64_t{0} >> (64 - std::clamp(timestamp_bits, 1U, 64U));
}

struct Capabilities {
    [[nodiscard]] int64_t nanoseconds(uint64_t ticks) const {
        constexpr double kLongest = 1e12;  // A clock that ran backwards reads as nearly 2^64 ticks.
        return static_cast<int64_t>(std::min(static_cast<double>(ticks) * tick_ns, kLongest));
    }

    // Whether the device has this command only through an extension that the layer added.
    [[nodiscard]] bool is_addition(std::string_view command) const;

    // Whether such an image may be made. Its chain is not looked at.
    [[nodiscard]] bool supports(const VkImageCreateInfo& image) const;

    VkInstance instance = VK_NULL_HANDLE;
    PFN_vkGetPhysicalDeviceImageFormatProperties image_limits = nullptr;
    const VkAllocationCallbacks* allocator = nullptr;  // For the layer's objects.
    std::vector<std::string_view> added_extensions;
    schema::Device description{};
    std::string name;
    std::string driver;
    uint32_t api_version = 0;  // That the program may use.
    double tick_ns = 0;
    bool overlaps_work = true;
    bool defers_timestamps = false;             // It takes them when it next rasterises.
    bool statistics_follow_conditions = false;  // A dispatch that conditional rendering skips counts no invocations.
    bool spans_gpus = false;
    bool calibrated = false;
    bool host_query_reset = false;
    bool creation_feedback = false;
    bool executables = false;
    bool old_validation = false;          // Khronos' validation layer from before 1.3.284 is loaded.
    protocol::ReplaceQuestion shaders{};  // What a substitute may use.
    uint32_t most_bound_sets = 0;
    uint32_t most_storage_buffers = 0;  // For one stage.
    uint32_t buffer_robustness = 0;     // What the program enabled, as a VkPipelineRobustnessBufferBehavior.
    uint32_t image_robustness = 0;      // Likewise.
    VkPhysicalDeviceMemoryProperties memory{};
    std::vector<Family> families;
    FrameSupport frames;
};

class DeviceRequest {
  public:
    DeviceRequest(const Instance& instance, VkPhysicalDevice physical, const VkDeviceCreateInfo& original);

    // The program's request with the layer's additions.
    [[nodiscard]] const VkDeviceCreateInfo& info() const { return info_; }

    // Without them, for a driver that refuses them.
    [[nodiscard]] const VkDeviceCreateInfo& plain_info() const { return plain_info_; }

    [[nodiscard]] Capabilities capabilities(bool additions_granted) const;

  private:
    [[nodiscard]] bool offers(std::string_view extension) const;
    void describe(const Instance& instance, VkPhysicalDevice physical);
    void list_families(const Instance& instance, VkPhysicalDevice physical);
    bool add_calibration();
    bool add_host_query_reset();
    void add_shader_features(const Instance& instance, VkPhysicalDevice physical);
    bool add_device_scope(const VkPhysicalDeviceVulkanMemoryModelFeatures& offered);
    bool add_addresses();

    // Each is false if it cannot be had.
    bool add_extension(const char* name);

    template <typename Features>
    bool add_feature(VkStructureType type, VkBool32 Features::* feature) {
        return enable_feature(info_, type, feature, arena_);
    }

    // A feature may appear only once in the chain.
    template <typename Features>
    bool add_feature_of_1_2(VkStructureType type, VkBool32 Features::* feature,
                            VkBool32 VkPhysicalDeviceVulkan12Features::* promoted) {
        constexpr VkStructureType kAll = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
        return find_in_chain<VkBaseInStructure>(info_.pNext, kAll) != nullptr ? add_feature(kAll, promoted)
                                                                              : add_feature(type, feature);
    }

    VkDeviceCreateInfo info_;
    VkDeviceCreateInfo plain_info_{};
    Capabilities capabilities_;
    std::vector<VkExtensionProperties> offered_;
    std::vector<const char*> extensions_;
    Arena arena_;
    bool host_query_reset_ = false;
};

}  // namespace vkpulse
