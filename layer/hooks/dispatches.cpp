// Dispatches and ray tracing, and the state that says what they run.
#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

void CmdBindPipeline(VkCommandBuffer command_buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    Recording& recording = Recording::of(command_buffer);
    if (point == VK_PIPELINE_BIND_POINT_GRAPHICS) {
        recording.graphics.pipeline = pipeline;
    } else {
        recording.bind(point, recording.device.pipelines.pipelines.get(pipeline), {.pipeline = pipeline});
    }
    recording.forward(&DeviceTable::CmdBindPipeline, point, pipeline);
}

void CmdBindShadersEXT(VkCommandBuffer command_buffer, uint32_t count, const VkShaderStageFlagBits* stages,
                       const VkShaderEXT* shaders) {
    Recording& recording = Recording::of(command_buffer);
    for (uint32_t i = 0; i < count; ++i) {
        recording.graphics.bind(stages[i], shaders != nullptr ? shaders[i] : VK_NULL_HANDLE);
        if (stages[i] != VK_SHADER_STAGE_COMPUTE_BIT || shaders == nullptr) continue;
        recording.bind(VK_PIPELINE_BIND_POINT_COMPUTE, recording.device.pipelines.shaders.get(shaders[i]),
                       {.shader = shaders[i]});
    }
    recording.forward(&DeviceTable::CmdBindShadersEXT, count, stages, shaders);
}

[[gnu::noinline]] void push_anew(Recording& recording, VkPipelineLayout layout, VkShaderStageFlags stages,
                                 uint32_t offset, uint32_t size, const void* values) {
    recording.push(stages, offset, size, values);
    recording.forward(&DeviceTable::CmdPushConstants, layout, stages, offset, size, values);
}

void CmdPushConstants(VkCommandBuffer command_buffer, VkPipelineLayout layout, VkShaderStageFlags stages,
                      uint32_t offset, uint32_t size, const void* values) {
    Recording& recording = Recording::of(command_buffer);
    if (!recording.repeat_push(stages, offset, size, values))
        return push_anew(recording, layout, stages, offset, size, values);
    recording.device.next.CmdPushConstants(command_buffer, layout, stages, 0, size, values);
}

void CmdPushConstants2(VkCommandBuffer command_buffer, const VkPushConstantsInfo* info) {
    Recording& recording = Recording::of(command_buffer);
    recording.push(info->stageFlags, info->offset, info->size, info->pValues);
    recording.forward(&DeviceTable::CmdPushConstants2, info);
}

void CmdPushDataEXT(VkCommandBuffer command_buffer, const VkPushDataInfoEXT* info) {
    Recording& recording = Recording::of(command_buffer);
    recording.push(VK_SHADER_STAGE_ALL, info->offset, info->data.size, info->data.address);
    recording.forward(&DeviceTable::CmdPushDataEXT, info);
}

// The grid is the last three arguments of every direct command.
template <typename... Arguments>
Grid grid_of(Arguments... arguments) {
    const std::tuple all(arguments...);
    constexpr size_t kCount = sizeof...(Arguments);
    return {std::get<kCount - 3>(all), std::get<kCount - 2>(all), std::get<kCount - 1>(all)};
}

template <auto Run, auto Command, typename... Arguments>
[[gnu::noinline]] void direct(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    const auto work = (recording.*Run)(grid_of(arguments...));
    recording.forward(Command, arguments...);
}

[[gnu::noinline]] void begin_repetition(VkCommandBuffer command_buffer, uint32_t x, uint32_t y, uint32_t z,
                                        Recording& recording) {
    recording.begin_repetition({x, y, z});
    recording.device.next.CmdDispatch(command_buffer, x, y, z);
}

[[gnu::noinline]] void look_up_dispatch(VkCommandBuffer command_buffer, uint32_t x, uint32_t y, uint32_t z,
                                        Recording& recording) {
    const Variant* counted = recording.only_count_dispatch({x, y, z});
    if (counted == nullptr) return direct<&Recording::dispatch, &DeviceTable::CmdDispatch>(command_buffer, x, y, z);
    if (recording.comes_again(*counted)) return begin_repetition(command_buffer, x, y, z, recording);
    recording.device.next.CmdDispatch(command_buffer, x, y, z);
}

void CmdDispatch(VkCommandBuffer command_buffer, uint32_t x, uint32_t y, uint32_t z) {
    Recording& recording = Recording::of(command_buffer);
    if (recording.repeat_dispatch(x, y, z)) return recording.device.next.CmdDispatch(command_buffer, x, y, z);
    look_up_dispatch(command_buffer, x, y, z, recording);
}

template <auto Run, auto Command, typename... Arguments>
void indirect(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    const auto work = (recording.*Run)(Recording::kIndirect);
    recording.forward(Command, arguments...);
}

}  // namespace

Hooks dispatch_hooks() {
#define VKPULSE_WORK(name, how, run) \
    VKPULSE_HOOK_AS(name, how<&Recording::run, &DeviceTable::name>)  // NOLINT(bugprone-macro-parentheses)
    return {
        VKPULSE_HOOK(CmdBindPipeline),
        VKPULSE_HOOK(CmdBindShadersEXT),
        VKPULSE_HOOK(CmdPushConstants),
        VKPULSE_HOOK(CmdPushConstants2),
        VKPULSE_HOOK(CmdPushDataEXT),
        VKPULSE_HOOK(CmdDispatch),
        VKPULSE_WORK(CmdDispatchBase, direct, dispatch),
        VKPULSE_WORK(CmdDispatchIndirect, indirect, dispatch),
        VKPULSE_WORK(CmdDispatchIndirect2KHR, indirect, dispatch),
        VKPULSE_WORK(CmdTraceRaysKHR, direct, trace_rays),
        VKPULSE_WORK(CmdTraceRaysNV, direct, trace_rays),
        VKPULSE_WORK(CmdTraceRaysIndirectKHR, indirect, trace_rays),
        VKPULSE_WORK(CmdTraceRaysIndirect2KHR, indirect, trace_rays),
    };
#undef VKPULSE_WORK
}

}  // namespace vkpulse
