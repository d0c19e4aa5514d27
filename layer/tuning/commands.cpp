// The device commands that tuning sees. A dispatch is tuned as it is recorded, so submits need no hook.
#include <cstring>

#include "common/guarded.h"
#include "tuning/tuned_device.h"

namespace vkpulse::tuning {
namespace {

VkResult CreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo* info,
                            const VkAllocationCallbacks* allocator, VkShaderModule* module) {
    TunedDevice& device = TunedDevice::of(handle);
    const VkResult result = device.next.CreateShaderModule(handle, info, allocator, module);
    if (result == VK_SUCCESS) guarded([&] { device.add_module(*module, *info); });
    return result;
}

void DestroyShaderModule(VkDevice handle, VkShaderModule module, const VkAllocationCallbacks* allocator) {
    TunedDevice& device = TunedDevice::of(handle);
    device.modules.take(module);
    device.next.DestroyShaderModule(handle, module, allocator);
}

// A call that fails may still have made some: the others' handles are null.
template <typename Info, typename Handle>
VkResult with_winners(VkResult result, TunedDevice& device, std::span<const Info> infos, const Handle* created) {
    for (size_t i = 0; i < infos.size(); ++i) {
        if (created[i] != VK_NULL_HANDLE) guarded([&] { device.add(created[i], infos[i]); });
    }
    return result;
}

VkResult CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                VkPipeline* created) {
    TunedDevice& device = TunedDevice::of(handle);
    return with_winners(device.next.CreateComputePipelines(handle, cache, count, infos, allocator, created), device,
                        std::span(infos, count), created);
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* created) {
    TunedDevice& device = TunedDevice::of(handle);
    return with_winners(device.next.CreateShadersEXT(handle, count, infos, allocator, created), device,
                        std::span(infos, count), created);
}

template <auto Command, auto Map, typename Handle>
void destroy_with_winners(VkDevice handle, Handle object, const VkAllocationCallbacks* allocator) {
    TunedDevice& device = TunedDevice::of(handle);
    device.remove((device.*Map).take(object));
    (device.next.*Command)(handle, object, allocator);
}

void FreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count, const VkCommandBuffer* command_buffers) {
    TunedDevice& device = TunedDevice::of(handle);
    device.remove_command_buffers(pool, {command_buffers, count});
    device.next.FreeCommandBuffers(handle, pool, count, command_buffers);
}

VkResult AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo* info, VkCommandBuffer* created) {
    TunedDevice& device = TunedDevice::of(handle);
    const std::span all(created, info->commandBufferCount);
    if (const VkResult result = device.next.AllocateCommandBuffers(handle, info, created); result != VK_SUCCESS)
        return result;
    if (essential([&] { device.add_command_buffers(info->commandPool, all); })) return VK_SUCCESS;
    FreeCommandBuffers(handle, info->commandPool, info->commandBufferCount, created);
    std::ranges::fill(all, nullptr);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

void DestroyCommandPool(VkDevice handle, VkCommandPool pool, const VkAllocationCallbacks* allocator) {
    TunedDevice& device = TunedDevice::of(handle);
    device.remove_pool(pool);
    device.next.DestroyCommandPool(handle, pool, allocator);
}

void note_bound(CommandState& state, const TunedShader* shader) {
    state.bound = state.device.is_tuned.load(std::memory_order_relaxed) ? shader : nullptr;
    state.in_place = nullptr;
    state.owed = {};
}

VkResult BeginCommandBuffer(VkCommandBuffer command_buffer, const VkCommandBufferBeginInfo* info) {
    CommandState& state = CommandState::of(command_buffer);
    note_bound(state, nullptr);
    std::ranges::fill(state.pushed, 0);
    return state.next.BeginCommandBuffer(command_buffer, info);
}

void CmdBindPipeline(VkCommandBuffer command_buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    CommandState& state = CommandState::of(command_buffer);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) {
        note_bound(state, state.device.pipelines.get(pipeline));
        if (state.bound != nullptr) {
            state.owed.pipeline = pipeline;
            return;
        }
    }
    state.next.CmdBindPipeline(command_buffer, point, pipeline);
}

void CmdBindShadersEXT(VkCommandBuffer command_buffer, uint32_t count, const VkShaderStageFlagBits* stages,
                       const VkShaderEXT* shaders) {
    CommandState& state = CommandState::of(command_buffer);
    for (uint32_t i = 0; i < count; ++i) {
        if (stages[i] == VK_SHADER_STAGE_COMPUTE_BIT)
            note_bound(state, shaders != nullptr ? state.device.shaders.get(shaders[i]) : nullptr);
    }
    state.next.CmdBindShadersEXT(command_buffer, count, stages, shaders);
}

[[gnu::always_inline]] inline void note_pushed(CommandState& state, VkShaderStageFlags stages, size_t offset,
                                               size_t size, const void* values) {
    const size_t kept = state.pushed.size() * sizeof(uint32_t);
    if ((stages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 && offset < kept)
        std::memcpy(reinterpret_cast<char*>(state.pushed.data()) + offset, values, std::min(size, kept - offset));
}

void CmdPushConstants(VkCommandBuffer command_buffer, VkPipelineLayout layout, VkShaderStageFlags stages,
                      uint32_t offset, uint32_t size, const void* values) {
    CommandState& state = CommandState::of(command_buffer);
    note_pushed(state, stages, offset, size, values);
    state.next.CmdPushConstants(command_buffer, layout, stages, offset, size, values);
}

void CmdPushConstants2(VkCommandBuffer command_buffer, const VkPushConstantsInfo* info) {
    CommandState& state = CommandState::of(command_buffer);
    note_pushed(state, info->stageFlags, info->offset, info->size, info->pValues);
    state.next.CmdPushConstants2(command_buffer, info);
}

void restore(CommandState& state) {
    state.in_place = nullptr;
    std::exchange(state.owed, {}).bind(state.next, state.handle);
}

void bind_winner(CommandState& state, const Choice& choice) {
    state.owed = state.bound->original;
    state.in_place = choice.outcome;
    choice.tuned.bind(state.next, state.handle);
    if (!choice.outcome->applied.load(std::memory_order_relaxed))
        guarded([&] { state.device.note_applied(choice.winner); });
}

void leave_untuned(CommandState& state) {
    if (state.bound != nullptr) state.bound->note_miss();
    restore(state);
}

// Binds what has to run, and returns its grid.
[[gnu::always_inline]] inline Groups prepare(CommandState& state, const Groups& groups, const Groups& base_group) {
    if (state.bound == nullptr) return groups;
    const Choice* choice = state.bound->choose(groups, base_group, state.pushed.data());
    if (choice == nullptr) {
        leave_untuned(state);
        return groups;
    }
    if (state.in_place != choice->outcome) bind_winner(state, *choice);
    return choice->tuned_groups;
}

void CmdDispatch(VkCommandBuffer command_buffer, uint32_t x, uint32_t y, uint32_t z) {
    CommandState& state = CommandState::of(command_buffer);
    const Groups groups = prepare(state, {x, y, z}, {});
    state.next.CmdDispatch(command_buffer, groups[0], groups[1], groups[2]);
}

void CmdDispatchBase(VkCommandBuffer command_buffer, uint32_t base_x, uint32_t base_y, uint32_t base_z, uint32_t x,
                     uint32_t y, uint32_t z) {
    CommandState& state = CommandState::of(command_buffer);
    const Groups groups = prepare(state, {x, y, z}, {base_x, base_y, base_z});
    state.next.CmdDispatchBase(command_buffer, base_x, base_y, base_z, groups[0], groups[1], groups[2]);
}

// For a dispatch whose shape is not known as it is recorded.
template <auto Command, typename... Arguments>
void untuned(VkCommandBuffer command_buffer, Arguments... arguments) {
    CommandState& state = CommandState::of(command_buffer);
    leave_untuned(state);
    (state.next.*Command)(command_buffer, arguments...);
}

// For commands that may use what is bound, and may bind something else.
template <auto Command, typename... Arguments>
void unfollowed(VkCommandBuffer command_buffer, Arguments... arguments) {
    CommandState& state = CommandState::of(command_buffer);
    restore(state);
    note_bound(state, nullptr);
    (state.next.*Command)(command_buffer, arguments...);
}

void CmdPreprocessGeneratedCommandsEXT(VkCommandBuffer command_buffer, const VkGeneratedCommandsInfoEXT* info,
                                       VkCommandBuffer with_state) {
    restore(CommandState::of(with_state));
    CommandState::of(command_buffer).next.CmdPreprocessGeneratedCommandsEXT(command_buffer, info, with_state);
}

}  // namespace

Hooks device_hooks() {
    // NOLINTNEXTLINE(bugprone-macro-parentheses): `how` is a template's name.
#define VKPULSE_THROUGH(name, how, ...) VKPULSE_HOOK_AS(name, how<&DeviceTable::name __VA_OPT__(, ) __VA_ARGS__>)
    return {
        VKPULSE_HOOK(CreateShaderModule),
        VKPULSE_HOOK(DestroyShaderModule),
        VKPULSE_HOOK(CreateComputePipelines),
        VKPULSE_HOOK(CreateShadersEXT),
        VKPULSE_THROUGH(DestroyPipeline, destroy_with_winners, &TunedDevice::pipelines),
        VKPULSE_THROUGH(DestroyShaderEXT, destroy_with_winners, &TunedDevice::shaders),
        VKPULSE_HOOK(AllocateCommandBuffers),
        VKPULSE_HOOK(FreeCommandBuffers),
        VKPULSE_HOOK(DestroyCommandPool),
        VKPULSE_HOOK(BeginCommandBuffer),
        VKPULSE_HOOK(CmdBindPipeline),
        VKPULSE_HOOK(CmdBindShadersEXT),
        VKPULSE_HOOK(CmdPushConstants),
        VKPULSE_HOOK(CmdPushConstants2),
        VKPULSE_HOOK_AS(CmdPushConstants2KHR, CmdPushConstants2),
        VKPULSE_HOOK(CmdDispatch),
        VKPULSE_HOOK(CmdDispatchBase),
        VKPULSE_HOOK_AS(CmdDispatchBaseKHR, CmdDispatchBase),
        VKPULSE_THROUGH(CmdDispatchIndirect, untuned),
        VKPULSE_THROUGH(CmdDispatchIndirect2KHR, untuned),
        VKPULSE_THROUGH(CmdDispatchTileQCOM, untuned),
        VKPULSE_THROUGH(CmdExecuteCommands, unfollowed),
        VKPULSE_THROUGH(CmdExecuteGeneratedCommandsEXT, unfollowed),
        VKPULSE_THROUGH(CmdExecuteGeneratedCommandsNV, unfollowed),
        VKPULSE_THROUGH(CmdPreprocessGeneratedCommandsNV, unfollowed),
        VKPULSE_HOOK(CmdPreprocessGeneratedCommandsEXT),
    };
#undef VKPULSE_THROUGH
}

}  // namespace vkpulse::tuning
