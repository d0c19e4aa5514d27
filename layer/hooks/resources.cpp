#include "hooks/hooks.h"
#include "hooks/lifetimes.h"

namespace vkpulse {
namespace {

void note_buffer(Device& device, VkBuffer buffer, const VkBufferCreateInfo& info) {
    device.resources.buffer_sizes.set(buffer, info.size);
}

void note_image(Device& device, VkImage image, const VkImageCreateInfo& info) {
    device.resources.images.set(image, {info.format, info.extent, info.mipLevels, info.arrayLayers});
}

void note_view(Device& device, VkImageView view, const VkImageViewCreateInfo& info) {
    device.resources.view_formats.set(view, info.format);
}

void add_pass(Device& device, VkRenderPass handle, const auto& info, const auto& view_mask_of) {
    // A query in a multiview pass takes a slot for each view, so the layer must not take it for a plain one.
    const MayUseReserve permit;
    RenderPass pass{.attachments = {.views = view_mask_of(0)}};
    for (const auto& attachment : std::span(info.pAttachments, info.attachmentCount))
        pass.attachments.add(attachment.format);
    const auto is_used = [](const auto& reference) { return reference.attachment != VK_ATTACHMENT_UNUSED; };
    for (uint32_t i = 0; i < info.subpassCount && i < pass.subpasses.size(); ++i) {
        const auto& given = info.pSubpasses[i];
        pass.subpasses[i] = {
            .views = views_in(view_mask_of(i)),
            .has_colour = std::ranges::any_of(std::span(given.pColorAttachments, given.colorAttachmentCount), is_used),
            .has_depth = given.pDepthStencilAttachment != nullptr && is_used(*given.pDepthStencilAttachment)};
    }
    device.resources.render_passes.set(handle, pass);
}

void note_pass(Device& device, VkRenderPass pass, const VkRenderPassCreateInfo& info) {
    const auto* multiview =
        find_in_chain<VkRenderPassMultiviewCreateInfo>(info.pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    add_pass(device, pass, info, [&](uint32_t subpass) {
        return multiview != nullptr && subpass < multiview->subpassCount ? multiview->pViewMasks[subpass] : 0U;
    });
}

void note_pass2(Device& device, VkRenderPass pass, const VkRenderPassCreateInfo2& info) {
    add_pass(device, pass, info, [&](uint32_t subpass) { return info.pSubpasses[subpass].viewMask; });
}

void note_swapchain(Device& device, VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info) {
    device.resources.add_swapchain(swapchain, info);
}

VkResult GetSwapchainImagesKHR(VkDevice handle, VkSwapchainKHR swapchain, uint32_t* count, VkImage* images) {
    Device& device = Device::of(handle);
    const VkResult result = device.next.GetSwapchainImagesKHR(handle, swapchain, count, images);
    if (result >= VK_SUCCESS && images != nullptr) {
        guarded([&] { device.resources.add_swapchain_images(swapchain, {images, *count}); });
    }
    return result;
}

void DestroySwapchainKHR(VkDevice handle, VkSwapchainKHR swapchain, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    device.resources.remove_swapchain(swapchain);
    device.next.DestroySwapchainKHR(handle, swapchain, allocator);
}

}  // namespace

Hooks resource_hooks() {
    return {
        VKPULSE_CREATE(CreateBuffer, note_buffer),
        VKPULSE_CREATE(CreateImage, note_image),
        VKPULSE_CREATE(CreateImageView, note_view),
        VKPULSE_CREATE(CreateRenderPass, note_pass),
        VKPULSE_CREATE(CreateRenderPass2, note_pass2),
        VKPULSE_CREATE(CreateSwapchainKHR, note_swapchain),
        VKPULSE_DESTROY(DestroyBuffer, resources, buffer_sizes),
        VKPULSE_DESTROY(DestroyImage, resources, images),
        VKPULSE_DESTROY(DestroyImageView, resources, view_formats),
        VKPULSE_DESTROY(DestroyRenderPass, resources, render_passes),
        VKPULSE_HOOK(GetSwapchainImagesKHR),
        VKPULSE_HOOK(DestroySwapchainKHR),
    };
}

}  // namespace vkpulse
