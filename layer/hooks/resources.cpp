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

template <typename Info>
void add_pass(Device& device, VkRenderPass pass, const Info& info, uint32_t views) {
    Attachments attachments{.views = views};
    for (const auto& attachment : std::span(info.pAttachments, info.attachmentCount))
        attachments.add(attachment.format);
    device.resources.render_passes.set(pass, attachments);
    uint64_t with_colour = 0;
    for (uint32_t i = 0; i < std::min(info.subpassCount, 64U); ++i) {
        for (const auto& used :
             std::span(info.pSubpasses[i].pColorAttachments, info.pSubpasses[i].colorAttachmentCount))
            with_colour |= used.attachment != VK_ATTACHMENT_UNUSED ? uint64_t{1} << i : 0;
    }
    device.pipelines.colour_subpasses.set(pass, with_colour);
}

void note_pass(Device& device, VkRenderPass pass, const VkRenderPassCreateInfo& info) {
    const auto* multiview =
        find_in_chain<VkRenderPassMultiviewCreateInfo>(info.pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    add_pass(device, pass, info, multiview != nullptr && multiview->subpassCount > 0 ? multiview->pViewMasks[0] : 0);
}

void note_pass2(Device& device, VkRenderPass pass, const VkRenderPassCreateInfo2& info) {
    add_pass(device, pass, info, info.pSubpasses[0].viewMask);
}

void note_swapchain(Device& device, VkSwapchainKHR swapchain, const VkSwapchainCreateInfoKHR& info) {
    device.resources.add_swapchain(swapchain, info);
}

void DestroyRenderPass(VkDevice handle, VkRenderPass pass, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    device.resources.render_passes.take(pass);
    device.pipelines.colour_subpasses.take(pass);
    device.next.DestroyRenderPass(handle, pass, allocator);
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
        VKPULSE_HOOK(DestroyRenderPass),
        VKPULSE_HOOK(GetSwapchainImagesKHR),
        VKPULSE_HOOK(DestroySwapchainKHR),
    };
}

}  // namespace vkpulse
