// Writes a command buffer's AccessList as the program records it.
#pragma once

#include <unordered_map>

#include "core/tracking.h"
#include "features/barriers/access_list.h"
#include "features/barriers/trials.h"

namespace vkpulse {

class AccessRecorder final : public RecordingFeature {
  public:
    using Kind = schema::AccessCommand::Kind;
    using Usage = schema::AccessRange::Usage;

    static AccessRecorder& of(const Recording& recording) { return *recording.features.find<AccessRecorder>(); }

    AccessRecorder(Recording& recording, BarrierTrials& trials)
        : recording_(recording), resources_(Tracking::of(recording.device).resources), trials_(trials) {}

    bool recording_begun(const VkCommandBufferBeginInfo& info, bool begun) override;
    void before_work(const Variant& variant, bool in_pass) override;
    void before_dispatch(const Variant& variant, const Grid& grid) override;
    void secondary_executed(Recording& secondary) override;
    void recording_ended() override;
    void recording_discarded() override;
    VkCommandBuffer submitted(const Queue& queue, uint32_t serial) override;

    // All that follows is called through this, once the core has had the command. A failure leaves no list.
    template <typename Change>
    void update(const Change& change) {
        if (list && !guarded(change)) list.reset();
    }

    // Of the work that was just recorded, which is unknown until it gets some.
    void uses(Usage usage, bool writes, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size);
    void uses(Usage usage, bool writes, VkImage image, const VkImageSubresourceRange& range);
    void uses(Usage usage, bool writes, VkImage image, const VkImageSubresourceLayers& layers);
    // The bytes of a buffer that hold these texels.
    template <typename Region>
    void uses_texels(bool writes, VkBuffer buffer, VkImage image, const Region& region) {
        const VkExtent3D extent{std::max(region.bufferRowLength, region.imageExtent.width),
                                std::max(region.bufferImageHeight, region.imageExtent.height),
                                region.imageExtent.depth};
        const uint64_t size = recording_.device.resources.images.get(image).bytes(region.imageSubresource, extent);
        uses(Usage::kCopy, writes, buffer, region.bufferOffset, size != 0 ? size : VK_WHOLE_SIZE);
    }

    void add_command(Kind kind, uint32_t variant = 0);
    // False inside a render pass, where the core counts no barrier, and the pass is unknown as a whole.
    bool add_step(Kind kind);
    void add_masks(schema::BarrierMasks masks);

    // A memory barrier of either generation. The older ones take the stages of `masks`.
    template <typename Barrier>
    void add_barrier(schema::BarrierMasks masks, const Barrier& barrier) {
        if constexpr (requires { barrier.srcStageMask; }) {
            masks.src_stages = barrier.srcStageMask;
            masks.dst_stages = barrier.dstStageMask;
        }
        masks.src_access = barrier.srcAccessMask;
        masks.dst_access = barrier.dstAccessMask;
        if (barrier.pNext != nullptr) masks.flags |= schema::BarrierMasks::kUnknown;
        if constexpr (requires { barrier.buffer; }) {
            add_range(list->ranges, limit(masks, barrier.srcQueueFamilyIndex, barrier.dstQueueFamilyIndex, false),
                      BufferRange::of(resources_.buffers.get(barrier.buffer), barrier.offset, barrier.size));
        } else if constexpr (requires { barrier.image; }) {
            const bool transitions = barrier.oldLayout != barrier.newLayout;
            add_range(list->ranges, limit(masks, barrier.srcQueueFamilyIndex, barrier.dstQueueFamilyIndex, transitions),
                      resources_.images.get(barrier.image).get(), barrier.subresourceRange);
        }
        add_masks(masks);
    }

    std::shared_ptr<AccessList> list;
    TrialShadows shadows;

  private:
    schema::AccessRange work_range(Usage usage, bool writes);
    // For a buffer or image barrier: completes its masks, and gives the row for its range.
    schema::AccessRange limit(schema::BarrierMasks& masks, uint32_t from_family, uint32_t to_family, bool transitions);
    [[nodiscard]] uint32_t last_command() const { return static_cast<uint32_t>(list->commands.size() - 1); }

    Recording& recording_;
    const TrackedResources& resources_;
    BarrierTrials& trials_;
    std::unordered_map<std::string, uint32_t> labels_;
    size_t first_masks_ = 0;  // Of the last command.
};

}  // namespace vkpulse
