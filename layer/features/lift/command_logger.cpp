#include "features/lift/command_logger.h"

#include <algorithm>

#include "features/lift/lifter.h"

namespace vkpulse {

const CommandLog* log_of(const Recording& recording) {
    return recording.features.find<CommandLogger>()->log.get();
}

void add_note(const Recording& recording, std::shared_ptr<const CommandNote> note) {
    CommandLog* log = recording.features.find<CommandLogger>()->log.get();
    if (log == nullptr || log->commands.empty()) return;
    const CommandNote* const kept = note.get();
    if (log->owners.back() != note) log->owners.emplace_back(std::move(note));
    log->commands.back().note = kept;
}

bool CommandLogger::recording_begun(const VkCommandBufferBeginInfo& info, bool /*begun*/) {
    recording_discarded();
    if (!guarded([&] {
            log = std::make_shared<CommandLog>();
            log->obstacle =
                "a part of its command buffer was recorded before the request. Ask before the program starts";
            if (!lifter_.expected()) return;
            log->owners.push_back(copier_ = std::make_shared<Copier>(tracking().create_infos));
            log->obstacle.clear();
            if (!recording_.versions().continues_pass()) return;
            log->begin_info = copier_->copy(&info, 1);
            if (copier_->refused)
                log->obstacle = "a secondary in its command buffer inherits what vkpulse does not know";
        })) {
        recording_discarded();
        lifter_.layouts.incomplete = true;
    }
    return copier_ != nullptr;
}

void CommandLogger::recording_discarded() {
    log.reset();
    copier_.reset();
    push_constants_.clear();
}

void CommandLogger::fail() {
    lifter_.layouts.incomplete = true;
    recording_discarded();
}

void CommandLogger::append(LoggedCommand command, const char* name, Effect effect) {
    if (log->obstacle.empty() && (copier_->refused || effect == Effect::Unrepeatable)) {
        log->obstacle = std::string("its command buffer holds ") + name +
                        " in a form that vkpulse cannot record again. Choose an execution in another command buffer";
    }
    // The layer would wait for ever for the results of queries that are not in the log.
    if (log->obstacle.empty() && lifter_.passes_have_queries && std::string_view(name).starts_with("vkCmdDraw"))
        log->obstacle = "its command buffer has draws, which --geometry counts. Leave that option out";
    command.name = name;
    command.effect = effect;
    log->commands.push_back(command);
}

void CommandLogger::before_dispatch(const Variant& variant, const Grid& grid) {
    LoggedDispatch dispatch = std::exchange(next_, {});
    if (!copier_) return;
    dispatch.variant = &variant;
    dispatch.grid = grid;
    dispatch.command = log->commands.size() - 1;
    dispatch.step = recording_.command_list().steps() - 1;
    dispatch.conditional = recording_.conditional();
    dispatch.push_constants = push_constants_;
    dispatch.bindings = RecordingTracking::at_dispatch(recording_);
    dispatch.pipeline = tracking().create_infos.of(recording_.bound());
    dispatch.use = lifter_.use_of(recording_.bound());
    log->dispatches.push_back(std::move(dispatch));
}

void CommandLogger::secondary_executed(Recording& secondary) {
    if (!log) return;
    const std::shared_ptr theirs = secondary.features.find<CommandLogger>()->log;
    const uint32_t first_step = recording_.command_list().steps() - secondary.command_list().steps();
    if (!theirs || !guarded([&] { absorb(theirs, first_step, secondary.versions().continues_pass()); })) fail();
}

// A secondary starts with no state and leaves none, so outside a render pass its commands can stand in its place.
void CommandLogger::absorb(const std::shared_ptr<CommandLog>& secondary, uint32_t first_step, bool in_pass) {
    const size_t first = log->commands.size();
    for (const auto& [place, change] : secondary->layout_changes)
        log->layout_changes.emplace_back(first + (in_pass ? 0 : place), change);
    if (!copier_) return;
    log->owners.push_back(secondary);
    if (log->obstacle.empty()) log->obstacle = secondary->obstacle;
    log->host_events.insert(log->host_events.end(), secondary->host_events.begin(), secondary->host_events.end());
    if (in_pass) return log->commands.push_back({.secondary = secondary.get()});
    log->commands.insert(log->commands.end(), secondary->commands.begin(), secondary->commands.end());
    for (LoggedDispatch dispatch : secondary->dispatches) {
        dispatch.command += first;
        dispatch.step += first_step;
        dispatch.conditional |= recording_.conditional();
        log->dispatches.push_back(std::move(dispatch));
    }
}

// NOLINTBEGIN(readability-named-parameter)
void CommandLogger::keep(CommandTag<&DeviceTable::CmdPushDescriptorSetWithTemplate>, const char* name, Effect effect,
                         VkDescriptorUpdateTemplate with, VkPipelineLayout layout, uint32_t set, const void* data) {
    const std::shared_ptr known = tracking().descriptors.templates.get(with);
    if (!known || layout == VK_NULL_HANDLE) return append({}, name, Effect::Unrepeatable);
    Arena arena;
    const std::span<const VkWriteDescriptorSet> writes = known->writes(data, arena);
    for (const VkWriteDescriptorSet& write : writes) {
        if (kind_of(write.descriptorType) == DescriptorKind::Other && write.pNext == nullptr) copier_->refuse();
    }
    keep(CommandTag<&DeviceTable::CmdPushDescriptorSet>{}, name, effect, known->bind_point, layout, set,
         static_cast<uint32_t>(writes.size()), writes.data());
}

void CommandLogger::keep(CommandTag<&DeviceTable::CmdPushDescriptorSetWithTemplate2>, const char* name, Effect effect,
                         const VkPushDescriptorSetWithTemplateInfo* info) {
    keep(CommandTag<&DeviceTable::CmdPushDescriptorSetWithTemplate>{}, name, effect, info->descriptorUpdateTemplate,
         info->layout, info->set, info->pData);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdPushConstants>, VkPipelineLayout, VkShaderStageFlags stages,
                         uint32_t offset, uint32_t size, const void* values) {
    if (!copier_ || (stages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) return;
    push_constants_.resize(std::max<size_t>(push_constants_.size(), size_t{offset} + size));
    std::memcpy(&push_constants_[offset], values, size);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdPushConstants2>, const VkPushConstantsInfo* info) {
    note(CommandTag<&DeviceTable::CmdPushConstants>{}, info->layout, info->stageFlags, info->offset, info->size,
         info->pValues);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdDispatchBase>, uint32_t x, uint32_t y, uint32_t z, uint32_t,
                         uint32_t, uint32_t) {
    if (copier_) next_.base_group = {x, y, z};
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdDispatchIndirect>, VkBuffer buffer, VkDeviceSize offset) {
    if (!copier_) return;
    next_.indirect =
        BufferRange::of(tracking().resources.buffers.get(buffer), offset, sizeof(VkDispatchIndirectCommand));
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdDispatchIndirect2KHR>, const VkDispatchIndirect2InfoKHR* info) {
    if (!copier_) return;
    next_.indirect = tracking().resources.at_address(info->addressRange.address, sizeof(VkDispatchIndirectCommand), 0);
}

template <typename Barrier>
void CommandLogger::note_transitions(const Barrier* barriers, uint32_t count, bool only_begun) {
    for (const Barrier& barrier : std::span(barriers, count)) {
        // With equal layouts, neither need be the image's. One that comes from outside has to be believed.
        if (barrier.oldLayout == barrier.newLayout && barrier.srcQueueFamilyIndex == barrier.dstQueueFamilyIndex)
            continue;
        const std::shared_ptr<const TrackedImage> image = tracking().resources.images.get(barrier.image);
        if (!image || barrier.newLayout == VK_IMAGE_LAYOUT_UNDEFINED) continue;
        LayoutChange change{image, resolved(barrier.subresourceRange, *image), barrier.newLayout, owner_of(*image)};
        // Another family of this device acquires it by a barrier of its own.
        const uint32_t to = barrier.dstQueueFamilyIndex;
        const bool is_released =
            to != barrier.srcQueueFamilyIndex && to != VK_QUEUE_FAMILY_IGNORED &&
            (to >= VK_QUEUE_FAMILY_FOREIGN_EXT || (change.owner != LayoutChange::kEveryFamily && to != change.owner));
        if (is_released || only_begun) change.owner = LayoutChange::kNoFamily;
        log->layout_changes.emplace_back(log->commands.size(), std::move(change));
    }
}

uint32_t CommandLogger::owner_of(const TrackedImage& image) const {
    if (image.info.sharingMode == VK_SHARING_MODE_CONCURRENT) return LayoutChange::kEveryFamily;
    return static_cast<uint32_t>(&recording_.pool.family - recording_.device.capabilities.families.data());
}

// Its transitions happen at some time before the wait for the event.
void CommandLogger::note(CommandTag<&DeviceTable::CmdSetEvent2>, VkEvent, const VkDependencyInfo* info) {
    note_transitions(info->pImageMemoryBarriers, info->imageMemoryBarrierCount, true);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdPipelineBarrier>, VkPipelineStageFlags, VkPipelineStageFlags,
                         VkDependencyFlags, uint32_t, const VkMemoryBarrier*, uint32_t, const VkBufferMemoryBarrier*,
                         uint32_t count, const VkImageMemoryBarrier* barriers) {
    note_transitions(barriers, count);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdPipelineBarrier2>, const VkDependencyInfo* info) {
    note_transitions(info->pImageMemoryBarriers, info->imageMemoryBarrierCount);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdWaitEvents>, uint32_t event_count, const VkEvent* events,
                         VkPipelineStageFlags sources, VkPipelineStageFlags, uint32_t, const VkMemoryBarrier*, uint32_t,
                         const VkBufferMemoryBarrier*, uint32_t count, const VkImageMemoryBarrier* barriers) {
    note_transitions(barriers, count);
    if (sources == VK_PIPELINE_STAGE_HOST_BIT)
        log->host_events.insert(log->host_events.end(), events, events + event_count);
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdWaitEvents2>, uint32_t count, const VkEvent* events,
                         const VkDependencyInfo* infos) {
    const auto from_host = [](const auto* barriers, uint32_t number) {
        return number > 0 && barriers->srcStageMask == VK_PIPELINE_STAGE_2_HOST_BIT;
    };
    for (uint32_t i = 0; i < count; ++i) {
        const VkDependencyInfo& info = infos[i];
        note_transitions(info.pImageMemoryBarriers, info.imageMemoryBarrierCount);
        if (from_host(info.pMemoryBarriers, info.memoryBarrierCount) ||
            from_host(info.pBufferMemoryBarriers, info.bufferMemoryBarrierCount) ||
            from_host(info.pImageMemoryBarriers, info.imageMemoryBarrierCount)) {
            log->host_events.push_back(events[i]);
        }
    }
}

// No dispatch is lifted inside a pass, so its final layouts can count from its start.
void CommandLogger::note(CommandTag<&DeviceTable::CmdBeginRenderPass>, const VkRenderPassBeginInfo* info,
                         VkSubpassContents) {
    const std::shared_ptr finals = lifter_.render_passes.get(info->renderPass);
    const std::shared_ptr framebuffer = lifter_.framebuffers.get(info->framebuffer);
    if (!finals || !framebuffer) {
        lifter_.layouts.incomplete = true;
        return;
    }
    std::span<const VkImageView> views = *framebuffer;
    const auto* given = find_in_chain<VkRenderPassAttachmentBeginInfo>(
        info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_ATTACHMENT_BEGIN_INFO);
    if (given != nullptr && views.empty()) views = {given->pAttachments, given->attachmentCount};
    for (size_t i = 0; i < std::min(views.size(), finals->size()); ++i) {
        const std::shared_ptr view = tracking().resources.image_views.get(views[i]);
        if (!view) continue;
        constexpr VkImageAspectFlags kDepthAndStencil = VK_IMAGE_ASPECT_DEPTH_BIT | VK_IMAGE_ASPECT_STENCIL_BIT;
        const auto& [layout, of_stencil] = (*finals)[i];
        LayoutChange change{view->image, view->range, layout, owner_of(*view->image)};
        if ((change.range.aspectMask & kDepthAndStencil) != 0) change.range.aspectMask = kDepthAndStencil;
        log->layout_changes.emplace_back(log->commands.size(), change);
        if (!of_stencil || change.range.aspectMask != kDepthAndStencil) continue;
        change.range.aspectMask = VK_IMAGE_ASPECT_STENCIL_BIT;
        change.layout = *of_stencil;
        log->layout_changes.emplace_back(log->commands.size(), change);
    }
}

void CommandLogger::note(CommandTag<&DeviceTable::CmdBeginRenderPass2>, const VkRenderPassBeginInfo* info,
                         const VkSubpassBeginInfo*) {
    note(CommandTag<&DeviceTable::CmdBeginRenderPass>{}, info, VK_SUBPASS_CONTENTS_INLINE);
}
// NOLINTEND(readability-named-parameter)

}  // namespace vkpulse
