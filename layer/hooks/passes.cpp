// Render passes, and the other scopes that limit what the layer may record.
#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

template <auto Command, typename Subpass>
void begin_classic(VkCommandBuffer command_buffer, const VkRenderPassBeginInfo* info, Subpass subpass) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_pass(recording.device.resources.render_passes.get(info->renderPass).attachments,
                         info->renderArea.extent);
    recording.forward(Command, info, subpass);
}

void CmdBeginRendering(VkCommandBuffer command_buffer, const VkRenderingInfo* info) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_pass(recording.device.resources.attachments(*info), info->renderArea.extent, info->flags);
    recording.forward(&DeviceTable::CmdBeginRendering, info);
}

void CmdBeginVideoCodingKHR(VkCommandBuffer command_buffer, const VkVideoBeginCodingInfoKHR* info) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_video_coding();
    recording.forward(&DeviceTable::CmdBeginVideoCodingKHR, info);
}

template <auto Command, typename... Arguments>
void end_pass(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.forward(Command, arguments...);
    recording.after_pass();
}

template <auto Command, bool Begins, typename... Arguments>
void conditional(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.device.note_conditional_work();
    recording.set_conditional(Begins);
    recording.forward(Command, arguments...);
}

// A performance query over a whole command buffer must end in its last command. Only primaries ever get more.
template <auto Command, typename... Arguments>
void end_query(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    if (recording.versions().is_primary()) recording.may_be_final();
    recording.end_scope();
    recording.forward(Command, arguments...);
}

}  // namespace

Hooks pass_hooks() {
    return {
        VKPULSE_HOOK_AS(CmdBeginRenderPass, begin_classic<&DeviceTable::CmdBeginRenderPass>),
        VKPULSE_HOOK_AS(CmdBeginRenderPass2, begin_classic<&DeviceTable::CmdBeginRenderPass2>),
        VKPULSE_HOOK(CmdBeginRendering),
        VKPULSE_HOOK(CmdBeginVideoCodingKHR),
        VKPULSE_HOOK_AS(CmdEndRenderPass, end_pass<&DeviceTable::CmdEndRenderPass>),
        VKPULSE_HOOK_AS(CmdEndRenderPass2, end_pass<&DeviceTable::CmdEndRenderPass2>),
        VKPULSE_HOOK_AS(CmdEndRendering, end_pass<&DeviceTable::CmdEndRendering>),
        VKPULSE_HOOK_AS(CmdEndRendering2KHR, end_pass<&DeviceTable::CmdEndRendering2KHR>),
        VKPULSE_HOOK_AS(CmdEndVideoCodingKHR, end_pass<&DeviceTable::CmdEndVideoCodingKHR>),
        VKPULSE_HOOK_AS(CmdBeginConditionalRenderingEXT,
                        conditional<&DeviceTable::CmdBeginConditionalRenderingEXT, true>),
        VKPULSE_HOOK_AS(CmdBeginConditionalRendering2EXT,
                        conditional<&DeviceTable::CmdBeginConditionalRendering2EXT, true>),
        VKPULSE_HOOK_AS(CmdEndConditionalRenderingEXT, conditional<&DeviceTable::CmdEndConditionalRenderingEXT, false>),
        VKPULSE_HOOK_AS(CmdEndQuery, end_query<&DeviceTable::CmdEndQuery>),
        VKPULSE_HOOK_AS(CmdEndQueryIndexedEXT, end_query<&DeviceTable::CmdEndQueryIndexedEXT>),
    };
}

}  // namespace vkpulse
