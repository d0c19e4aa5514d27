// --geometry: what each render pass draws.
#include "core/queue.h"
#include "core/submitted.h"
#include "core/wrapping.h"
#include "features/frames/frames.h"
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

constexpr auto kBegin = [](DrawTracker& tracker, Device&, const VkCommandBufferBeginInfo* info) {
    tracker.begin(*info);
};
constexpr auto kCloseQuery = [](DrawTracker& tracker, Device&, auto...) { tracker.close_query(); };
constexpr auto kDrawUnknown = [](DrawTracker& tracker, Device&, auto...) { tracker.draw_unknown(); };
constexpr auto kDrawIndirect = [](DrawTracker& tracker, Device&, auto...) { tracker.draw_indirect(); };

constexpr auto kDraw = [](DrawTracker& tracker, Device&, uint32_t vertices, uint32_t instances, auto...) {
    tracker.draw(vertices, instances);
};

constexpr auto kDrawMulti = []<typename Draw>(DrawTracker& tracker, Device&, uint32_t count, const Draw* draws,
                                              uint32_t instances, uint32_t /*first*/, uint32_t stride, auto...) {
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

constexpr auto kBeginClassic = [](DrawTracker& tracker, Device& device, const VkRenderPassBeginInfo* info, auto...) {
    tracker.begin_pass(device.resources.render_passes.get(info->renderPass), info->renderArea.extent,
                       Frames::of(device).offscreen(*info));
};

constexpr auto kBeginRendering = [](DrawTracker& tracker, Device& device, const VkRenderingInfo* info) {
    tracker.begin_pass(device.resources.attachments(*info), info->renderArea.extent,
                       Frames::of(device).offscreen(*info), info->flags);
};

constexpr auto kEndPass = [](DrawTracker& tracker, Device&, auto...) { tracker.end_pass(); };

constexpr auto kExecute = [](DrawTracker& tracker, Device&, uint32_t count, const VkCommandBuffer* secondaries) {
    tracker.close_query();
    const MayUseReserve since_their_queries_must_be_reset;
    for (VkCommandBuffer command_buffer : std::span(secondaries, count)) {
        if (const auto* secondary = Recording::of(command_buffer).features.find<DrawTracker>())
            tracker.execute(*secondary);
    }
};

template <bool Active>
constexpr auto kProgramQuery = [](DrawTracker& tracker, Device& device, VkQueryPool pool, auto...) {
    if (Geometry::of(device).statistics_pools.get(pool)) tracker.set_program_queries(Active);
};

constexpr auto kBindPipeline = [](DrawTracker& tracker, Device& device, VkPipelineBindPoint point,
                                  VkPipeline pipeline) {
    if (point == VK_PIPELINE_BIND_POINT_GRAPHICS)
        tracker.vertices.pipeline = Geometry::of(device).pipelines.get(pipeline);
};

constexpr auto kBindShaders = [](DrawTracker& tracker, Device&, uint32_t count, const VkShaderStageFlagBits* stages,
                                 auto) {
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
    if (info.queryType == VK_QUERY_TYPE_PIPELINE_STATISTICS) Geometry::of(device).statistics_pools.set(pool, true);
}

void forget_query_pool(Device& device, VkQueryPool pool) {
    Geometry::of(device).statistics_pools.take(pool);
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
    const bool queries = device.capabilities.frames.statistics && !device.pool(info->commandPool).is_protected;
    essential([&] {
        for (VkCommandBuffer command_buffer : std::span(command_buffers, info->commandBufferCount)) {
            Recording& recording = Recording::of(command_buffer);
            recording.features.add<DrawTracker>(recording, info->level, queries, family.queues);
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
            if (const auto* tracker = recording.features.find<DrawTracker>()) visit(*tracker);
        });
    };
    Geometry::CopyJob* job = nullptr;
    bool queries_ready = false;
    guarded([&] {
        std::vector<const DrawTracker*> trackers;
        for_each_tracker([&](const DrawTracker& tracker) { trackers.push_back(&tracker); });
        queries_ready = geometry.before_submit(*queue, trackers, job);
    });
    VkResult result = VK_SUCCESS;
    if (!queries_ready) {
        for_each_tracker([&](const DrawTracker& tracker) {
            if (!geometry.reset_on_host(tracker.unreset())) result = VK_ERROR_OUT_OF_HOST_MEMORY;
        });
    }
    if (result == VK_SUCCESS) result = inner<Command>(queue->device)(handle, count, batches, fence);
    if (job != nullptr) guarded([&] { geometry.after_submit(*job, result == VK_SUCCESS); });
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
        VKPULSE_TELL(BeginCommandBuffer, kBegin),
        VKPULSE_TELL(EndCommandBuffer, kCloseQuery),
        VKPULSE_TELL(CmdBeginRenderPass, kBeginClassic),
        VKPULSE_TELL(CmdBeginRenderPass2, kBeginClassic),
        VKPULSE_TELL(CmdBeginRendering, kBeginRendering),
        VKPULSE_TELL(CmdNextSubpass, kCloseQuery),
        VKPULSE_TELL(CmdNextSubpass2, kCloseQuery),
        VKPULSE_TELL(CmdEndRenderPass, kEndPass),
        VKPULSE_TELL(CmdEndRenderPass2, kEndPass),
        VKPULSE_TELL(CmdEndRendering, kEndPass),
        VKPULSE_TELL(CmdEndRendering2KHR, kEndPass),
        VKPULSE_TELL(CmdExecuteCommands, kExecute),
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
    .enabled = Settings::wants_geometry,
    .hooks = geometry_hooks,
    .attach = [](Device& device) { device.features.add<Geometry>(device); },
};

}  // namespace vkpulse
