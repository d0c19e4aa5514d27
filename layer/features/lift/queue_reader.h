// The layer's own work on one of the program's queues, during one submit call. It reads buffers and images back through
// one small staging buffer. All of it throws LiftRefusal.
#pragma once

#include <string_view>

#include "core/queue.h"
#include "state/descriptors/tracked_resources.h"

namespace vkpulse {

// Some rows of one slice of a subresource.
struct ImagePart {
    std::shared_ptr<const TrackedImage> image;
    VkBufferImageCopy region;
    VkImageLayout layout;
    VkImageAspectFlags transitioned;  // The aspects that can only change their layout together.
    VkDeviceSize size;
};

class QueueReader final {
  public:
    static constexpr VkDeviceSize kMostBytes = 8 << 20;

    // Nothing is destroyed while `destruction` is held. With `others_held_up`, it cannot wait for the other queues.
    QueueReader(const Queue& queue, Mutex& destruction, bool others_held_up)
        : queue_(queue),
          device_(queue.device),
          next_(queue.device.next),
          destruction_(destruction),
          others_held_up_(others_held_up) {}
    ~QueueReader();
    QueueReader(const QueueReader&) = delete;
    QueueReader& operator=(const QueueReader&) = delete;

    // Makes all that it will need.
    void prepare();
    // A command buffer that lasts as long as this.
    VkCommandBuffer begin(VkCommandBufferLevel level, const VkCommandBufferBeginInfo* info = nullptr);
    void end(VkCommandBuffer command_buffer) const;

    // Each waits for all that is on the queue. The bytes last until the next call. There are none if another thread has
    // destroyed the resource, as it may with one that the shader does not really use.
    void wait();
    std::string_view read(const BufferRange& range);
    std::string_view read(const ImagePart& part);

    // After the last of its command buffers has been submitted.
    void close();
    // Whether it may be destroyed.
    [[nodiscard]] bool finished() const;

  private:
    template <typename Record>
    std::string_view copy(const TrackedResource& source, VkDeviceSize size, const Record& record);
    void make_staging_buffer();
    void wait_for_other_queues();
    void submit(VkQueue queue, uint32_t count);
    void wait_for_fence();

    const Queue& queue_;
    const Device& device_;
    const DeviceTable& next_;
    Mutex& destruction_;
    const bool others_held_up_;
    bool others_idle_ = false;
    VkCommandPool pool_ = VK_NULL_HANDLE;
    VkCommandBuffer copying_ = VK_NULL_HANDLE;
    VkBuffer staging_ = VK_NULL_HANDLE;
    VkDeviceMemory memory_ = VK_NULL_HANDLE;
    void* mapped_ = nullptr;
    VkFence fence_ = VK_NULL_HANDLE;
    VkFence last_fence_ = VK_NULL_HANDLE;
    bool fence_pending_ = false;  // Between calls, only after a wait that was given up.
};

}  // namespace vkpulse
