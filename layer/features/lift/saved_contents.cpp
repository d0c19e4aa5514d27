#include "features/lift/saved_contents.h"

#include <algorithm>

#include "output/json.h"
#include "state/formats.h"

namespace vkpulse {
namespace {

constexpr VkImageAspectFlags kDepthStencil = VK_IMAGE_ASPECT_DEPTH_BIT | VK_IMAGE_ASPECT_STENCIL_BIT;

// Only with separateDepthStencilLayouts, which also lets one aspect change its layout alone.
bool is_of_one_aspect(VkImageLayout layout) {
    return layout == VK_IMAGE_LAYOUT_DEPTH_ATTACHMENT_OPTIMAL || layout == VK_IMAGE_LAYOUT_DEPTH_READ_ONLY_OPTIMAL ||
           layout == VK_IMAGE_LAYOUT_STENCIL_ATTACHMENT_OPTIMAL || layout == VK_IMAGE_LAYOUT_STENCIL_READ_ONLY_OPTIMAL;
}

}  // namespace

MemoryPlace::MemoryPlace(const BufferRange& range)
    : space(range.buffer->memory ? range.buffer->memory->id : range.buffer->id),
      start(range.buffer->memory_offset + range.offset) {}

VkExtent3D aspect_extent(const TrackedImage& image, VkImageAspectFlags aspect) {
    VkExtent3D extent = image.info.extent;
    if ((aspect & (VK_IMAGE_ASPECT_PLANE_1_BIT | VK_IMAGE_ASPECT_PLANE_2_BIT)) == 0) return extent;
    const std::string_view name = format_name(image.info.format);
    if (name.find("_444_") == std::string_view::npos) extent.width /= 2;
    if (name.find("_420_") != std::string_view::npos) extent.height /= 2;
    return extent;
}

SavedContents::SavedContents(QueueReader& reader, LiftFile& file, const ImageLayouts& layouts,
                             std::vector<std::shared_ptr<const TrackedBuffer>> addressable)
    : reader_(reader), file_(file), layouts_(layouts) {
    VkDeviceAddress highest = 0;
    for (std::shared_ptr<const TrackedBuffer>& buffer : addressable) {
        const VkDeviceAddress start = buffer->address;
        const VkDeviceAddress end = start + buffer->size;
        highest = std::max(highest, end);
        candidates_.push_back({std::move(buffer), start, end, highest});
    }
}

std::string_view SavedContents::add(std::variant<BufferRange, ImagePart> source, uint64_t start) {
    const std::string_view bytes = std::visit([this](const auto& part) { return reader_.read(part); }, source);
    const auto size = static_cast<size_t>(std::visit([](const auto& part) { return part.size; }, source));
    const uint64_t place = bytes.empty() ? file_.append(std::string(size, '\0')) : file_.append(bytes);
    pieces_.push_back({std::move(source), start, place, place});
    return bytes;
}

void SavedContents::save(const BufferRange& range) {
    const auto [space, first] = MemoryPlace(range);
    const VkDeviceSize end = first + range.size;
    for (VkDeviceSize at = first; at < end;) {
        const auto later = saved_.upper_bound({space, at});
        if (later != saved_.begin() && std::prev(later)->first.first == space && std::prev(later)->second > at) {
            at = std::prev(later)->second;
            continue;
        }
        const bool is_bounded = later != saved_.end() && later->first.first == space;
        const VkDeviceSize gap_end = is_bounded ? std::min(end, later->first.second) : end;
        save_new({range.buffer, range.offset + (at - first), gap_end - at});
        at = saved_[{space, at}] = gap_end;
    }
}

void SavedContents::save_new(const BufferRange& range) {
    std::string seam;  // An address may lie across two pieces.
    for (VkDeviceSize done = 0; done < range.size; done += QueueReader::kMostBytes) {
        const BufferRange part{range.buffer, range.offset + done, std::min(range.size - done, QueueReader::kMostBytes)};
        const std::string_view bytes = add(part, MemoryPlace(part).start);
        look_for_addresses(seam.append(bytes.substr(0, 4)));
        look_for_addresses(bytes);
        seam = bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 4));
    }
}

bool SavedContents::save(const TrackedImageView& view, uint32_t family, std::optional<VkImageLayout> assumed,
                         bool may_transition) {
    const auto& [aspect, first_level, levels, first_layer, layers] = view.range;
    bool whole = true;
    for (uint32_t level = first_level; level < first_level + levels; ++level) {
        for (uint32_t layer = first_layer; layer < first_layer + layers; ++layer) {
            const VkImageSubresource which{aspect, level, layer};
            std::optional layout = layouts_.of(*view.image, which);
            if (!layouts_.is_readable(*view.image, which, family)) layout = layout ? std::nullopt : assumed;
            if (!may_transition && layout != VK_IMAGE_LAYOUT_GENERAL) layout.reset();
            whole &= layout.has_value();
            if (layout && saved_subresources_.emplace(view.image->id, aspect, level, layer).second)
                save_subresource(view.image, which, *layout);
        }
    }
    return whole;
}

void SavedContents::save_subresource(const std::shared_ptr<const TrackedImage>& image, const VkImageSubresource& which,
                                     VkImageLayout layout) {
    const auto [aspect, level, layer] = which;
    const VkFormat format = image->info.format;
    VkImageAspectFlags transitioned = aspect;
    if ((aspect & kDepthStencil) == 0) {
        if ((image->info.flags & VK_IMAGE_CREATE_DISJOINT_BIT) == 0) transitioned = VK_IMAGE_ASPECT_COLOR_BIT;
    } else if (format_name(format).find("_S8_") != std::string_view::npos && !is_of_one_aspect(layout) &&
               layouts_.of(*image, {aspect ^ kDepthStencil, level, layer}) == layout) {
        transitioned = kDepthStencil;
    }

    const VkExtent3D whole = aspect_extent(*image, aspect);
    const auto shrunk = [level = level](uint32_t size) { return std::max(size >> level, 1U); };
    const uint32_t width = shrunk(whole.width);
    const uint32_t height = shrunk(whole.height);
    // A multiple of every compressed format's block height.
    constexpr uint32_t kBand = 120;
    const uint64_t band_bytes = std::max<uint64_t>(region_bytes(format, aspect, {width, kBand, 1}), 1);
    const uint64_t bands = QueueReader::kMostBytes / band_bytes;
    // Rows too wide for a band are not compressed.
    const auto rows = static_cast<uint32_t>(bands > 0 ? bands * kBand : QueueReader::kMostBytes * kBand / band_bytes);
    uint64_t start = 0;
    for (uint32_t z = 0; z < shrunk(whole.depth); ++z) {
        for (uint32_t y = 0; y < height; y += rows) {
            const VkBufferImageCopy region{.imageSubresource = {aspect, level, layer, 1},
                                           .imageOffset = {0, static_cast<int32_t>(y), static_cast<int32_t>(z)},
                                           .imageExtent = {width, std::min(rows, height - y), 1}};
            const uint64_t size = region_bytes(format, aspect, region.imageExtent);
            add(ImagePart{image, region, layout, transitioned, size}, start);
            start += size;
        }
    }
}

// Any 64 bits that lie inside a buffer count. A number that only looks like an address costs room, and no more.
void SavedContents::look_for_addresses(std::string_view bytes) {
    if (candidates_.empty()) return;
    const VkDeviceAddress lowest = candidates_.front().start;
    const VkDeviceAddress span = candidates_.back().highest_end - lowest;
    const char* const data = bytes.data();
    for (size_t at = 0, size = bytes.size(); at + sizeof(VkDeviceAddress) <= size; at += sizeof(uint32_t)) {
        VkDeviceAddress value = 0;
        std::memcpy(&value, data + at, sizeof value);
        if (value - lowest >= span) continue;
        auto candidate = std::ranges::upper_bound(candidates_, value, {}, &Candidate::start);
        while (candidate != candidates_.begin() && std::prev(candidate)->highest_end > value) {
            --candidate;
            if (candidate->buffer && value < candidate->end) found_.push_back(std::exchange(candidate->buffer, {}));
        }
    }
}

std::shared_ptr<const TrackedBuffer> SavedContents::next_addressed() {
    if (found_.empty()) return nullptr;
    std::shared_ptr buffer = std::move(found_.back());
    found_.pop_back();
    return buffer;
}

void SavedContents::save_changes() {
    for (Piece& piece : pieces_) {
        const std::string_view bytes =
            std::visit([this](const auto& part) { return reader_.read(part); }, piece.source);
        if (!file_.holds(piece.before, bytes)) piece.after = file_.append(bytes);
    }
}

std::string SavedContents::describe() const {
    JsonList list;
    for (const auto& [source, start, before, after] : pieces_) {
        JsonObject piece;
        if (const auto* range = std::get_if<BufferRange>(&source)) {
            piece.add("space", MemoryPlace(*range).space).add("size", range->size);
        } else {
            const auto& part = std::get<ImagePart>(source);
            const VkImageSubresourceLayers& which = part.region.imageSubresource;
            piece.add("space", part.image->id).add("size", part.size).add("aspect", which.aspectMask);
            piece.add("level", which.mipLevel).add("layer", which.baseArrayLayer);
        }
        list.add(piece.add("start", start).add("before", before).add("after", after).text());
    }
    return list.text();
}

}  // namespace vkpulse
