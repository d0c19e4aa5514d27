#include "features/replace/render_passes.h"

#include <algorithm>

#include "core/tracking.h"
#include "features/lift/lifter.h"
#include "state/formats.h"

namespace vkpulse {
namespace {

constexpr std::string_view kExtendedPass = "its render pass uses an extension that the layer cannot repeat";
constexpr std::string_view kReadsAttachments = "shaders in its render pass read the pass's attachments";

bool holds_only(const void* chain, VkStructureType type) {
    const auto* link = static_cast<const VkBaseInStructure*>(chain);
    return link == nullptr || (link->sType == type && link->pNext == nullptr);
}

// A shader may sample it in such a layout, which only the program's own pass would bring about.
bool turns_read_only(VkImageLayout inside, VkImageLayout before) {
    return inside != before && inside != VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL &&
           inside != VK_IMAGE_LAYOUT_DEPTH_ATTACHMENT_OPTIMAL && inside != VK_IMAGE_LAYOUT_ATTACHMENT_OPTIMAL &&
           inside != VK_IMAGE_LAYOUT_GENERAL;
}

// Pixels that no draw covers must be the same in each run, so a copy's zeros are loaded in the place of garbage.
void define_contents(VkAttachmentLoadOp& load, VkAttachmentStoreOp store) {
    if (load != VK_ATTACHMENT_LOAD_OP_CLEAR && store == VK_ATTACHMENT_STORE_OP_STORE) load = VK_ATTACHMENT_LOAD_OP_LOAD;
}

template <typename Info, typename Create>
std::shared_ptr<const SavedRenderPass> save_render_pass(const Device& device, Info info, Create create) {
    auto saved = std::make_shared<SavedRenderPass>(device);
    if (!holds_only(info.pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO)) saved->obstacle = kExtendedPass;
    for (const auto& subpass : std::span(info.pSubpasses, info.subpassCount)) {
        const auto* depth = subpass.pDepthStencilAttachment;
        const bool has_depth = depth != nullptr && depth->attachment != VK_ATTACHMENT_UNUSED;
        if (subpass.inputAttachmentCount > 0 ||
            (has_depth && turns_read_only(depth->layout, info.pAttachments[depth->attachment].initialLayout))) {
            saved->obstacle = kReadsAttachments;
        }
        if constexpr (requires { subpass.pNext; }) {
            if (!holds_only(subpass.pNext, VK_STRUCTURE_TYPE_SUBPASS_DESCRIPTION_DEPTH_STENCIL_RESOLVE))
                saved->obstacle = kExtendedPass;
        }
    }

    std::vector attachments(info.pAttachments, info.pAttachments + info.attachmentCount);
    for (auto& attachment : attachments) {
        VkImageLayout of_stencil = attachment.initialLayout;
        if constexpr (requires { attachment.pNext; }) {
            constexpr VkStructureType kType = VK_STRUCTURE_TYPE_ATTACHMENT_DESCRIPTION_STENCIL_LAYOUT;
            if (const auto* own = find_in_chain<VkAttachmentDescriptionStencilLayout>(attachment.pNext, kType))
                of_stencil = own->stencilInitialLayout;
            if (!holds_only(attachment.pNext, kType)) saved->obstacle = kExtendedPass;
            if (holds_only(attachment.pNext, kType)) attachment.pNext = nullptr;
        }
        const VkImageAspectFlags aspects = aspects_of(attachment.format);
        AttachmentUse& use = saved->attachments.emplace_back();
        use.add(aspects & ~VK_IMAGE_ASPECT_STENCIL_BIT, attachment.loadOp, attachment.storeOp,
                attachment.initialLayout);
        use.add(aspects & VK_IMAGE_ASPECT_STENCIL_BIT, attachment.stencilLoadOp, attachment.stencilStoreOp, of_stencil);
        define_contents(attachment.loadOp, attachment.storeOp);
        define_contents(attachment.stencilLoadOp, attachment.stencilStoreOp);
        attachment.initialLayout = attachment.finalLayout = resting_layout(attachment.format);
    }
    info.pAttachments = attachments.data();
    VkRenderPass handle = VK_NULL_HANDLE;
    if (create(device.handle, &info, device.next.allocator, &handle) != VK_SUCCESS) return nullptr;
    saved->handle = handle;
    return saved;
}

}  // namespace

VkImageAspectFlags aspects_of(VkFormat format) {
    VkImageAspectFlags aspects =
        region_bytes(format, VK_IMAGE_ASPECT_DEPTH_BIT, {1, 1, 1}) > 0 ? VK_IMAGE_ASPECT_DEPTH_BIT : 0;
    if (format >= VK_FORMAT_S8_UINT && format <= VK_FORMAT_D32_SFLOAT_S8_UINT) aspects |= VK_IMAGE_ASPECT_STENCIL_BIT;
    return aspects != 0 ? aspects : VkImageAspectFlags{VK_IMAGE_ASPECT_COLOR_BIT};
}

VkImageLayout resting_layout(VkFormat format) {
    return aspects_of(format) == VK_IMAGE_ASPECT_COLOR_BIT ? VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL
                                                           : VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL;
}

void AttachmentUse::add(VkImageAspectFlags aspects, VkAttachmentLoadOp load, VkAttachmentStoreOp store,
                        VkImageLayout before) {
    if (aspects == 0) return;
    if (load == VK_ATTACHMENT_LOAD_OP_LOAD && before != VK_IMAGE_LAYOUT_UNDEFINED) loaded |= aspects;
    if (store == VK_ATTACHMENT_STORE_OP_STORE) stored |= aspects;
    (aspects == VK_IMAGE_ASPECT_STENCIL_BIT ? stencil_layout : layout) = before;
}

std::shared_ptr<const SavedRenderPass> SavedRenderPass::of(const Device& device, const VkRenderPassCreateInfo& info) {
    return save_render_pass(device, info, device.next.CreateRenderPass);
}

std::shared_ptr<const SavedRenderPass> SavedRenderPass::of(const Device& device, const VkRenderPassCreateInfo2& info) {
    return save_render_pass(device, info, device.next.CreateRenderPass2);
}

SavedRenderPass::~SavedRenderPass() {
    device.next.DestroyRenderPass(device.handle, handle, device.next.allocator);
}

PassNote::PassNote(const Device& device, std::shared_ptr<const SavedRenderPass> saved,
                   const VkRenderPassBeginInfo& info, VkSubpassContents first)
    : rendering{.renderArea = info.renderArea},
      classic(std::move(saved)),
      clear_values_(info.pClearValues, info.pClearValues + (info.pClearValues != nullptr ? info.clearValueCount : 0)),
      contents_(first) {
    constexpr VkStructureType kImageless = VK_STRUCTURE_TYPE_RENDER_PASS_ATTACHMENT_BEGIN_INFO;
    if (const std::shared_ptr framebuffer = Lifter::of(device).framebuffers.get(info.framebuffer))
        views_ = *framebuffer;
    const auto* given = find_in_chain<VkRenderPassAttachmentBeginInfo>(info.pNext, kImageless);
    if (given != nullptr && views_.empty())
        views_.assign(given->pAttachments, given->pAttachments + given->attachmentCount);
    if (!classic || classic->attachments.size() != views_.size()) {
        obstacle = "the layer could not repeat its render pass";
        return;
    }
    obstacle = holds_only(info.pNext, kImageless) ? classic->obstacle : kExtendedPass;
    attachments = classic->attachments;
    for (size_t i = 0; i < views_.size(); ++i)
        attachments[i].view = Tracking::of(device).resources.image_views.get(views_[i]);
    rendering.viewMask = device.resources.render_passes.get(info.renderPass).attachments.views;
    check_attachments();
}

PassNote::PassNote(const Device& device, const VkRenderingInfo& info)
    : rendering(info), slots_(info.pColorAttachments, info.pColorAttachments + info.colorAttachmentCount) {
    for (const VkRenderingAttachmentInfo* slot : {info.pDepthAttachment, info.pStencilAttachment})
        slots_.push_back(slot != nullptr ? *slot
                                         : VkRenderingAttachmentInfo{VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO});
    if (info.pNext != nullptr) obstacle = kExtendedPass;
    const auto use_of = [&](VkImageView view) -> AttachmentUse& {
        const auto known = std::ranges::find(views_, view);
        if (known != views_.end()) return attachments[known - views_.begin()];
        views_.push_back(view);
        return attachments.emplace_back(AttachmentUse{.view = Tracking::of(device).resources.image_views.get(view)});
    };
    for (size_t i = 0; i < slots_.size(); ++i) {
        VkRenderingAttachmentInfo& slot = slots_[i];
        if (slot.imageView == VK_NULL_HANDLE) slot.resolveMode = VK_RESOLVE_MODE_NONE;
        if (slot.resolveMode == VK_RESOLVE_MODE_NONE) slot.resolveImageView = VK_NULL_HANDLE;
        if (slot.pNext != nullptr) obstacle = kExtendedPass;
        const VkImageAspectFlags aspect = i < info.colorAttachmentCount    ? VK_IMAGE_ASPECT_COLOR_BIT
                                          : i == info.colorAttachmentCount ? VK_IMAGE_ASPECT_DEPTH_BIT
                                                                           : VK_IMAGE_ASPECT_STENCIL_BIT;
        if (slot.imageView != VK_NULL_HANDLE)
            use_of(slot.imageView).add(aspect, slot.loadOp, slot.storeOp, slot.imageLayout);
        if (slot.resolveImageView != VK_NULL_HANDLE) use_of(slot.resolveImageView).stored |= aspect;
    }
    check_attachments();
}

void PassNote::check_attachments() {
    constexpr VkImageUsageFlags kDrawnTo =
        VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT;
    if (attachments.empty()) obstacle = "its render pass has no attachments";
    for (const AttachmentUse& use : attachments) {
        if (!use.view || (use.view->image->info.usage & kDrawnTo) == 0) {
            obstacle = kExtendedPass;
        } else if (use.view->image->info.imageType != VK_IMAGE_TYPE_2D) {
            obstacle = "its render pass draws into an image that is not two-dimensional";
        } else if (use.loaded != 0 && ((use.view->image->info.usage & VK_IMAGE_USAGE_TRANSFER_SRC_BIT) == 0 ||
                                       use.layout == VK_IMAGE_LAYOUT_PREINITIALIZED)) {
            obstacle = "its render pass loads an attachment that cannot be copied";
        }
    }
}

void PassNote::begin(const DeviceTable& next, VkCommandBuffer command_buffer, std::span<const VkImageView> views,
                     VkFramebuffer framebuffer) const {
    if (classic) {
        const VkRenderPassBeginInfo info{VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
                                         nullptr,
                                         classic->handle,
                                         framebuffer,
                                         rendering.renderArea,
                                         static_cast<uint32_t>(clear_values_.size()),
                                         clear_values_.data()};
        return next.CmdBeginRenderPass(command_buffer, &info, contents_);
    }
    const auto redirect = [&](VkImageView& view, VkImageLayout& layout) {
        if (view == VK_NULL_HANDLE) return;
        const size_t index = std::ranges::find(views_, view) - views_.begin();
        view = views[index];
        layout = resting_layout(attachments[index].view->format);
    };
    std::vector slots = slots_;
    for (VkRenderingAttachmentInfo& slot : slots) {
        define_contents(slot.loadOp, slot.storeOp);
        redirect(slot.imageView, slot.imageLayout);
        redirect(slot.resolveImageView, slot.resolveImageLayout);
    }
    VkRenderingInfo info = rendering;
    info.pColorAttachments = slots.data();
    info.pDepthAttachment = &slots[info.colorAttachmentCount];
    info.pStencilAttachment = &slots.back();
    next.CmdBeginRendering(command_buffer, &info);
}

}  // namespace vkpulse
