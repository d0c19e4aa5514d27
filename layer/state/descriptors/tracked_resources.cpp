#include "state/descriptors/tracked_resources.h"

#include <algorithm>
#include <cstring>

#include "api/chain.h"

namespace vkpulse {
namespace {

bool has_link(const void* chain, VkStructureType type) {
    return find_in_chain<VkBaseInStructure>(chain, type) != nullptr;
}

template <typename Object>
std::shared_ptr<Object> mark_destroyed(SharedMap<Object>& objects, uint64_t handle) {
    std::shared_ptr object = objects.take(handle);
    if (object) object->destroyed = true;
    return object;
}

}  // namespace

BufferRange BufferRange::of(std::shared_ptr<const TrackedBuffer> buffer, VkDeviceSize offset, VkDeviceSize size) {
    if (!buffer) return {};
    offset = std::min(offset, buffer->size);
    size = std::min(size, buffer->size - offset);
    return {std::move(buffer), offset, size};
}

VkImageSubresourceRange resolved(VkImageSubresourceRange range, const TrackedImage& image) {
    const auto rest = [](uint32_t base, uint32_t total) { return total - std::min(base, total); };
    if (range.levelCount == VK_REMAINING_MIP_LEVELS) range.levelCount = rest(range.baseMipLevel, image.info.mipLevels);
    if (range.layerCount == VK_REMAINING_ARRAY_LAYERS)
        range.layerCount = rest(range.baseArrayLayer, image.info.arrayLayers);
    return range;
}

template <typename Object>
std::shared_ptr<Object> TrackedResources::make() {
    auto object = std::make_shared<Object>();
    object->id = ++last_id_;
    return object;
}

void TrackedResources::add(VkDeviceMemory handle, const VkMemoryAllocateInfo& info) {
    auto memory = make<TrackedMemory>();
    memory->size = info.allocationSize;
    memory->properties = properties_.memoryTypes[info.memoryTypeIndex].propertyFlags;
    memory->external = has_link(info.pNext, VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO) ||
                       has_link(info.pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR) ||
                       has_link(info.pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    memories.set(handle, std::move(memory));
}

void TrackedResources::add(VkBuffer handle, const VkBufferCreateInfo& info) {
    const auto* wider =
        find_in_chain<VkBufferUsageFlags2CreateInfo>(info.pNext, VK_STRUCTURE_TYPE_BUFFER_USAGE_FLAGS_2_CREATE_INFO);
    auto buffer = make<TrackedBuffer>();
    buffer->handle = handle;
    buffer->size = info.size;
    buffer->usage = wider != nullptr ? wider->usage : info.usage;
    buffer->sparse = (info.flags & VK_BUFFER_CREATE_SPARSE_BINDING_BIT) != 0;
    buffer->is_protected = (info.flags & VK_BUFFER_CREATE_PROTECTED_BIT) != 0;
    buffers.set(handle, std::move(buffer));
}

void TrackedResources::add(VkBufferView handle, const VkBufferViewCreateInfo& info) {
    auto view = make<TrackedBufferView>();
    view->range = BufferRange::of(buffers.get(info.buffer), info.offset, info.range);
    view->format = info.format;
    buffer_views.set(handle, std::move(view));
}

void TrackedResources::add(VkImage handle, const VkImageCreateInfo& info) {
    auto image = make<TrackedImage>();
    image->handle = handle;
    image->info = info;
    image->info.pNext = nullptr;
    image->info.pQueueFamilyIndices = nullptr;
    image->sparse = (info.flags & VK_IMAGE_CREATE_SPARSE_BINDING_BIT) != 0;
    image->is_protected = (info.flags & VK_IMAGE_CREATE_PROTECTED_BIT) != 0;
    images.set(handle, std::move(image));
}

void TrackedResources::add(VkImageView handle, const VkImageViewCreateInfo& info) {
    auto view = make<TrackedImageView>();
    view->image = images.get(info.image);
    if (!view->image) return;
    view->type = info.viewType;
    view->format = info.format;
    view->components = info.components;
    view->range = resolved(info.subresourceRange, *view->image);
    if (has_link(info.pNext, VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_INFO)) view->extension = "a YCbCr conversion";
    if (has_link(info.pNext, VK_STRUCTURE_TYPE_IMAGE_VIEW_SLICED_CREATE_INFO_EXT))
        view->extension = "a range of slices";
    const auto* clamp =
        find_in_chain<VkImageViewMinLodCreateInfoEXT>(info.pNext, VK_STRUCTURE_TYPE_IMAGE_VIEW_MIN_LOD_CREATE_INFO_EXT);
    if (clamp != nullptr && clamp->minLod > 0) view->extension = "a minimum level of detail";
    image_views.set(handle, std::move(view));
}

void TrackedResources::add(VkSampler handle, const VkSamplerCreateInfo& info) {
    auto sampler = make<TrackedSampler>();
    sampler->info = info;
    sampler->info.pNext = nullptr;
    if (const auto* reduction = find_in_chain<VkSamplerReductionModeCreateInfo>(
            info.pNext, VK_STRUCTURE_TYPE_SAMPLER_REDUCTION_MODE_CREATE_INFO)) {
        sampler->reduction = reduction->reductionMode;
    }
    if (has_link(info.pNext, VK_STRUCTURE_TYPE_SAMPLER_YCBCR_CONVERSION_INFO))
        sampler->extension = "a YCbCr conversion";
    if (has_link(info.pNext, VK_STRUCTURE_TYPE_SAMPLER_CUSTOM_BORDER_COLOR_CREATE_INFO_EXT))
        sampler->extension = "a custom border colour";
    samplers.set(handle, std::move(sampler));
}

void TrackedResources::add(VkSwapchainKHR handle, const VkSwapchainCreateInfoKHR& info) {
    const VkImageCreateInfo image{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                  .imageType = VK_IMAGE_TYPE_2D,
                                  .format = info.imageFormat,
                                  .extent = {info.imageExtent.width, info.imageExtent.height, 1},
                                  .mipLevels = 1,
                                  .arrayLayers = info.imageArrayLayers,
                                  .samples = VK_SAMPLE_COUNT_1_BIT,
                                  .usage = info.imageUsage,
                                  .sharingMode = info.imageSharingMode};
    swapchains_.set(handle, std::make_shared<Swapchain>(Swapchain{image, {}}));
}

void TrackedResources::add_swapchain_images(VkSwapchainKHR swapchain, std::span<const VkImage> handles) {
    const std::shared_ptr known = swapchains_.get(swapchain);
    if (!known) return;
    const std::scoped_lock lock(mutex_);
    for (VkImage handle : handles.subspan(std::min(known->images.size(), handles.size()))) {
        known->images.push_back(handle);
        add(handle, known->info);
    }
}

void TrackedResources::remove(VkObjectType type, uint64_t handle) {
    if (type == VK_OBJECT_TYPE_BUFFER_VIEW) mark_destroyed(buffer_views, handle);
    if (const auto image = type == VK_OBJECT_TYPE_IMAGE ? mark_destroyed(images, handle) : nullptr)
        forget_binding(*image);
    if (type == VK_OBJECT_TYPE_IMAGE_VIEW) mark_destroyed(image_views, handle);
    if (type == VK_OBJECT_TYPE_SAMPLER) mark_destroyed(samplers, handle);
    if (const auto swapchain = type == VK_OBJECT_TYPE_SWAPCHAIN_KHR ? swapchains_.take(handle) : nullptr) {
        for (VkImage image : swapchain->images) mark_destroyed(images, handle_bits(image));
    }
    if (const auto buffer = type == VK_OBJECT_TYPE_BUFFER ? mark_destroyed(buffers, handle) : nullptr) {
        forget_binding(*buffer);
        const std::scoped_lock lock(mutex_);
        by_address_.erase({buffer->address, buffer->id});
    }
    if (const auto memory = type == VK_OBJECT_TYPE_DEVICE_MEMORY ? mark_destroyed(memories, handle) : nullptr) {
        const std::scoped_lock lock(mutex_);
        mappings_.erase(memory->id);
    }
}

void TrackedResources::bind(const VkBindBufferMemoryInfo& info) {
    const std::shared_ptr buffer = buffers.get(info.buffer);
    if (!buffer) return;
    buffer->memory = memories.get(info.memory);
    buffer->memory_offset = info.memoryOffset;
    note_binding(*buffer, buffer->size);
}

void TrackedResources::bind(const VkBindImageMemoryInfo& info) {
    const std::shared_ptr image = images.get(info.image);
    if (!image) return;
    image->memory = memories.get(info.memory);
    image->memory_offset = info.memoryOffset;
    if (!image->memory || (image->info.flags & VK_IMAGE_CREATE_DISJOINT_BIT) != 0) return;
    VkMemoryRequirements requirements{};
    next_.GetImageMemoryRequirements(device_, info.image, &requirements);
    image->memory_size = requirements.size;
    note_binding(*image, image->memory_size);
}

void TrackedResources::note_binding(const TrackedResource& resource, VkDeviceSize size) {
    if (!resource.memory) return;
    const std::scoped_lock lock(mutex_);
    bindings_[{resource.memory->id, resource.id}] = {resource.memory_offset, resource.memory_offset + size};
}

void TrackedResources::forget_binding(const TrackedResource& resource) {
    const std::scoped_lock lock(mutex_);
    if (resource.memory) bindings_.erase({resource.memory->id, resource.id});
}

bool TrackedResources::is_aliased(const TrackedImage& image) const {
    if (!image.memory) return false;
    const std::scoped_lock lock(mutex_);
    const auto shares_bytes = [&](const auto& binding) {
        const auto& [start, end] = binding.second;
        return binding.first.second != image.id && start < image.memory_offset + image.memory_size &&
               image.memory_offset < end;
    };
    return std::any_of(bindings_.lower_bound({image.memory->id, 0}), bindings_.lower_bound({image.memory->id + 1, 0}),
                       shares_bytes);
}

void TrackedResources::note_address(VkBuffer buffer, VkDeviceAddress address) {
    const std::shared_ptr known = buffers.get(buffer);
    if (!known || known->address == address) return;
    const std::scoped_lock lock(mutex_);
    by_address_[{address, known->id}] = known;
    known->address = address;
}

void TrackedResources::note_mapping(VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, const void* data) {
    const std::shared_ptr known = memories.get(memory);
    if (!known) return;
    const std::scoped_lock lock(mutex_);
    mappings_.erase(known->id);
    if (data == nullptr) return;
    const auto count = static_cast<size_t>(std::min(size, known->size - offset));
    mappings_[known->id] = {offset, {static_cast<const std::byte*>(data), count}};
}

std::vector<std::shared_ptr<const TrackedBuffer>> TrackedResources::addressable() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<const TrackedBuffer>> living;
    for (const auto& [address, buffer] : by_address_) {
        if (buffer->alive()) living.push_back(buffer);
    }
    return living;
}

BufferRange TrackedResources::at_address(VkDeviceAddress address, VkDeviceSize size, VkBufferUsageFlags2 usage) const {
    const std::scoped_lock lock(mutex_);
    // Buffers may overlap, so the nearest one below need not be it.
    for (auto entry = by_address_.upper_bound({address, UINT64_MAX}); entry != by_address_.begin();) {
        const auto& [key, buffer] = *--entry;
        const VkDeviceSize offset = address - key.first;
        if (offset < buffer->size && size <= buffer->size - offset && (buffer->usage & usage) == usage &&
            buffer->alive()) {
            return {buffer, offset, size};
        }
    }
    return {};
}

bool TrackedResources::read_mapped(const BufferRange& range, std::byte* bytes) const {
    if (!range.buffer->memory) return false;
    const std::scoped_lock lock(mutex_);
    const auto found = mappings_.find(range.buffer->memory->id);
    if (found == mappings_.end()) return false;
    const auto& [mapped_from, mapped] = found->second;
    const VkDeviceSize start = range.buffer->memory_offset + range.offset;
    if (start < mapped_from || start - mapped_from + range.size > mapped.size()) return false;
    std::memcpy(bytes, mapped.data() + (start - mapped_from), static_cast<size_t>(range.size));
    return true;
}

}  // namespace vkpulse
