#include "features/barriers/access_list.h"

#include "format/chunk.h"

namespace vkpulse {
namespace {

using schema::AccessRange;

// A larger array is hardly ever all in use, and is left unknown.
constexpr uint32_t kMostElements = 256;

// Otherwise its bytes may be those of another memory object too.
bool has_known_memory(const TrackedResource* resource) {
    return resource != nullptr && resource->memory && !resource->memory->external && !resource->sparse;
}

void place(AccessRange& row, const TrackedResource& resource, bool host_can_read) {
    row.space = static_cast<uint32_t>(resource.memory->id);
    row.resource = static_cast<uint32_t>(resource.id);
    if (host_can_read && (resource.memory->properties & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0)
        row.flags |= AccessRange::kHostVisible;
}

void add_unknown(std::vector<AccessRange>& rows, AccessRange row) {
    row.flags |= AccessRange::kUnknown;
    rows.push_back(row);
}

// At least one row, which says that the binding is known.
void add_binding(std::vector<AccessRange>& rows, uint32_t command, const ResolvedBinding& binding) {
    const AccessRange row{.command = command, .set = binding.set, .binding = binding.binding};
    const size_t before = rows.size();
    for (const Descriptor& each : binding.elements) {
        if (each.state == Descriptor::State::Opaque) add_unknown(rows, row);
        if (each.state != Descriptor::State::Valid) continue;
        if (each.range.buffer) add_range(rows, row, each.range);
        if (each.view) add_range(rows, row, each.view->image.get(), each.view->range);
    }
    if (rows.size() == before) rows.push_back(row);
}

}  // namespace

void add_range(std::vector<AccessRange>& rows, AccessRange row, const BufferRange& range) {
    if (!has_known_memory(range.buffer.get())) return add_unknown(rows, row);
    place(row, *range.buffer, true);
    row.base = range.buffer->memory_offset;
    row.begin = range.offset;
    row.end = range.offset + range.size;
    rows.push_back(row);
}

void add_range(std::vector<AccessRange>& rows, AccessRange row, const TrackedImage* image,
               VkImageSubresourceRange range) {
    // Depth, stencil and planes may share bytes in ways that their aspects do not show.
    if (!has_known_memory(image) || image->memory_size == 0 || range.aspectMask != VK_IMAGE_ASPECT_COLOR_BIT)
        return add_unknown(rows, row);
    range = resolved(range, *image);
    const uint64_t layers = image->info.arrayLayers;
    // A view of a 3D image may name its slices as layers.
    if (layers == 1) {
        range.baseArrayLayer = 0;
        range.layerCount = 1;
    }

    AccessRange part = row;
    place(part, *image, image->info.tiling == VK_IMAGE_TILING_LINEAR);
    // vkCopyImageToMemory reads such an image whatever its tiling and its memory.
    if ((image->info.usage & VK_IMAGE_USAGE_HOST_TRANSFER_BIT) != 0) part.flags |= AccessRange::kHostVisible;
    part.space = part.resource;
    part.flags |= AccessRange::kSubresources;
    const uint32_t levels_at_once = range.layerCount == layers ? range.levelCount : 1;
    for (uint32_t level = 0; level < std::min(range.levelCount, image->info.mipLevels); level += levels_at_once) {
        part.begin = ((uint64_t{range.baseMipLevel} + level) * layers) + range.baseArrayLayer;
        part.end = part.begin + (uint64_t{range.layerCount} * levels_at_once);
        rows.push_back(part);
    }
    if (row.usage == AccessRange::kBarrier) return;

    place(row, *image, false);
    row.flags |= AccessRange::kImageMemory;
    if (levels_at_once == image->info.mipLevels && range.layerCount == layers) row.flags |= AccessRange::kWholeImage;
    row.base = image->memory_offset;
    row.end = image->memory_size;
    rows.push_back(row);
}

std::string AccessList::describe(const Descriptors& descriptors) {
    std::vector<AccessRange> all = ranges;
    for (const auto& [command, bound] : dispatches) {
        // The GPU may write a descriptor buffer, so what it holds at the submit proves nothing.
        const auto is_knowable = [layout = bound.layout.get()](uint32_t set, uint32_t binding) {
            const SetLayout& own = *layout->sets[set];
            const SetLayout::Binding& declared = own.bindings.at(binding);
            return (own.flags & VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT) == 0 &&
                   (declared.count <= kMostElements || declared.type == VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK);
        };
        for (const ResolvedBinding& binding : descriptors.resolve(bound, is_knowable)) {
            has_late_descriptors |= binding.layout->flags != 0;
            if (binding.known) add_binding(all, command, binding);
        }
    }
    std::string texts;
    for (const std::string& label : labels) texts += fields({label});
    return fields({bytes_in(commands), bytes_in(all), bytes_in(masks), texts});
}

}  // namespace vkpulse
