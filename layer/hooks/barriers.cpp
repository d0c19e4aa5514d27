#include "hooks/hooks.h"
#include "timing/recording.h"

namespace vkpulse {
namespace {

template <auto Command, typename... Arguments>
[[gnu::noinline]] void timed_barrier(VkCommandBuffer buffer, Arguments... arguments) {
    Recording& recording = Recording::of(buffer);
    recording.barrier();
    recording.forward(Command, arguments...);
}

template <auto Command, typename... Arguments>
void barrier(VkCommandBuffer buffer, Arguments... arguments) {
    Recording& recording = Recording::of(buffer);
    if (recording.only_count_barrier()) return (recording.device.next.*Command)(buffer, arguments...);
    timed_barrier<Command>(buffer, arguments...);
}

template <auto Command, typename... Arguments>
void event_wait(VkCommandBuffer buffer, Arguments... arguments) {
    barrier<Command>(buffer, arguments...);
    Recording::of(buffer).after_event_wait();
}

}  // namespace

Hooks barrier_hooks() {
    return {
        VKPULSE_HOOK_AS(CmdPipelineBarrier, barrier<&DeviceTable::CmdPipelineBarrier>),
        VKPULSE_HOOK_AS(CmdPipelineBarrier2, barrier<&DeviceTable::CmdPipelineBarrier2>),
        VKPULSE_HOOK_AS(CmdWaitEvents, event_wait<&DeviceTable::CmdWaitEvents>),
        VKPULSE_HOOK_AS(CmdWaitEvents2, event_wait<&DeviceTable::CmdWaitEvents2>),
    };
}

}  // namespace vkpulse
