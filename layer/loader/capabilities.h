// What a physical device offers the layer, and the additions to the program's create-info that switch it on.
#pragma once

#include <vulkan/vulkan_core.h>

#include <string>
#include <string_view>
#include <vector>

#include "frames/support.h"
#include "loader/chain.h"
#include "loader/instance.h"
#include "stream/schema.h"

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

struct Capabilities {
    VkInstance instance = VK_NULL_HANDLE;
    schema::Device description{};
    std::string name;
    std::string driver;
    uint32_t api_version = 0;  // That the program may use.
    double tick_ns = 0;
    bool overlaps_work = true;
    bool calibrated = false;
    VkPhysicalDeviceMemoryProperties memory{};
    std::vector<Family> families;
    FrameSupport frames;
};

class DeviceRequest {
  public:
    DeviceRequest(const Instance& instance, VkPhysicalDevice physical, const VkDeviceCreateInfo& original);

    // The program's request with the layer's additions.
    [[nodiscard]] const VkDeviceCreateInfo& info() const { return info_; }

    [[nodiscard]] Capabilities capabilities(bool additions_granted) const;

  private:
    [[nodiscard]] bool offers(std::string_view extension) const;
    void describe(const Instance& instance, VkPhysicalDevice physical);
    void list_families(const Instance& instance, VkPhysicalDevice physical);
    bool add_calibration();
    bool add_host_query_reset();

    VkDeviceCreateInfo info_;
    Capabilities capabilities_;
    std::vector<VkExtensionProperties> offered_;
    std::vector<const char*> extensions_;
    Arena arena_;
    bool host_query_reset_ = false;
};

}  // namespace vkpulse
