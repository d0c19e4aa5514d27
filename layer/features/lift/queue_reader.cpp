#include "features/lift/queue_reader.h"

#include <chrono>
#include <string>
#include <thread>

#include "common/system.h"
#include "features/lift/refusal.h"

namespace vkpulse {
namespace {

// In case the queue waits for the program in a way that the layer cannot see.
constexpr uint64_t kLongestWait = 60'000'000'000;

constexpr VkCommandBufferBeginInfo kOneTime{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                            VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};

void check(VkResult result) {
    if (result == VK_SUCCESS) return;
    if (result == VK_ERROR_DEVICE_LOST) throw LiftRefusal("the device was lost");
    throw LiftRefusal("the driver could not spare the resources (VkResult " + std::to_string(result) + ")");
}

[[noreturn]] void give_up() {
    throw LiftRefusal("a queue did not finish within a minute, and may wait for the program. Choose another execution");
}

// A call that fails may leave garbage in its result.
template <typename Handle, typename Create, typename Info>
Handle created(Create create, const Device& device, const Info& info) {
    Handle handle = VK_NULL_HANDLE;
    check(create(device.handle, &info, device.next.allocator, &handle));
    return handle;
}

}  // namespace

QueueReader::~QueueReader() {
    next_.DestroyCommandPool(device_.handle, pool_, next_.allocator);
    next_.DestroyBuffer(device_.handle, staging_, next_.allocator);
    next_.FreeMemory(device_.handle, memory_, next_.allocator);
    next_.DestroyFence(device_.handle, fence_, next_.allocator);
    next_.DestroyFence(device_.handle, last_fence_, next_.allocator);
}

void QueueReader::prepare() {
    const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                       VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queue_.family_index()};
    pool_ = created<VkCommandPool>(next_.CreateCommandPool, device_, pool);
    const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    fence_ = created<VkFence>(next_.CreateFence, device_, fence);
    last_fence_ = created<VkFence>(next_.CreateFence, device_, fence);
    copying_ = begin(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    end(copying_);
    make_staging_buffer();
}

void QueueReader::make_staging_buffer() {
    const VkBufferCreateInfo info{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, kMostBytes,
                                  VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    staging_ = created<VkBuffer>(next_.CreateBuffer, device_, info);
    VkMemoryRequirements needs{};
    next_.GetBufferMemoryRequirements(device_.handle, staging_, &needs);
    // Vulkan promises a coherent type. The host reads a cached one many times faster.
    constexpr VkMemoryPropertyFlags kCoherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkPhysicalDeviceMemoryProperties& offered = device_.capabilities.memory;
    for (const VkMemoryPropertyFlags wanted : {kCoherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kCoherent}) {
        for (uint32_t type = 0; type < offered.memoryTypeCount; ++type) {
            if ((needs.memoryTypeBits >> type & 1) == 0 || (offered.memoryTypes[type].propertyFlags & wanted) != wanted)
                continue;
            const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type};
            memory_ = created<VkDeviceMemory>(next_.AllocateMemory, device_, allocation);
            check(next_.BindBufferMemory(device_.handle, staging_, memory_, 0));
            return check(next_.MapMemory(device_.handle, memory_, 0, VK_WHOLE_SIZE, 0, &mapped_));
        }
    }
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY);
}

VkCommandBuffer QueueReader::begin(VkCommandBufferLevel level, const VkCommandBufferBeginInfo* info) {
    VkCommandBuffer command_buffer = allocate_command_buffer(next_, device_.handle, pool_, level);
    if (command_buffer == VK_NULL_HANDLE) check(VK_ERROR_OUT_OF_HOST_MEMORY);
    // Without SIMULTANEOUS_USE, which old validation layers take amiss, and which nothing here needs.
    VkCommandBufferBeginInfo own = info != nullptr ? *info : kOneTime;
    own.flags &= ~VkCommandBufferUsageFlags{VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    check(next_.BeginCommandBuffer(command_buffer, &own));
    return command_buffer;
}

void QueueReader::end(VkCommandBuffer command_buffer) const {
    check(next_.EndCommandBuffer(command_buffer));
}

void QueueReader::wait() {
    submit(queue_.handle, 0);
    wait_for_fence();
}

void QueueReader::submit(VkQueue queue, uint32_t count) {
    if (fence_pending_) give_up();
    const VkSubmitInfo batch{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = count, .pCommandBuffers = &copying_};
    check(next_.QueueSubmit(queue, 1, &batch, fence_));
    fence_pending_ = true;
}

void QueueReader::wait_for_fence() {
    const VkResult result = next_.WaitForFences(device_.handle, 1, &fence_, VK_TRUE, kLongestWait);
    if (result == VK_TIMEOUT) give_up();
    check(result);
    check(next_.ResetFences(device_.handle, 1, &fence_));
    fence_pending_ = false;
}

// They stay idle, since the lifter keeps further submits out.
void QueueReader::wait_for_other_queues() {
    if (others_idle_) return;
    if (others_held_up_) {
        throw LiftRefusal(
            "another queue waits for this submit, and might then read an image while it is copied. Choose another "
            "execution");
    }
    for (const auto& other : device_.queues()) {
        if (other.get() == &queue_) continue;
        // Another thread may be in a present or a wait on it, and that wait may never end.
        std::unique_lock use(device_.queue_use, std::defer_lock);
        for (const int64_t began = now_ns(); !use.try_lock();) {
            if (static_cast<uint64_t>(now_ns() - began) > kLongestWait) give_up();
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
        submit(other->handle, 0);
        use.unlock();
        wait_for_fence();
    }
    others_idle_ = true;
}

template <typename Record>
std::string_view QueueReader::copy(const TrackedResource& source, VkDeviceSize size, const Record& record) {
    if (fence_pending_) give_up();
    const std::scoped_lock lock(destruction_);
    if (!source.alive()) return {};
    check(next_.BeginCommandBuffer(copying_, &kOneTime));
    next_.barrier(copying_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                  VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    record();
    // The program's own barriers know nothing of this read.
    next_.barrier(copying_, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
                  VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    end(copying_);
    submit(queue_.handle, 1);
    wait_for_fence();
    return {static_cast<const char*>(mapped_), static_cast<size_t>(size)};
}

std::string_view QueueReader::read(const BufferRange& range) {
    return copy(*range.buffer, range.size, [&] {
        const VkBufferCopy region{range.offset, 0, range.size};
        next_.CmdCopyBuffer(copying_, range.buffer->handle, staging_, 1, &region);
    });
}

std::string_view QueueReader::read(const ImagePart& part) {
    const bool readable = part.layout == VK_IMAGE_LAYOUT_GENERAL || part.layout == VK_IMAGE_LAYOUT_SHARED_PRESENT_KHR;
    const VkImageLayout source = readable ? part.layout : VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    const auto transition = [&](VkImageLayout from, VkImageLayout to) {
        if (from == to) return;
        const VkImageSubresourceLayers& which = part.region.imageSubresource;
        const VkImageMemoryBarrier barrier{
            .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
            .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
            .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
            .oldLayout = from,
            .newLayout = to,
            .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .image = part.image->handle,
            .subresourceRange = {part.transitioned, which.mipLevel, 1, which.baseArrayLayer, 1}};
        next_.CmdPipelineBarrier(copying_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                                 nullptr, 0, nullptr, 1, &barrier);
    };
    // A transition may rewrite an image that another queue is reading.
    if (source != part.layout) wait_for_other_queues();
    return copy(*part.image, part.size, [&] {
        transition(part.layout, source);
        next_.CmdCopyImageToBuffer(copying_, part.image->handle, source, staging_, 1, &part.region);
        transition(source, part.layout);
    });
}

void QueueReader::close() {
    const VkSubmitInfo empty{VK_STRUCTURE_TYPE_SUBMIT_INFO};
    if (next_.QueueSubmit(queue_.handle, 1, &empty, last_fence_) == VK_SUCCESS) return;
    // It then stays until the device is destroyed.
    next_.DestroyFence(device_.handle, std::exchange(last_fence_, VK_NULL_HANDLE), next_.allocator);
}

bool QueueReader::finished() const {
    const std::array fences{last_fence_, fence_};
    return last_fence_ != VK_NULL_HANDLE &&
           next_.WaitForFences(device_.handle, fence_pending_ ? 2 : 1, fences.data(), VK_TRUE, 0) == VK_SUCCESS;
}

}  // namespace vkpulse
