#include "core/timing/stamps.h"

#include <algorithm>

namespace vkpulse {
namespace {

auto overwritten(const Stamps& later) {
    return [&later](const Source& earlier) {
        return std::ranges::any_of(later.sources, [&](const Source& source) {
            return source.slab == earlier.slab && source.first == earlier.first;
        });
    };
}

// Holding back later transfers costs an H100 over a microsecond, so it is done only where they need it.
void publish_copies(const DeviceTable& next, VkCommandBuffer command_buffer, Reader reader) {
    VkAccessFlags used = VK_ACCESS_HOST_READ_BIT;
    VkPipelineStageFlags waiting = VK_PIPELINE_STAGE_HOST_BIT;
    if (reader == Reader::LaterCopy) {
        used |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
        waiting |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    }
    next.barrier(command_buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, waiting, used);
}

}  // namespace

void Stamps::add_apart(QueryUse use, const Slab* slab, uint32_t query) {
    uses.push_back(use);
    sources.push_back({slab, query, 1, size() - 1});
}

void Stamps::append(const Stamps& later, uint32_t steps_before, uint32_t work_end) {
    const uint32_t stamps_before = size();
    uses.insert(uses.end(), later.uses.begin(), later.uses.end());
    const std::span added = std::span(uses).subspan(stamps_before);
    if (steps_before > 0) {
        for (QueryUse& use : added) use.position += steps_before;
    }
    // Work that no timestamp has ended may still be running during the reset, and its time must not be taken out.
    for (auto use = added.begin(); work_end > timed_until && use != added.end() && use->role != Role::Time; ++use) {
        if (use->role == Role::AfterReset) use->role = Role::Unused;
    }
    if (later.timed_until > 0) timed_until = steps_before + later.timed_until;
    for (Source source : later.sources) {
        source.stamp += stamps_before;
        sources.push_back(source);
    }
}

void Stamps::clear() {
    uses.clear();
    sources.clear();
    timed_until = 0;
}

bool Stamps::overwritten_by(const Stamps& later, size_t from) const {
    return std::ranges::any_of(std::span(sources).subspan(from), overwritten(later));
}

void Stamps::drop_overwritten_by(const Stamps& later, size_t from) {
    const auto begin = sources.begin() + static_cast<ptrdiff_t>(from);
    sources.erase(std::remove_if(begin, sources.end(), overwritten(later)), sources.end());
}

void record_copies(const DeviceTable& next, VkCommandBuffer command_buffer, std::span<const Source> sources,
                   const Range& destination, Reader reader) {
    constexpr VkDeviceSize kStride = sizeof(uint64_t);
    const bool has_parked =
        std::ranges::any_of(sources, [](const Source& source) { return source.slab->queries == VK_NULL_HANDLE; });
    // Their own command buffer may have published them for the host alone.
    if (has_parked) publish_copies(next, command_buffer, Reader::LaterCopy);
    for (const Source& source : sources) {
        const VkDeviceSize offset = (destination.first + source.stamp) * kStride;
        if (source.slab->queries != VK_NULL_HANDLE) {
            next.CmdCopyQueryPoolResults(command_buffer, source.slab->queries, source.first, source.count,
                                         destination.slab->buffer, offset, kStride,
                                         VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        } else {
            const VkBufferCopy region{source.first * kStride, offset, source.count * kStride};
            next.CmdCopyBuffer(command_buffer, source.slab->buffer, destination.slab->buffer, 1, &region);
        }
    }
    // Parked values are written again by their command buffer's next execution.
    publish_copies(next, command_buffer, has_parked ? Reader::LaterCopy : reader);
}

}  // namespace vkpulse
