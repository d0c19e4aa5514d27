// These are installed only under --geometry.
#include "frames/geometry.h"

#include "frames/recordings.h"
#include "hooks/wrapping.h"
#include "timing/queue.h"

namespace vkpulse {
namespace {

// Tells the buffer's sketch, then goes on with the program's command.
template <auto Command, auto Tell, typename... Arguments>
auto told(VkCommandBuffer buffer, Arguments... arguments) {
    Recording& recording = Recording::of(buffer);
    if (recording.sketch) guarded([&] { Tell(*recording.sketch, recording.device, arguments...); });
    return inner<Command>(recording.device)(buffer, arguments...);
}

constexpr auto kBegin = [](Sketch& sketch, Device&, const VkCommandBufferBeginInfo* info) { sketch.begin(*info); };
constexpr auto kCloseQuery = [](Sketch& sketch, Device&, auto...) { sketch.close_query(); };
constexpr auto kDrawUnknown = [](Sketch& sketch, Device&, auto...) { sketch.draw_unknown(); };
constexpr auto kDrawIndirect = [](Sketch& sketch, Device&, auto...) { sketch.draw_indirect(); };

constexpr auto kDraw = [](Sketch& sketch, Device&, uint32_t vertices, uint32_t instances, auto...) {
    sketch.draw(vertices, instances);
};

constexpr auto kDrawMulti = []<typename Draw>(Sketch& sketch, Device&, uint32_t count, const Draw* draws,
                                              uint32_t instances, uint32_t /*first*/, uint32_t stride, auto...) {
    for (size_t i = 0; i < count; ++i) {
        const auto& draw = *reinterpret_cast<const Draw*>(reinterpret_cast<const char*>(draws) + (i * stride));
        if constexpr (requires { draw.indexCount; }) {
            sketch.draw(draw.indexCount, instances);
        } else {
            sketch.draw(draw.vertexCount, instances);
        }
    }
};

constexpr auto kGenerated = [](Sketch& sketch, Device&, auto...) { sketch.draw_generated(); };

constexpr auto kBeginClassic = [](Sketch& sketch, Device& device, const VkRenderPassBeginInfo* info, auto...) {
    sketch.begin_pass(device.resources.render_passes.get(info->renderPass), info->renderArea.extent,
                      device.frames.offscreen(*info));
};

constexpr auto kBeginRendering = [](Sketch& sketch, Device& device, const VkRenderingInfo* info) {
    sketch.begin_pass(device.resources.attachments(*info), info->renderArea.extent, device.frames.offscreen(*info),
                      info->flags);
};

constexpr auto kEndPass = [](Sketch& sketch, Device&, auto...) { sketch.end_pass(); };

constexpr auto kExecute = [](Sketch& sketch, Device&, uint32_t count, const VkCommandBuffer* secondaries) {
    sketch.close_query();
    const MayUseReserve since_their_queries_must_be_reset;
    for (VkCommandBuffer buffer : std::span(secondaries, count)) {
        if (const auto& secondary = Recording::of(buffer).sketch) sketch.execute(*secondary);
    }
};

template <bool Active>
constexpr auto kProgramQuery = [](Sketch& sketch, Device& device, VkQueryPool pool, auto...) {
    if (device.geometry->statistics_pools.get(pool)) sketch.set_program_queries(Active);
};

constexpr auto kBindPipeline = [](Sketch& sketch, Device& device, VkPipelineBindPoint point, VkPipeline pipeline) {
    if (point == VK_PIPELINE_BIND_POINT_GRAPHICS) sketch.vertices.pipeline = device.geometry->pipelines.get(pipeline);
};

constexpr auto kBindShaders = [](Sketch& sketch, Device&, uint32_t count, const VkShaderStageFlagBits* stages, auto) {
    if (std::find(stages, stages + count, VK_SHADER_STAGE_VERTEX_BIT) != stages + count)
        sketch.vertices.use_shader_objects();
};

constexpr auto kBindBuffers = [](Sketch& sketch, Device&, uint32_t first, uint32_t count, const VkBuffer* buffers,
                                 const VkDeviceSize* offsets, const VkDeviceSize* /*sizes*/ = nullptr,
                                 const VkDeviceSize* strides = nullptr) {
    for (uint32_t i = 0; i < count && first + i < VertexInput::kBindings; ++i) {
        sketch.vertices.sources[first + i] = {buffers[i], offsets[i]};
        if (strides != nullptr) sketch.vertices.dynamic.strides[first + i] = static_cast<uint32_t>(strides[i]);
    }
};

constexpr auto kBindAddresses = [](Sketch& sketch, Device&, uint32_t first, uint32_t count,
                                   const VkBindVertexBuffer3InfoKHR* infos) {
    for (uint32_t i = 0; i < count && first + i < VertexInput::kBindings; ++i) {
        const VkStridedDeviceAddressRangeKHR& range = infos[i].addressRange;
        sketch.vertices.sources[first + i] = {VK_NULL_HANDLE, range.address};
        if (infos[i].setStride == VK_TRUE)
            sketch.vertices.dynamic.strides[first + i] = static_cast<uint32_t>(range.stride);
    }
};

constexpr auto kSetInput = [](Sketch& sketch, Device&, uint32_t binding_count, const auto* bindings,
                              uint32_t attribute_count, const auto* attributes) {
    sketch.vertices.dynamic.describe(std::span(bindings, binding_count), std::span(attributes, attribute_count));
};

constexpr auto kSetTopology = [](Sketch& sketch, Device&, VkPrimitiveTopology topology) {
    sketch.vertices.dynamic.topology = topology;
};

constexpr auto kSetPatchPoints = [](Sketch& sketch, Device&, uint32_t points) {
    sketch.vertices.dynamic.patch_points = points;
};

void note_query_pool(Device& device, VkQueryPool pool, const VkQueryPoolCreateInfo& info) {
    const MayUseReserve permit;
    if (info.queryType == VK_QUERY_TYPE_PIPELINE_STATISTICS) device.geometry->statistics_pools.set(pool, true);
}

void forget_query_pool(Device& device, VkQueryPool pool) {
    device.geometry->statistics_pools.take(pool);
}

void note_command_pool(Device& device, VkCommandPool pool, const VkCommandPoolCreateInfo& info) {
    const MayUseReserve permit;
    if ((info.flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT) != 0) device.geometry->protected_pools.set(pool, true);
}

void forget_command_pool(Device& device, VkCommandPool pool) {
    device.geometry->protected_pools.take(pool);
}

void forget_pipeline(Device& device, VkPipeline pipeline) {
    device.geometry->pipelines.take(pipeline);
}

VkResult AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo* info, VkCommandBuffer* buffers) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::AllocateCommandBuffers>(device)(handle, info, buffers);
    const Family& family = device.pool(info->commandPool).family;
    if (result != VK_SUCCESS || (family.flags & VK_QUEUE_GRAPHICS_BIT) == 0) return result;
    const bool queries =
        device.capabilities.frames.statistics && !device.geometry->protected_pools.get(info->commandPool);
    essential([&] {
        for (VkCommandBuffer buffer : std::span(buffers, info->commandBufferCount)) {
            Recording& recording = Recording::of(buffer);
            recording.sketch = std::make_shared<Sketch>(recording, info->level, queries, family.queues);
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
        auto& known = device.geometry->pipelines;
        for (uint32_t i = 0; i < count; ++i) known.set(created[i], VertexInput::of(infos[i], known));
    });
    return result;
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    Geometry& geometry = *queue->device.geometry;
    const auto for_each_sketch = [&](const auto& visit) {
        for_each_recording(std::span(batches, count), [&](const Recording& recording) {
            if (recording.sketch) visit(*recording.sketch);
        });
    };
    Geometry::Errand* errand = nullptr;
    bool queries_ready = false;
    guarded([&] {
        std::vector<const Sketch*> sketches;
        for_each_sketch([&](const Sketch& sketch) { sketches.push_back(&sketch); });
        queries_ready = geometry.before_submit(*queue, sketches, errand);
    });
    VkResult result = VK_SUCCESS;
    if (!queries_ready) {
        for_each_sketch([&](const Sketch& sketch) {
            if (!geometry.reset_on_host(sketch.unreset())) result = VK_ERROR_OUT_OF_HOST_MEMORY;
        });
    }
    if (result == VK_SUCCESS) result = inner<Command>(queue->device)(handle, count, batches, fence);
    if (errand != nullptr) guarded([&] { geometry.after_submit(*errand, result == VK_SUCCESS); });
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

}  // namespace

Hooks geometry_hooks() {
    if (!Settings::wants_geometry()) return {};
    return with_other_draws({
        VKPULSE_AFTER_CREATION(CreateQueryPool, note_query_pool),
        VKPULSE_AFTER_CREATION(CreateCommandPool, note_command_pool),
        VKPULSE_BEFORE_DESTRUCTION(DestroyQueryPool, forget_query_pool),
        VKPULSE_BEFORE_DESTRUCTION(DestroyCommandPool, forget_command_pool),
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

}  // namespace vkpulse
