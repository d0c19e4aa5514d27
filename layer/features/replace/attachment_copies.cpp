#include "features/replace/attachment_copies.h"

#include <algorithm>

#include "core/device.h"
#include "output/json.h"
#include "output/lift_file.h"
#include "state/formats.h"

namespace vkpulse {
namespace {

constexpr size_t kMostAttachmentSets = 32;
constexpr VkDeviceSize kTexelAlignment = 96;  // A multiple of every texel's size.
constexpr VkImageLayout kCopySource = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
constexpr VkImageLayout kCopyTarget = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;

VkExtent3D extent_of(const PassNote& pass) {
    const VkRect2D& area = pass.rendering.renderArea;
    return {std::max(area.offset.x + area.extent.width, 1U), std::max(area.offset.y + area.extent.height, 1U), 1};
}

VkImageSubresourceRange all_of(VkFormat format) {
    return {aspects_of(format), 0, 1, 0, VK_REMAINING_ARRAY_LAYERS};
}

// Also orders everything before against everything after.
void transition(const DeviceTable& next, VkCommandBuffer command_buffer, VkImage image, VkImageSubresourceRange range,
                VkImageLayout from, VkImageLayout to) {
    constexpr VkAccessFlags kAny = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT, kAny};
    const VkImageMemoryBarrier barrier{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                       nullptr,
                                       VK_ACCESS_MEMORY_WRITE_BIT,
                                       kAny,
                                       from,
                                       to,
                                       VK_QUEUE_FAMILY_IGNORED,
                                       VK_QUEUE_FAMILY_IGNORED,
                                       image,
                                       range};
    next.CmdPipelineBarrier(command_buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0,
                            1, &memory, 0, nullptr, 1, &barrier);
}

bool is_layout_of_one_aspect(VkImageLayout layout) {
    return layout >= VK_IMAGE_LAYOUT_DEPTH_ATTACHMENT_OPTIMAL && layout <= VK_IMAGE_LAYOUT_STENCIL_READ_ONLY_OPTIMAL;
}

}  // namespace

AttachmentSet::~AttachmentSet() {
    const DeviceTable& next = device_.next;
    next.DestroyFramebuffer(device_.handle, framebuffer_, next.allocator);
    for (VkImageView view : views_) next.DestroyImageView(device_.handle, view, next.allocator);
    for (VkImage image : images) next.DestroyImage(device_.handle, image, next.allocator);
    for (VkDeviceMemory memory : memories_) next.FreeMemory(device_.handle, memory, next.allocator);
}

bool AttachmentSet::allocate(const PassNote& pass) {
    images.reserve(pass.attachments.size());
    memories_.reserve(pass.attachments.size());
    views_.reserve(pass.attachments.size());
    uint32_t layers = pass.rendering.viewMask != 0 ? 1 : UINT32_MAX;
    for (const AttachmentUse& use : pass.attachments) {
        if (!add_image(pass, *use.view)) return false;
        layers = std::min(layers, use.view->range.layerCount);
    }
    classic_ = pass.classic;
    if (!classic_) return true;
    const VkFramebufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
                                       .renderPass = classic_->handle,
                                       .attachmentCount = static_cast<uint32_t>(views_.size()),
                                       .pAttachments = views_.data(),
                                       .width = extent_of(pass).width,
                                       .height = extent_of(pass).height,
                                       .layers = layers};
    VkFramebuffer made = VK_NULL_HANDLE;
    if (device_.next.CreateFramebuffer(device_.handle, &info, device_.next.allocator, &made) != VK_SUCCESS)
        return false;
    framebuffer_ = made;
    return true;
}

bool AttachmentSet::add_image(const PassNote& pass, const TrackedImageView& like) {
    const DeviceTable& next = device_.next;
    const VkImageUsageFlags drawn_to = aspects_of(like.format) == VK_IMAGE_ASPECT_COLOR_BIT
                                           ? VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT
                                           : VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT;
    const VkImageCreateInfo info{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                 .imageType = VK_IMAGE_TYPE_2D,
                                 .format = like.format,
                                 .extent = extent_of(pass),
                                 .mipLevels = 1,
                                 .arrayLayers = like.range.layerCount,
                                 .samples = like.image->info.samples,
                                 .usage = drawn_to | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    VkImage image = VK_NULL_HANDLE;
    if (!device_.capabilities.supports(info) ||
        next.CreateImage(device_.handle, &info, next.allocator, &image) != VK_SUCCESS)
        return false;
    images.push_back(image);

    VkMemoryRequirements needs{};
    next.GetImageMemoryRequirements(device_.handle, image, &needs);
    VkDeviceMemory memory = allocate_memory(device_, needs, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0});
    memories_.push_back(memory);
    if (memory == VK_NULL_HANDLE || next.BindImageMemory(device_.handle, image, memory, 0) != VK_SUCCESS) return false;

    const VkImageViewCreateInfo whole{.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                      .image = image,
                                      .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY,
                                      .format = like.format,
                                      .subresourceRange = all_of(like.format)};
    VkImageView view = VK_NULL_HANDLE;
    if (next.CreateImageView(device_.handle, &whole, next.allocator, &view) != VK_SUCCESS) return false;
    views_.push_back(view);
    return true;
}

void AttachmentSet::fill(VkCommandBuffer command_buffer, const PassNote& pass) const {
    const DeviceTable& next = device_.next;
    for (size_t i = 0; i < images.size(); ++i) {
        const AttachmentUse& use = pass.attachments[i];
        const VkImageSubresourceRange range = all_of(use.view->format);
        const VkClearValue zero{};
        transition(next, command_buffer, images[i], range, VK_IMAGE_LAYOUT_UNDEFINED, kCopyTarget);
        if (range.aspectMask == VK_IMAGE_ASPECT_COLOR_BIT) {
            next.CmdClearColorImage(command_buffer, images[i], kCopyTarget, &zero.color, 1, &range);
        } else {
            next.CmdClearDepthStencilImage(command_buffer, images[i], kCopyTarget, &zero.depthStencil, 1, &range);
        }
        load(command_buffer, pass, i, use.loaded & ~VK_IMAGE_ASPECT_STENCIL_BIT);
        load(command_buffer, pass, i, use.loaded & VK_IMAGE_ASPECT_STENCIL_BIT);
        transition(next, command_buffer, images[i], range, kCopyTarget, resting_layout(use.view->format));
    }
}

void AttachmentSet::load(VkCommandBuffer command_buffer, const PassNote& pass, size_t index,
                         VkImageAspectFlags aspects) const {
    if (aspects == 0) return;
    const AttachmentUse& use = pass.attachments[index];
    const VkImageLayout layout = aspects == VK_IMAGE_ASPECT_STENCIL_BIT ? use.stencil_layout : use.layout;
    const bool differ = use.layout != use.stencil_layout && use.layout != VK_IMAGE_LAYOUT_UNDEFINED &&
                        use.stencil_layout != VK_IMAGE_LAYOUT_UNDEFINED;
    VkImageSubresourceRange range = use.view->range;
    range.aspectMask = differ || is_layout_of_one_aspect(layout) ? aspects : aspects_of(use.view->format);
    const VkRect2D& area = pass.rendering.renderArea;
    const VkImageCopy region{{aspects, range.baseMipLevel, range.baseArrayLayer, range.layerCount},
                             {area.offset.x, area.offset.y, 0},
                             {aspects, 0, 0, range.layerCount},
                             {area.offset.x, area.offset.y, 0},
                             {area.extent.width, area.extent.height, 1}};
    VkImage source = use.view->image->handle;
    transition(device_.next, command_buffer, source, range, layout, kCopySource);
    device_.next.CmdCopyImage(command_buffer, source, kCopySource, images[index], kCopyTarget, 1, &region);
    transition(device_.next, command_buffer, source, range, kCopySource, layout);
}

void AttachmentSet::begin(VkCommandBuffer command_buffer, const PassNote& pass) const {
    pass.begin(device_.next, command_buffer, views_, framebuffer_);
}

std::shared_ptr<const AttachmentSet> AttachmentCopies::set_for(const PassNote& pass) {
    const VkExtent3D extent = extent_of(pass);
    std::vector<uint64_t> kind{reinterpret_cast<uintptr_t>(pass.classic.get()), extent.width, extent.height};
    VkDeviceSize bytes = 0;
    for (const AttachmentUse& use : pass.attachments) {
        const VkFormat format = use.view->format;
        const uint32_t samples = use.view->image->info.samples;
        kind.insert(kind.end(), {static_cast<uint64_t>(format), samples, use.view->range.layerCount});
        bytes += region_bytes(format, aspects_of(format), extent) * samples * use.view->range.layerCount;
    }
    if (const auto known = sets_.find(kind); known != sets_.end()) return known->second.set;
    const auto fits = [&] {
        VkDeviceSize total = bytes;
        for (const auto& [other, kept] : sets_) total += kept.bytes;
        return sets_.size() < kMostAttachmentSets && total <= 2 * room_for_copies(device_);
    };
    if (!fits()) std::erase_if(sets_, [](const auto& entry) { return entry.second.set.use_count() == 1; });
    auto made = std::make_shared<AttachmentSet>(device_);
    if (!fits() || !made->allocate(pass)) return nullptr;
    sets_[kind] = {made, bytes};
    return made;
}

Pictures::Pictures(const Device& device, const PassNote& pass) : device_(device) {
    const VkRect2D& area = pass.rendering.renderArea;
    const VkExtent3D extent{area.extent.width, area.extent.height, 1};
    int unresolved = 0;
    for (size_t i = 0; i < pass.attachments.size(); ++i) {
        const AttachmentUse& use = pass.attachments[i];
        // No command copies samples to a buffer. What is resolved from them is compared.
        const bool has_samples = use.view->image->info.samples != VK_SAMPLE_COUNT_1_BIT;
        if ((use.stored & VK_IMAGE_ASPECT_COLOR_BIT) != 0) unresolved += has_samples ? 1 : -1;
        for (const VkImageAspectFlags aspect :
             {VK_IMAGE_ASPECT_COLOR_BIT, VK_IMAGE_ASPECT_DEPTH_BIT, VK_IMAGE_ASPECT_STENCIL_BIT}) {
            if (has_samples || (use.stored & aspect) == 0) continue;
            const uint32_t layers = use.view->range.layerCount;
            const VkDeviceSize size = region_bytes(use.view->format, aspect, extent) * layers;
            parts_.push_back({i,
                              use.view->format,
                              {run_bytes_, 0, 0, {aspect, 0, 0, layers}, {area.offset.x, area.offset.y, 0}, extent},
                              size});
            run_bytes_ += (size + kTexelAlignment - 1) / kTexelAlignment * kTexelAlignment;
        }
    }
    if (run_bytes_ == 0 || unresolved > 0)
        obstacle = "its render pass stores no picture, or a multisampled one that it does not resolve";
}

void Pictures::record_copy(VkCommandBuffer command_buffer, const AttachmentSet& from, Run run) const {
    for (const Part& part : parts_) {
        VkImage image = from.images[part.attachment];
        VkBufferImageCopy region = part.region;
        region.bufferOffset += run * run_bytes_;
        transition(device_.next, command_buffer, image, all_of(part.format), resting_layout(part.format), kCopySource);
        device_.next.CmdCopyImageToBuffer(command_buffer, image, kCopySource, buffer->buffer, 1, &region);
        transition(device_.next, command_buffer, image, all_of(part.format), kCopySource, resting_layout(part.format));
    }
}

std::string_view Pictures::bytes_of_part(const Part& part, Run run) const {
    return {buffer->contents + (run * run_bytes_) + part.region.bufferOffset, static_cast<size_t>(part.size)};
}

bool Pictures::are_equal(Run first, Run second) const {
    return std::ranges::all_of(
        parts_, [&](const Part& part) { return bytes_of_part(part, first) == bytes_of_part(part, second); });
}

// Only the attachments that differ.
void Pictures::write(LiftFile& file, uint32_t variant) const {
    JsonList pieces;
    for (const Part& part : parts_) {
        const std::string_view original = bytes_of_part(part, kOriginal);
        const std::string_view edited = bytes_of_part(part, kEdited);
        if (original == edited) continue;
        JsonObject piece;
        piece.add("space", part.attachment).add("start", 0).add("size", part.size);
        piece.add("before", file.append(original));
        piece.add("after", file.append(edited));
        piece.add("aspect", part.region.imageSubresource.aspectMask).add_bytes("format", format_name(part.format));
        pieces.add(piece.text());
    }
    const VkBufferImageCopy& region = parts_.front().region;
    JsonObject facts;
    facts.add("variant", variant).add_numbers("groups", {region.imageExtent.width, region.imageExtent.height, 1});
    facts.add_numbers("base_group",
                      {static_cast<uint32_t>(region.imageOffset.x), static_cast<uint32_t>(region.imageOffset.y), 0});
    file.end_entry(facts.add_json("pieces", pieces.text()).text());
}

}  // namespace vkpulse
