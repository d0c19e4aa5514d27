#include "features/barriers/access_recorder.h"

#include <stdexcept>

namespace vkpulse {

bool AccessRecorder::recording_begun(const VkCommandBufferBeginInfo& /*info*/, bool /*begun*/) {
    recording_discarded();
    list = std::make_shared<AccessList>();
    return true;
}

void AccessRecorder::recording_discarded() {
    list.reset();
    labels_.clear();
    shadows = {};
}

// The core may have run out of memory before it could tell of some work.
void AccessRecorder::recording_ended() {
    if (list && list->steps != recording_.command_list().steps()) list.reset();
}

void AccessRecorder::before_work(const Variant& variant, bool /*in_pass*/) {
    update([&] {
        add_command(Kind::kOtherWork, variant.id);
        ++list->steps;
    });
}

void AccessRecorder::before_dispatch(const Variant& /*variant*/, const Grid& grid) {
    update([&] {
        list->dispatches.emplace_back(last_command(), RecordingTracking::at_dispatch(recording_));
        if (grid != Recording::kIndirect) list->commands.back().kind = Kind::kDispatch;
    });
}

void AccessRecorder::secondary_executed(Recording& secondary) {
    const std::shared_ptr theirs = of(secondary).list;
    if (!theirs) list.reset();
    update([&] {
        list->secondaries.emplace_back(list->commands.size(), theirs);
        list->steps += theirs->steps;
    });
}

VkCommandBuffer AccessRecorder::submitted(const Queue& queue, uint32_t serial) {
    return trials_.take(shadows, queue, serial);
}

void AccessRecorder::add_command(Kind kind, uint32_t variant) {
    uint32_t label = 0;
    if (const std::string_view text = recording_.command_list().label(); !text.empty()) {
        const auto [known, is_new] = labels_.try_emplace(std::string(text), labels_.size() + 1);
        if (is_new) list->labels.emplace_back(text);
        label = known->second;
    }
    list->commands.push_back({kind, variant, label});
    first_masks_ = list->masks.size();
}

bool AccessRecorder::add_step(Kind kind) {
    if (list->steps == recording_.command_list().steps()) return false;
    ++list->steps;
    add_command(kind);
    return true;
}

void AccessRecorder::add_masks(schema::BarrierMasks masks) {
    masks.command = last_command();
    list->masks.push_back(masks);
}

schema::AccessRange AccessRecorder::work_range(Usage usage, bool writes) {
    if (list->steps != recording_.command_list().steps()) throw std::logic_error("the core has lost the work");
    list->commands.back().kind = usage == Usage::kIndirect ? Kind::kDispatch : Kind::kTransfer;
    return {.command = last_command(), .usage = usage, .flags = writes ? schema::AccessRange::kWrites : uint16_t{0}};
}

void AccessRecorder::uses(Usage usage, bool writes, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
    add_range(list->ranges, work_range(usage, writes), BufferRange::of(resources_.buffers.get(buffer), offset, size));
}

void AccessRecorder::uses(Usage usage, bool writes, VkImage image, const VkImageSubresourceRange& range) {
    add_range(list->ranges, work_range(usage, writes), resources_.images.get(image).get(), range);
}

void AccessRecorder::uses(Usage usage, bool writes, VkImage image, const VkImageSubresourceLayers& layers) {
    uses(usage, writes, image, {layers.aspectMask, layers.mipLevel, 1, layers.baseArrayLayer, layers.layerCount});
}

schema::AccessRange AccessRecorder::limit(schema::BarrierMasks& masks, uint32_t from_family, uint32_t to_family,
                                          bool transitions) {
    using schema::BarrierMasks;
    masks.flags |= BarrierMasks::kRanged | (transitions ? BarrierMasks::kTransition : 0);
    const bool changes_owner = from_family != to_family;
    if (changes_owner) {
        masks.flags |= BarrierMasks::kOwnership;
        // A release ignores its second access mask, and an acquisition its first.
        const auto family =
            static_cast<uint32_t>(&recording_.pool.family - recording_.device.capabilities.families.data());
        (family == from_family ? masks.dst_access : masks.src_access) = 0;
    }
    // A release and its acquisition both name a transition that happens once.
    return {.command = last_command(),
            .binding = static_cast<uint32_t>(list->masks.size() - first_masks_),
            .usage = transitions && !changes_owner ? Usage::kTransition : Usage::kBarrier};
}

}  // namespace vkpulse
