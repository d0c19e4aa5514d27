// The memory, buffers, images, views and samplers that descriptors can name.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "api/device_table.h"
#include "state/descriptors/shared_map.h"

namespace vkpulse {

// Descriptors keep these after the program has destroyed the object.
struct Tracked {
    uint64_t id = 0;  // Unique in its device, and never reused.
    std::atomic<bool> destroyed = false;
};

struct TrackedMemory : Tracked {
    VkDeviceSize size = 0;
    VkMemoryPropertyFlags properties = 0;
    bool external = false;  // Imported or exportable, so other memory objects may be the same bytes.
};

// A buffer or an image.
struct TrackedResource : Tracked {
    std::shared_ptr<const TrackedMemory> memory;  // Null if sparse, of a swapchain, or not yet bound.
    VkDeviceSize memory_offset = 0;
    bool sparse = false;
    bool is_protected = false;

    [[nodiscard]] bool alive() const { return !destroyed && !(memory && memory->destroyed); }
};

struct TrackedBuffer : TrackedResource {
    VkBuffer handle = VK_NULL_HANDLE;
    VkDeviceSize size = 0;
    VkBufferUsageFlags2 usage = 0;
    std::atomic<VkDeviceAddress> address = 0;  // Known once the program has asked for it.
};

struct TrackedImage : TrackedResource {
    VkImage handle = VK_NULL_HANDLE;
    VkImageCreateInfo info{};      // Without its pointers.
    VkDeviceSize memory_size = 0;  // 0 unless the image is one range of `memory`.
};

struct BufferRange {
    std::shared_ptr<const TrackedBuffer> buffer;
    VkDeviceSize offset = 0;
    VkDeviceSize size = 0;  // Never VK_WHOLE_SIZE, and never past the buffer's end.

    static BufferRange of(std::shared_ptr<const TrackedBuffer> buffer, VkDeviceSize offset, VkDeviceSize size);
};

struct TrackedBufferView : Tracked {
    BufferRange range;
    VkFormat format = VK_FORMAT_UNDEFINED;
};

struct TrackedImageView : Tracked {
    std::shared_ptr<const TrackedImage> image;
    VkImageViewType type = VK_IMAGE_VIEW_TYPE_2D;
    VkFormat format = VK_FORMAT_UNDEFINED;
    VkComponentMapping components{};
    VkImageSubresourceRange range{};  // With real counts.
    const char* extension = nullptr;  // What else changes how it reads, if anything.
};

struct TrackedSampler : Tracked {
    VkSamplerCreateInfo info{};  // Without its chain.
    VkSamplerReductionMode reduction = VK_SAMPLER_REDUCTION_MODE_WEIGHTED_AVERAGE;
    const char* extension = nullptr;  // What else changes how it samples, if anything.
};

// With counts in the place of VK_REMAINING_*.
VkImageSubresourceRange resolved(VkImageSubresourceRange range, const TrackedImage& image);

class TrackedResources {
  public:
    TrackedResources(VkDevice device, const DeviceTable& next, const VkPhysicalDeviceMemoryProperties& properties)
        : device_(device), next_(next), properties_(properties) {}

    void add(VkDeviceMemory handle, const VkMemoryAllocateInfo& info);
    void add(VkBuffer handle, const VkBufferCreateInfo& info);
    void add(VkBufferView handle, const VkBufferViewCreateInfo& info);
    void add(VkImage handle, const VkImageCreateInfo& info);
    void add(VkImageView handle, const VkImageViewCreateInfo& info);
    void add(VkSampler handle, const VkSamplerCreateInfo& info);
    void add(VkSwapchainKHR handle, const VkSwapchainCreateInfoKHR& info);
    void add_swapchain_images(VkSwapchainKHR swapchain, std::span<const VkImage> handles);
    void remove(VkObjectType type, uint64_t handle);

    void bind(const VkBindBufferMemoryInfo& info);
    void bind(const VkBindImageMemoryInfo& info);
    void note_address(VkBuffer buffer, VkDeviceAddress address);
    // With null `data` before the memory is unmapped.
    void note_mapping(VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, const void* data);

    // The living buffers whose addresses the program knows, by rising address.
    [[nodiscard]] std::vector<std::shared_ptr<const TrackedBuffer>> addressable() const;
    // In a buffer with this usage that holds the whole range. Its `buffer` is null if there is none.
    [[nodiscard]] BufferRange at_address(VkDeviceAddress address, VkDeviceSize size, VkBufferUsageFlags2 usage) const;
    // Whether another living resource is bound to some of the same bytes.
    [[nodiscard]] bool is_aliased(const TrackedImage& image) const;
    // Through the program's own mapping. False if there is none.
    bool read_mapped(const BufferRange& range, std::byte* bytes) const;

    SharedMap<TrackedMemory> memories;
    SharedMap<TrackedBuffer> buffers;
    SharedMap<TrackedBufferView> buffer_views;
    SharedMap<TrackedImage> images;
    SharedMap<TrackedImageView> image_views;
    SharedMap<TrackedSampler> samplers;

  private:
    struct Mapping {
        VkDeviceSize offset;
        std::span<const std::byte> bytes;
    };

    struct Swapchain {
        VkImageCreateInfo info;
        std::vector<VkImage> images;
    };

    template <typename Object>
    std::shared_ptr<Object> make();
    void note_binding(const TrackedResource& resource, VkDeviceSize size);
    void forget_binding(const TrackedResource& resource);

    VkDevice device_;
    const DeviceTable& next_;
    const VkPhysicalDeviceMemoryProperties& properties_;
    std::atomic<uint64_t> last_id_ = 0;
    SharedMap<Swapchain> swapchains_;

    mutable Mutex mutex_;
    std::map<std::pair<VkDeviceAddress, uint64_t>, std::shared_ptr<const TrackedBuffer>> by_address_;  // And by id.
    std::map<uint64_t, Mapping> mappings_;  // By the memory's id.
    // From the ids of a memory and a resource to where that starts and ends in it.
    std::map<std::pair<uint64_t, uint64_t>, std::pair<VkDeviceSize, VkDeviceSize>> bindings_;
};

}  // namespace vkpulse
