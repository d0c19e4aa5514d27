// Every way to make and to launch a kernel.
#include <algorithm>

#include "scenarios/scenario.h"

namespace {

Checksum single() {
    Device device;
    Worker worker(device);
    worker.run({worker.begin(one_time).step(create_kernel(device, "only")).finish()});
    return worker.storage.checksum();
}

Checksum dispatch_kinds() {
    Device device;
    Worker worker(device);
    const Buffer grid(device, 16, Memory::host, VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT);
    std::ranges::copy(std::array{0U, 5U, 1U, 1U}, grid.words.begin());

    Commands commands = worker.begin().step(create_kernel(device, "direct"));
    commands.bind(create_kernel(device, "based", 4, VK_PIPELINE_CREATE_DISPATCH_BASE_BIT));
    vkCmdDispatchBase(commands.buffer, 2, 0, 0, 3, 1, 1);
    commands.compute_barrier().bind(create_kernel(device, "indirect"));
    vkCmdDispatchIndirect(commands.buffer, grid.handle, sizeof(uint32_t));
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

Checksum identical_pipelines() {
    Device device;
    Worker worker(device);
    worker.run({worker.begin().step(create_kernel(device, "same")).step(create_kernel(device, "same")).finish()});
    return worker.storage.checksum();
}

// A pipeline in between shows that each kind of binding replaces the other.
Checksum shader_objects() {
    Device device({.dynamic_rendering = true, .shader_object = true});
    Worker worker(device);
    const Specialization specialization("object", 4);
    const VkShaderCreateInfoEXT info{.sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                     .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
                                     .codeSize = sizeof(mix_comp),
                                     .pCode = mix_comp.data(),
                                     .pName = "main",
                                     .setLayoutCount = 1,
                                     .pSetLayouts = &device.set_layout,
                                     .pushConstantRangeCount = 1,
                                     .pPushConstantRanges = &push_range,
                                     .pSpecializationInfo = &specialization.info};
    VkShaderEXT shader{};
    check(vkCreateShadersEXT(device.handle, 1, &info, nullptr, &shader));
    device.named(VK_OBJECT_TYPE_SHADER_EXT, device.own(shader, vkDestroyShaderEXT), "object");
    VkPipeline pipeline = create_kernel(device, "pipeline");

    Commands commands = worker.begin().push({});
    for (int round = 0; round < 2; ++round) {
        vkCmdBindShadersEXT(commands.buffer, 1, &info.stage, &shader);
        vkCmdDispatch(commands.buffer, 8, 1, 1);
        commands.compute_barrier().step(pipeline);
    }
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

Checksum inline_module() {
    Device device({.maintenance5 = true});
    Worker worker(device);
    const VkShaderModuleCreateInfo module = module_info(mix_comp);
    const VkPipelineShaderStageCreateInfo stage{.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .pNext = &module,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .pName = "main"};
    worker.run({worker.begin().step(create_compute_pipeline(device, "inline", stage)).finish()});
    return worker.storage.checksum();
}

VkPipeline create_ray_pipeline(Device& device) {
    const auto stage = create_stage(device, VK_SHADER_STAGE_RAYGEN_BIT_KHR, rays_rgen);
    const VkRayTracingShaderGroupCreateInfoKHR group{
        .sType = VK_STRUCTURE_TYPE_RAY_TRACING_SHADER_GROUP_CREATE_INFO_KHR,
        .type = VK_RAY_TRACING_SHADER_GROUP_TYPE_GENERAL_KHR,
        .generalShader = 0,
        .closestHitShader = VK_SHADER_UNUSED_KHR,
        .anyHitShader = VK_SHADER_UNUSED_KHR,
        .intersectionShader = VK_SHADER_UNUSED_KHR};
    const VkRayTracingPipelineCreateInfoKHR info{.sType = VK_STRUCTURE_TYPE_RAY_TRACING_PIPELINE_CREATE_INFO_KHR,
                                                 .stageCount = 1,
                                                 .pStages = &stage,
                                                 .groupCount = 1,
                                                 .pGroups = &group,
                                                 .maxPipelineRayRecursionDepth = 1,
                                                 .layout = device.layout};
    VkPipeline pipeline{};
    check(vkCreateRayTracingPipelinesKHR(device.handle, VK_NULL_HANDLE, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
    return device.named(VK_OBJECT_TYPE_PIPELINE, device.own(pipeline, vkDestroyPipeline), "rays");
}

VkStridedDeviceAddressRegionKHR create_binding_table(Device& device, VkPipeline pipeline) {
    constexpr uint32_t handle_size = 32;  // the specification allows no other
    constexpr uint32_t alignment = 64;    // nor more than this
    const Buffer table(device, alignment + handle_size, Memory::host,
                       VK_BUFFER_USAGE_SHADER_BINDING_TABLE_BIT_KHR | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);
    const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = table.handle};
    const VkDeviceAddress address = vkGetBufferDeviceAddress(device.handle, &info);
    const VkDeviceAddress padding = -address % alignment;
    check(vkGetRayTracingShaderGroupHandlesKHR(device.handle, pipeline, 0, 1, handle_size,
                                               &table.words[padding / sizeof(uint32_t)]));
    return {address + padding, handle_size, handle_size};
}

// The compute pipeline stays bound while the ray tracing one is used.
Checksum ray_tracing() {
    Device device({.ray_tracing = true});
    Worker worker(device);
    VkPipeline pipeline = create_ray_pipeline(device);
    const VkStridedDeviceAddressRegionKHR generator = create_binding_table(device, pipeline);
    const VkStridedDeviceAddressRegionKHR none{};

    Commands commands = worker.begin().bind(create_kernel(device, "compute"));
    vkCmdBindPipeline(commands.buffer, VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR, pipeline);
    vkCmdBindDescriptorSets(commands.buffer, VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR, device.layout, 0, 1,
                            &worker.storage.set, 0, nullptr);
    for (int round = 0; round < 2; ++round) {
        vkCmdTraceRaysKHR(commands.buffer, &generator, &none, &none, &none, 256, 1, 1);
        commands.full_barrier();
    }
    vkCmdDispatch(commands.buffer, 8, 1, 1);
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

// Nothing has a name here, so the counts tell the kernels apart.
Checksum vulkan_1_0() {
    Device device({.vulkan_1_0 = true});
    Worker worker(device);
    VkPipeline twice = create_kernel(device, "twice");
    VkCommandBuffer buffer = worker.begin().step(twice).step(create_kernel(device, "once")).step(twice).finish();
    for (int submit = 0; submit < 3; ++submit) {
        worker.run({buffer});
    }
    return worker.storage.checksum();
}

Checksum own_queries() {
    Device device({.statistics = true});
    Worker worker(device);
    VkQueryPool timestamps = create_timestamp_pool(device, 2);
    VkQueryPool statistics =
        device.create(vkCreateQueryPool, vkDestroyQueryPool,
                      {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                       .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS,
                       .queryCount = 1,
                       .pipelineStatistics = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT});
    VkPipeline kernel = create_kernel(device, "queried");

    Commands commands = worker.begin();
    vkCmdResetQueryPool(commands.buffer, timestamps, 0, 2);
    vkCmdResetQueryPool(commands.buffer, statistics, 0, 1);
    vkCmdWriteTimestamp(commands.buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, timestamps, 0);
    vkCmdBeginQuery(commands.buffer, statistics, 0, 0);
    commands.step(kernel).step(kernel);
    vkCmdEndQuery(commands.buffer, statistics, 0);
    vkCmdWriteTimestamp(commands.buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 1);
    commands.finish();

    Checksum checksum = 0;
    for (int submit = 0; submit < 3; ++submit) {
        worker.run({commands.buffer});
        constexpr VkQueryResultFlags flags = VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT;
        std::array<uint64_t, 2> ticks{};
        uint64_t invocations = 0;
        check(vkGetQueryPoolResults(device.handle, timestamps, 0, 2, sizeof(ticks), ticks.data(), 8, flags));
        check(vkGetQueryPoolResults(device.handle, statistics, 0, 1, sizeof(invocations), &invocations, 8, flags));
        checksum = combine(combine(checksum, invocations), ticks[1] > ticks[0] ? 1 : 0);
    }
    return combine(checksum, worker.storage.checksum());
}

// The fault layer offers a command that no registry has. A copy of the buffer that lacks it changes the output.
Checksum unknown_command() {
    Device device;
    Worker worker(device);
    const auto unknown = reinterpret_cast<void (*)(VkCommandBuffer, uint32_t)>(
        vkGetDeviceProcAddr(device.handle, "vkCmdDispatchUnknownTEST"));
    if (unknown == nullptr) {
        throw Unsupported("the fault layer does not offer its unknown command");
    }
    Commands commands = worker.begin().step(create_kernel(device, "known"));
    unknown(commands.buffer, 8);
    commands.finish();
    for (int submit = 0; submit < 20; ++submit) {
        worker.run({commands.buffer});
    }
    return worker.storage.checksum();
}

}  // namespace

Scenarios dispatch_scenarios() {
    return {{"single", single},
            {"dispatch-kinds", dispatch_kinds},
            {"identical-pipelines", identical_pipelines},
            {"shader-objects", shader_objects},
            {"inline-module", inline_module},
            {"ray-tracing", ray_tracing},
            {"vulkan-1.0", vulkan_1_0},
            {"own-queries", own_queries},
            {"unknown-command", unknown_command}};
}
