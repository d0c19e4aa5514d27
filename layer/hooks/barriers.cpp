#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

template <auto Command, typename... Arguments>
[[gnu::noinline]] void timed_barrier(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.barrier();
    recording.forward(Command, arguments...);
}

template <auto Command, typename... Arguments>
void barrier(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    if (recording.only_count_barrier()) return (recording.device.next.*Command)(command_buffer, arguments...);
    timed_barrier<Command>(command_buffer, arguments...);
}

template <auto Command, typename... Arguments>
void event_wait(VkCommandBuffer command_buffer, Arguments... arguments) {
    barrier<Command>(command_buffer, arguments...);
    Recording::of(command_buffer).after_event_wait();
}

// A program that sees the event of its last command may reset or free the command buffer.
template <auto Command, typename... Arguments>
void set_event(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.may_be_final();
    recording.forward(Command, arguments...);
}

}  // namespace

Hooks barrier_hooks() {
    return {
        VKPULSE_HOOK_AS(CmdPipelineBarrier, barrier<&DeviceTable::CmdPipelineBarrier>),
        VKPULSE_HOOK_AS(CmdPipelineBarrier2, barrier<&DeviceTable::CmdPipelineBarrier2>),
        VKPULSE_HOOK_AS(CmdWaitEvents, event_wait<&DeviceTable::CmdWaitEvents>),
        VKPULSE_HOOK_AS(CmdWaitEvents2, event_wait<&DeviceTable::CmdWaitEvents2>),
        VKPULSE_HOOK_AS(CmdSetEvent, set_event<&DeviceTable::CmdSetEvent>),
        VKPULSE_HOOK_AS(CmdSetEvent2, set_event<&DeviceTable::CmdSetEvent2>),
    };
}

}  // namespace vkpulse
