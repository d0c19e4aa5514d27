#include "features/replace/draw_shadows.h"

#include <algorithm>

#include "features/replace/replacer.h"

namespace vkpulse {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// NOLINTNEXTLINE(misc-no-recursion): secondaries nest.
void survey(const LoggedCommand& command, LoggedPass& pass) {
    if (command.secondary != nullptr) {
        for (const LoggedCommand& inner : command.secondary->commands) survey(inner, pass);
    } else if (const auto* draw = dynamic_cast<const DrawNote*>(command.note)) {
        if (draw->writes_memory) pass.no_copies = "a shader in its render pass writes to memory";
        if (draw->kernel == nullptr) return;
        const auto known = std::ranges::find(pass.meant, draw->key, &DrawNote::key);
        if (known == pass.meant.end()) return pass.meant.push_back(draw);
        // Its other draws alone would give wrong counts.
        if (draw->replacements.empty()) *known = draw;
    } else if (command.is_query()) {
        pass.has_query = true;
    } else if (is_among(command.name, {"vkCmdBeginTransformFeedback"})) {
        pass.obstacle = "its render pass uses transform feedback, during which no other shader can be bound";
    } else if (command.note == nullptr && is_among(command.name, {"vkCmdDraw", "vkCmdBeginRender"})) {
        pass.obstacle = "the layer ran out of memory while its render pass was recorded";
    } else if (is_among(command.name, {"vkCmdPipelineBarrier"})) {
        pass.no_copies = "its render pass has a barrier, so its shaders may read its attachments";
    } else if (command.effect == Effect::Acts &&
               !is_among(command.name, {"vkCmdBeginRender", "vkCmdNextSubpass", "vkCmdEndRender", "vkCmdSetRendering",
                                        "vkCmdClearAttachments"})) {
        pass.no_copies = "its render pass has commands that cannot run twice";
    }
}

std::vector<LoggedPass> meant_passes(const CommandLog& log) {
    constexpr std::string_view kSuspended = "its render pass is suspended from one command buffer to the next";
    std::vector<LoggedPass> passes;
    LoggedPass pass;
    VkRenderingFlags flags = 0;
    int queries = 0;
    const auto finish = [&](size_t end) {
        pass.end = end;
        if (!pass.meant.empty()) passes.push_back(std::move(pass));
        pass = {};
    };
    for (size_t i = 0; i < log.commands.size(); ++i) {
        const LoggedCommand& command = log.commands[i];
        if (const auto* note = dynamic_cast<const PassNote*>(command.note)) {
            flags = note->rendering.flags;
            if (pass.note == nullptr) {
                pass = {.first = i, .note = note, .no_copies = note->obstacle, .has_query = queries > 0};
                if (pass.has_query) pass.no_copies = "a query of the program's would count its render pass twice";
                if ((flags & VK_RENDERING_RESUMING_BIT) != 0) pass.obstacle = kSuspended;
            }
        }
        if (command.is_query()) queries += command.effect == Effect::BeginsScope ? 1 : -1;
        if (pass.note == nullptr) continue;
        survey(command, pass);
        if (is_among(command.name, {"vkCmdEndRender"}) && (flags & VK_RENDERING_SUSPENDING_BIT) == 0) finish(i + 1);
    }
    pass.obstacle = kSuspended;
    finish(log.commands.size());
    return passes;
}

}  // namespace

bool DrawShadows::recording_begun(const VkCommandBufferBeginInfo& info, bool begun) {
    recording_discarded();
    order = begun ? recording.device.session.replace_request.current() : nullptr;
    usage = info.flags;
    depth_writes = {};
    alpha_to_coverage = false;
    return order != nullptr;
}

void DrawShadows::recording_discarded() {
    passes.clear();
    shadows.clear();
    latest_.reset();
    has_meant_ = false;
}

void DrawShadows::drawn() {
    const BoundGraphics& bound = recording.graphics;
    const std::pair state(depth_writes, alpha_to_coverage);
    if (!latest_ || latest_->bound.pipeline != bound.pipeline || latest_->bound.shaders != bound.shaders ||
        latest_state_ != state) {
        latest_.reset();
        const DrawTraits traits = replacer_.replacements.graphics.traits_of(bound);
        auto note = std::make_shared<DrawNote>();
        note->bound = bound;
        note->writes_memory = traits.writes_memory;
        note->dynamic_writes.depth = traits.dynamic_depth_write && depth_writes.depth;
        if (traits.dynamic_stencil_mask) note->dynamic_writes.stencil = depth_writes.stencil;
        if (Kernel* kernel = recording.device.pipelines.kernel_of(bound)) {
            const bool covers = traits.dynamic_alpha_to_coverage ? alpha_to_coverage : traits.alpha_to_coverage;
            Replacements::Assignment assignment =
                replacer_.replacements.assign(order, *kernel, bound, covers, recording.command_list().label());
            note->kernel = assignment.meant ? kernel : nullptr;
            note->key = Replacements::key_of(*kernel, covers);
            note->replacements = std::move(assignment.replacements);
            has_meant_ |= assignment.meant;
        }
        latest_ = std::move(note);
        latest_state_ = state;
    }
    add_note(recording, latest_);
}

void DrawShadows::secondary_executed(Recording& secondary) {
    const auto* theirs = secondary.features.find<DrawShadows>();
    has_meant_ |= theirs != nullptr && theirs->has_meant_;
}

void DrawShadows::recording_ended() {
    const CommandLog* log = log_of(recording);
    if (!has_meant_ || log == nullptr || !recording.versions().is_primary()) return;
    passes = meant_passes(*log);
    for (LoggedPass& pass : passes) {
        if (!log->obstacle.empty()) pass.obstacle = log->obstacle;
    }
}

VkCommandBuffer DrawShadows::submitted(const Queue& queue, uint32_t serial) {
    return replacer_.take(*this, queue, serial);
}

}  // namespace vkpulse
