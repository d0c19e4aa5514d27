// Dispatches that the GPU skips: under conditional rendering, or with an empty indirect grid.
#include "scenarios/scenario.h"

namespace {

constexpr uint32_t kGroups = 64;
constexpr uint32_t kRounds = 1000;

// The GPU writes the predicate and the grid. Their buffer is no copy's source, and the host cannot see it.
VkBuffer create_switch(Device& device) {
    VkBuffer buffer = device.create(vkCreateBuffer, vkDestroyBuffer,
                                    {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = sizeof(VkDispatchIndirectCommand),
                                     .usage = VK_BUFFER_USAGE_CONDITIONAL_RENDERING_BIT_EXT |
                                              VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT});
    VkMemoryRequirements needs{};
    vkGetBufferMemoryRequirements(device.handle, buffer, &needs);
    check(vkBindBufferMemory(device.handle, buffer, device.allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
    return buffer;
}

// Each submit has "plain" once and "rare" COPIES times. "rare" runs in every tenth submit, but not in the first.
Checksum skipping(const Arguments& arguments) {
    const std::string how = arguments.choice(
        0, {"reused", "one-time", "inverted", "secondary", "inherited", "indirect", "overlapping", "queried"});
    const uint32_t submits = arguments.number(1, 30);
    const uint32_t copies = arguments.number(2, 1);
    // lavapipe does not offer inheritedConditionalRendering, but applies the condition to a secondary all the same.
    const bool lacks_feature = how == "inherited" && Device().properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    VkPhysicalDeviceConditionalRenderingFeaturesEXT features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_CONDITIONAL_RENDERING_FEATURES_EXT, nullptr, VK_TRUE,
        how == "inherited" && !lacks_feature ? VK_TRUE : VK_FALSE};
    Device device({.statistics = how == "queried",
                   .extension = VK_EXT_CONDITIONAL_RENDERING_EXTENSION_NAME,
                   .features = &features});
    Worker worker(device);
    const Buffer apart(device, Worker::storage_size);
    VkPipeline rare = create_kernel(device, "rare", kRounds);
    VkPipeline plain = create_kernel(device, "plain");
    VkBuffer condition = create_switch(device);

    const auto setter = [&](bool runs) {
        const VkDispatchIndirectCommand grid{runs != (how == "inverted") ? kGroups : 0, 1, 1};
        Commands commands = worker.begin();
        vkCmdUpdateBuffer(commands.buffer, condition, 0, sizeof grid, &grid);
        return commands.finish();
    };
    const auto under_condition = [&](Commands& commands, const std::function<void()>& record) {
        const VkConditionalRenderingBeginInfoEXT info{
            VK_STRUCTURE_TYPE_CONDITIONAL_RENDERING_BEGIN_INFO_EXT, nullptr, condition, 0,
            how == "inverted" ? VkFlags{VK_CONDITIONAL_RENDERING_INVERTED_BIT_EXT} : 0};
        device.function<PFN_vkCmdBeginConditionalRenderingEXT>("vkCmdBeginConditionalRenderingEXT")(commands.buffer,
                                                                                                    &info);
        record();
        device.function<PFN_vkCmdEndConditionalRenderingEXT>("vkCmdEndConditionalRenderingEXT")(commands.buffer);
    };

    VkCommandBuffer secondary = VK_NULL_HANDLE;
    if (how == "inherited") {
        const VkCommandBufferInheritanceConditionalRenderingInfoEXT inherited{
            VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_CONDITIONAL_RENDERING_INFO_EXT, nullptr, VK_TRUE};
        secondary = worker.begin_secondary(simultaneous, {.pNext = &inherited}).step(rare, kGroups).end();
    } else if (how == "secondary") {
        Commands commands = worker.begin_secondary(simultaneous);
        under_condition(commands, [&] { commands.step(rare, kGroups); });
        secondary = commands.end();
    }
    VkQueryPool statistics = VK_NULL_HANDLE;
    if (how == "queried") {
        statistics = device.create(vkCreateQueryPool, vkDestroyQueryPool,
                                   {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                    .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS,
                                    .queryCount = 1,
                                    .pipelineStatistics = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT});
    }

    const auto record_rare = [&](Commands& commands) {
        if (how == "indirect") {
            vkCmdDispatchIndirect(commands.bind(rare).buffer, condition, 0);
            commands.compute_barrier();
        } else if (how == "secondary") {
            commands.execute({secondary});
        } else if (how == "inherited") {
            under_condition(commands, [&] { commands.execute({secondary}); });
        } else if (how == "overlapping") {
            under_condition(commands, [&] { commands.dispatch(rare, kGroups); });
        } else {
            under_condition(commands, [&] { commands.step(rare, kGroups); });
        }
    };
    const auto record = [&] {
        Commands commands = worker.begin(how == "one-time" ? one_time : 0);
        if (statistics != VK_NULL_HANDLE) {
            vkCmdResetQueryPool(commands.buffer, statistics, 0, 1);
            vkCmdBeginQuery(commands.buffer, statistics, 0, 0);
        }
        for (uint32_t copy = 0; copy < copies; ++copy) {
            record_rare(commands);
        }
        if (statistics != VK_NULL_HANDLE) {
            vkCmdEndQuery(commands.buffer, statistics, 0);
        }
        return commands.use(apart).dispatch(plain).finish();
    };

    VkCommandBuffer run = setter(true);
    VkCommandBuffer skip = setter(false);
    VkCommandBuffer work = VK_NULL_HANDLE;
    for (uint32_t submit = 1; submit <= submits; ++submit) {
        if (work == VK_NULL_HANDLE || how == "one-time") {
            work = record();
        }
        worker.run({submit % 10 == 0 ? run : skip, work});
    }
    return combine(worker.storage.checksum(), apart.checksum());
}

}  // namespace

Scenarios skipping_scenarios() {
    return {{"skipping", "reused|one-time|inverted|secondary|inherited|indirect|overlapping|queried [SUBMITS [COPIES]]",
             skipping}};
}
