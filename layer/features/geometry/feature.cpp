// --geometry: what each render pass draws. --draws: the same, and its time, by pipeline and label.
#include "core/queue.h"
#include "core/submitted.h"
#include "core/wrapping.h"
#include "features/geometry/geometry.h"

namespace vkpulse {
namespace {

// Tells the command buffer's draw tracker, then goes on with the program's command.
template <auto Command, auto Tell, typename... Arguments>
auto told(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    if (auto* tracker = recording.features.find<DrawTracker>())
        guarded([&] { Tell(*tracker, recording.device, arguments...); });
    return inner<Command>(recording.device)(command_buffer, arguments...);
}

constexpr auto kCloseQuery = [](DrawTracker& tracker, Device&, auto...) { tracker.close_query(); };
constexpr auto kEndRun = [](DrawTracker& tracker, Device&, auto...) { tracker.runs.end_run(); };

constexpr auto kDrawUnknown = [](DrawTracker& tracker, Device&, auto...) {
    tracker.begin_draw(false);
    tracker.draw_unknown();
};

constexpr auto kDrawIndirect = [](DrawTracker& tracker, Device&, auto...) {
    tracker.begin_draw();
    tracker.draw_indirect();
};

constexpr auto kDraw = [](DrawTracker& tracker, Device&, uint32_t vertices, uint32_t instances, auto...) {
    tracker.begin_draw();
    tracker.draw(vertices, instances);
};

constexpr auto kDrawMulti = []<typename Draw>(DrawTracker& tracker, Device&, uint32_t count, const Draw* draws,
                                              uint32_t instances, uint32_t /*first*/, uint32_t stride, auto...) {
    tracker.begin_draw();
    for (size_t i = 0; i < count; ++i) {
        const auto& draw = *reinterpret_cast<const Draw*>(reinterpret_cast<const char*>(draws) + (i * stride));
        if constexpr (requires { draw.indexCount; }) {
            tracker.draw(draw.indexCount, instances);
        } else {
            tracker.draw(draw.vertexCount, instances);
        }
    }
};

constexpr auto kGenerated = [](DrawTracker& tracker, Device&, auto...) { tracker.draw_generated(); };
constexpr auto kBeginPass = [](DrawTracker& tracker, Device&, const auto* info, auto...) { tracker.begin_pass(*info); };
constexpr auto kNextSubpass = [](DrawTracker& tracker, Device&, auto...) { tracker.next_subpass(); };
constexpr auto kEndPass = [](DrawTracker& tracker, Device&, auto...) { tracker.end_pass(); };
constexpr auto kEndLabel = [](DrawTracker& tracker, Device&) { tracker.end_label(); };

constexpr auto kBeginLabel = [](DrawTracker& tracker, Device&, const auto* label) {
    if constexpr (requires { label->pLabelName; }) {
        tracker.begin_label(label->pLabelName);
    } else {
        tracker.begin_label(label->pMarkerName);
    }
};

template <bool Active>
constexpr auto kProgramQuery = [](DrawTracker& tracker, Device& device, VkQueryPool pool, auto...) {
    if (const auto kind = Geometry::of(device).program_pools.get(pool)) tracker.set_program_query(*kind, Active);
};

constexpr auto kSetBlending = [](DrawTracker& tracker, Device&, uint32_t first, uint32_t count, const VkBool32* on) {
    for (uint32_t i = 0; i < count && first + i < 32; ++i) {
        uint32_t& attachments = tracker.runs.blending_attachments;
        attachments = (attachments & ~(1U << (first + i))) | ((on[i] & 1) << (first + i));
    }
};

constexpr auto kSetSamples = [](DrawTracker& tracker, Device&, VkSampleCountFlagBits samples) {
    tracker.runs.samples = samples;
};

constexpr auto kBindPipeline = [](DrawTracker& tracker, Device& device, VkPipelineBindPoint point,
                                  VkPipeline pipeline) {
    if (point != VK_PIPELINE_BIND_POINT_GRAPHICS) return;
    tracker.vertices.pipeline = Geometry::of(device).pipelines.get(pipeline);
    tracker.runs.rebound = true;
};

constexpr auto kBindShaders = [](DrawTracker& tracker, Device&, uint32_t count, const VkShaderStageFlagBits* stages,
                                 auto) {
    tracker.runs.rebound = true;
    if (std::find(stages, stages + count, VK_SHADER_STAGE_VERTEX_BIT) != stages + count)
        tracker.vertices.use_shader_objects();
};

constexpr auto kBindBuffers = [](DrawTracker& tracker, Device&, uint32_t first, uint32_t count, const VkBuffer* buffers,
                                 const VkDeviceSize* offsets, const VkDeviceSize* /*sizes*/ = nullptr,
                                 const VkDeviceSize* strides = nullptr) {
    for (uint32_t i = 0; i < count && first + i < VertexInput::kBindings; ++i) {
        tracker.vertices.sources[first + i] = {buffers[i], offsets[i]};
        if (strides != nullptr) tracker.vertices.dynamic.strides[first + i] = static_cast<uint32_t>(strides[i]);
    }
};

constexpr auto kBindAddresses = [](DrawTracker& tracker, Device&, uint32_t first, uint32_t count,
                                   const VkBindVertexBuffer3InfoKHR* infos) {
    for (uint32_t i = 0; i < count && first + i < VertexInput::kBindings; ++i) {
        const VkStridedDeviceAddressRangeKHR& range = infos[i].addressRange;
        tracker.vertices.sources[first + i] = {VK_NULL_HANDLE, range.address};
        if (infos[i].setStride == VK_TRUE)
            tracker.vertices.dynamic.strides[first + i] = static_cast<uint32_t>(range.stride);
    }
};

constexpr auto kSetInput = [](DrawTracker& tracker, Device&, uint32_t binding_count, const auto* bindings,
                              uint32_t attribute_count, const auto* attributes) {
    tracker.vertices.dynamic.describe(std::span(bindings, binding_count), std::span(attributes, attribute_count));
};

constexpr auto kSetTopology = [](DrawTracker& tracker, Device&, VkPrimitiveTopology topology) {
    tracker.vertices.dynamic.topology = topology;
};

constexpr auto kSetPatchPoints = [](DrawTracker& tracker, Device&, uint32_t points) {
    tracker.vertices.dynamic.patch_points = points;
};

void note_query_pool(Device& device, VkQueryPool pool, const VkQueryPoolCreateInfo& info) {
    const MayUseReserve permit;
    auto& pools = Geometry::of(device).program_pools;
    if (info.queryType == VK_QUERY_TYPE_PIPELINE_STATISTICS) pools.set(pool, kStatisticsQuery);
    if (info.queryType == VK_QUERY_TYPE_OCCLUSION) pools.set(pool, kOcclusionQuery);
}

void forget_query_pool(Device& device, VkQueryPool pool) {
    Geometry::of(device).program_pools.take(pool);
}

void forget_pipeline(Device& device, VkPipeline pipeline) {
    Geometry::of(device).pipelines.take(pipeline);
}

VkResult AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo* info,
                                VkCommandBuffer* command_buffers) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::AllocateCommandBuffers>(device)(handle, info, command_buffers);
    const Family& family = device.pool(info->commandPool).family;
    if (result != VK_SUCCESS || (family.flags & VK_QUEUE_GRAPHICS_BIT) == 0) return result;
    essential([&] {
        for (VkCommandBuffer command_buffer : std::span(command_buffers, info->commandBufferCount)) {
            Recording& recording = Recording::of(command_buffer);
            recording.features.add<DrawTracker>(recording, info->level);
        }
    });
    return result;
}

VkResult CreateGraphicsPipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                 const VkGraphicsPipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                 VkPipeline* created) {
    Device& device = Device::of(handle);
    const VkResult result =
        inner<&DeviceTable::CreateGraphicsPipelines>(device)(handle, cache, count, infos, allocator, created);
    guarded([&] {
        auto& known = Geometry::of(device).pipelines;
        for (uint32_t i = 0; i < count; ++i) known.set(created[i], VertexInput::of(infos[i], known));
    });
    return result;
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    Geometry& geometry = Geometry::of(queue->device);
    const auto for_each_tracker = [&](const auto& visit) {
        for_each_recording(std::span(batches, count), [&](const Recording& recording) {
            if (auto* tracker = recording.features.find<DrawTracker>()) visit(*tracker);
        });
    };
    for_each_tracker([&](DrawTracker& tracker) {
        if (!geometry.by_runs || !tracker.recording().versions().repeatable()) return;
        int uses = 0;
        for_each_tracker([&](const DrawTracker& other) { uses += &other == &tracker ? 1 : 0; });
        if (uses > 1) tracker.give_up_runs();
    });
    Geometry::Call call{*queue};
    bool queries_ready = false;
    const bool is_whole = guarded([&] {
        std::vector<const DrawTracker*> trackers;
        for_each_tracker([&](const DrawTracker& tracker) { trackers.push_back(&tracker); });
        queries_ready = geometry.before_submit(call, trackers);
    });
    VkResult result = VK_SUCCESS;
    if (!queries_ready) {
        for_each_tracker([&](const DrawTracker& tracker) {
            if (!geometry.reset_on_host(tracker)) result = VK_ERROR_OUT_OF_HOST_MEMORY;
        });
    }
    Queue::watched = call.versions;
    if (result == VK_SUCCESS) result = inner<Command>(queue->device)(handle, count, batches, fence);
    Queue::watched = {};
    if (result != VK_SUCCESS && call.has_counted_draws) guarded([&] { geometry.count_draws(call, true); });
    guarded([&] { geometry.after_submit(call, is_whole && result == VK_SUCCESS); });
    return result;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names of templates and members.
#define VKPULSE_TELL(name, what) VKPULSE_WRAP_AS(name, told<&DeviceTable::name, what>)

// Every draw in the registry, of which the list below takes out those that it can count.
Hooks with_other_draws(Hooks hooks) {
    const auto add = [&](const Hook& hook) {
        if (std::ranges::find(hooks, hook.name, &Hook::name) == hooks.end()) hooks.push_back(hook);
    };
#define VKPULSE_IF_draw(name) add(VKPULSE_TELL(name, kDrawUnknown));
#define VKPULSE_IF_state(name)
#define VKPULSE_IF_begin_scope(name)
#define VKPULSE_IF_end_scope(name)
#define VKPULSE_IF_copy(name)
#define VKPULSE_IF_other_work(name)
#define VKPULSE_IF_unrepeatable(name)
#define VKPULSE_BY_ROLE(name, role) VKPULSE_IF_##role(name)
    VKPULSE_RECORDED_COMMANDS(VKPULSE_BY_ROLE)
    return hooks;
}

Hooks geometry_hooks() {
    return with_other_draws({
        VKPULSE_AFTER_CREATION(CreateQueryPool, note_query_pool),
        VKPULSE_BEFORE_DESTRUCTION(DestroyQueryPool, forget_query_pool),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipeline, forget_pipeline),
        VKPULSE_WRAP(AllocateCommandBuffers),
        VKPULSE_WRAP(CreateGraphicsPipelines),
        VKPULSE_WRAP_WITH(QueueSubmit, submit),
        VKPULSE_WRAP_WITH(QueueSubmit2, submit),
        VKPULSE_TELL(EndCommandBuffer, kCloseQuery),
        VKPULSE_TELL(CmdBeginRenderPass, kBeginPass),
        VKPULSE_TELL(CmdBeginRenderPass2, kBeginPass),
        VKPULSE_TELL(CmdBeginRendering, kBeginPass),
        VKPULSE_TELL(CmdNextSubpass, kNextSubpass),
        VKPULSE_TELL(CmdNextSubpass2, kNextSubpass),
        VKPULSE_TELL(CmdEndRenderPass, kEndPass),
        VKPULSE_TELL(CmdEndRenderPass2, kEndPass),
        VKPULSE_TELL(CmdEndRendering, kEndPass),
        VKPULSE_TELL(CmdEndRendering2KHR, kEndPass),
        VKPULSE_TELL(CmdExecuteCommands, kCloseQuery),
        VKPULSE_TELL(CmdClearAttachments, kEndRun),
        VKPULSE_TELL(CmdBeginDebugUtilsLabelEXT, kBeginLabel),
        VKPULSE_TELL(CmdDebugMarkerBeginEXT, kBeginLabel),
        VKPULSE_TELL(CmdEndDebugUtilsLabelEXT, kEndLabel),
        VKPULSE_TELL(CmdDebugMarkerEndEXT, kEndLabel),
        VKPULSE_TELL(CmdSetColorBlendEnableEXT, kSetBlending),
        VKPULSE_TELL(CmdSetRasterizationSamplesEXT, kSetSamples),
        VKPULSE_TELL(CmdExecuteGeneratedCommandsEXT, kGenerated),
        VKPULSE_TELL(CmdExecuteGeneratedCommandsNV, kGenerated),
        VKPULSE_TELL(CmdBeginQuery, kProgramQuery<true>),
        VKPULSE_TELL(CmdBeginQueryIndexedEXT, kProgramQuery<true>),
        VKPULSE_TELL(CmdEndQuery, kProgramQuery<false>),
        VKPULSE_TELL(CmdEndQueryIndexedEXT, kProgramQuery<false>),
        VKPULSE_TELL(CmdBindPipeline, kBindPipeline),
        VKPULSE_TELL(CmdBindShadersEXT, kBindShaders),
        VKPULSE_TELL(CmdBindVertexBuffers, kBindBuffers),
        VKPULSE_TELL(CmdBindVertexBuffers2, kBindBuffers),
        VKPULSE_TELL(CmdBindVertexBuffers3KHR, kBindAddresses),
        VKPULSE_TELL(CmdSetVertexInputEXT, kSetInput),
        VKPULSE_TELL(CmdSetPrimitiveTopology, kSetTopology),
        VKPULSE_TELL(CmdSetPatchControlPointsEXT, kSetPatchPoints),
        VKPULSE_TELL(CmdDraw, kDraw),
        VKPULSE_TELL(CmdDrawIndexed, kDraw),
        VKPULSE_TELL(CmdDrawMultiEXT, kDrawMulti),
        VKPULSE_TELL(CmdDrawMultiIndexedEXT, kDrawMulti),
        VKPULSE_TELL(CmdDrawIndirect, kDrawIndirect),
        VKPULSE_TELL(CmdDrawIndexedIndirect, kDrawIndirect),
        VKPULSE_TELL(CmdDrawIndirectCount, kDrawIndirect),
        VKPULSE_TELL(CmdDrawIndexedIndirectCount, kDrawIndirect),
        VKPULSE_TELL(CmdDrawIndirectByteCountEXT, kDrawIndirect),
    });
}

}  // namespace

extern constexpr Feature kGeometry{
    .enabled = [] { return Settings::wants_geometry() || Settings::wants_draws(); },
    .hooks = geometry_hooks,
    .attach = [](Device& device) { device.features.add<Geometry>(device); },
};

}  // namespace vkpulse
