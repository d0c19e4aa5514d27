// What the program's render passes load and store, so that one can run again on copies of its attachments.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "features/lift/command_log.h"
#include "state/descriptors/tracked_resources.h"

namespace vkpulse {

class Device;

VkImageAspectFlags aspects_of(VkFormat format);
// That of a copy of an attachment, outside a pass.
VkImageLayout resting_layout(VkFormat format);

struct AttachmentUse {
    VkImageAspectFlags loaded = 0;
    VkImageAspectFlags stored = 0;
    VkImageLayout layout = VK_IMAGE_LAYOUT_UNDEFINED;  // Before the pass.
    VkImageLayout stencil_layout = VK_IMAGE_LAYOUT_UNDEFINED;
    std::shared_ptr<const TrackedImageView> view;

    void add(VkImageAspectFlags aspects, VkAttachmentLoadOp load, VkAttachmentStoreOp store, VkImageLayout before);
};

// The layer's own equal of a VkRenderPass, but for attachments that begin and end in their resting layout.
struct SavedRenderPass {
    // Each is null if the driver refuses.
    static std::shared_ptr<const SavedRenderPass> of(const Device& device, const VkRenderPassCreateInfo& info);
    static std::shared_ptr<const SavedRenderPass> of(const Device& device, const VkRenderPassCreateInfo2& info);

    explicit SavedRenderPass(const Device& owner) : device(owner) {}
    ~SavedRenderPass();
    SavedRenderPass(const SavedRenderPass&) = delete;
    SavedRenderPass& operator=(const SavedRenderPass&) = delete;

    const Device& device;
    VkRenderPass handle = VK_NULL_HANDLE;
    std::vector<AttachmentUse> attachments;
    std::string_view obstacle;  // Why it cannot run on copies, if so.
};

// On the command that begins or resumes a pass.
struct PassNote final : CommandNote {
    PassNote(const Device& device, std::shared_ptr<const SavedRenderPass> saved, const VkRenderPassBeginInfo& info,
             VkSubpassContents first);
    PassNote(const Device& device, const VkRenderingInfo& info);

    // With a view for each of `attachments`, and for a classic pass their framebuffer.
    void begin(const DeviceTable& next, VkCommandBuffer command_buffer, std::span<const VkImageView> views,
               VkFramebuffer framebuffer) const;

    VkRenderingInfo rendering{};  // Without pointers. A classic pass has only its area.
    std::vector<AttachmentUse> attachments;
    std::string_view obstacle;  // Why it cannot run on copies, if so.
    std::shared_ptr<const SavedRenderPass> classic;

  private:
    void check_attachments();

    std::vector<VkClearValue> clear_values_;
    VkSubpassContents contents_{};
    std::vector<VkRenderingAttachmentInfo> slots_;  // The colours, the depth and the stencil.
    std::vector<VkImageView> views_;                // The program's.
};

}  // namespace vkpulse
