// A pass whose geometry is known: two draws of two instances of two triangles, at 40 bytes a vertex.
// One triangle covers half the picture and the other lies outside it. The pass runs three times.
#include <algorithm>
#include <bit>

#include "scenarios/canvas.h"
#include "scenarios/scenario.h"

namespace {

constexpr uint32_t stride = 40;
constexpr VkDrawIndirectCommand two_instances{6, 2, 0, 0};

Buffer create_triangles(Device& device) {
    const Buffer buffer(device, 1024, Memory::host, VK_BUFFER_USAGE_VERTEX_BUFFER_BIT);
    constexpr std::array<std::array<float, 2>, 6> corners{{{-1, -1}, {1, -1}, {-1, 1}, {5, 5}, {6, 5}, {5, 6}}};
    for (size_t i = 0; i < corners.size(); ++i) {
        buffer.words[i * stride / 4] = std::bit_cast<uint32_t>(corners[i][0]);
        buffer.words[(i * stride / 4) + 1] = std::bit_cast<uint32_t>(corners[i][1]);
    }
    return buffer;
}

Checksum geometry(const Arguments& arguments) {
    const std::string how =
        arguments.choice(0, {"inline", "secondaries", "indirect", "simultaneous", "dynamic-stride", "query-around",
                             "query-inside", "one-skipped", "two-gpus", "twice", "secondaries-1.0"});
    const bool dynamic_stride = how == "dynamic-stride";
    const bool twice = how == "twice";
    const bool queries = how.starts_with("query");
    const bool skips = how == "one-skipped";
    VkPhysicalDeviceConditionalRenderingFeaturesEXT conditions{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_CONDITIONAL_RENDERING_FEATURES_EXT, nullptr, VK_TRUE};
    Device device({.vulkan_1_0 = how == "secondaries-1.0",
                   .dynamic_rendering = dynamic_stride,
                   .statistics = queries,
                   .extension = skips ? VK_EXT_CONDITIONAL_RENDERING_EXTENSION_NAME : nullptr,
                   .features = skips ? &conditions : nullptr,
                   .gpus = how == "two-gpus" ? 2U : 1U});
    Worker worker(device);
    Canvas canvas(worker, Rendering::classic, 1, {dynamic_stride ? 8 : stride, dynamic_stride});
    const Buffer triangles = create_triangles(device);
    const Buffer indirect(device, sizeof two_instances, Memory::host, VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT);
    std::ranges::copy(std::bit_cast<std::array<uint32_t, 4>>(two_instances), indirect.words.begin());

    const auto draw = [&](VkCommandBuffer buffer) {
        constexpr VkDeviceSize offset = 0;
        constexpr VkDeviceSize wide_stride = stride;
        canvas.bind(buffer);
        if (dynamic_stride) {
            vkCmdBindVertexBuffers2(buffer, 0, 1, &triangles.handle, &offset, nullptr, &wide_stride);
        } else {
            vkCmdBindVertexBuffers(buffer, 0, 1, &triangles.handle, &offset);
        }
        if (how == "indirect" || twice) {
            vkCmdDrawIndirect(buffer, indirect.handle, 0, 1, 0);
        } else {
            vkCmdDraw(buffer, two_instances.vertexCount, two_instances.instanceCount, 0, 0);
        }
    };

    VkQueryPool pool = VK_NULL_HANDLE;
    Commands commands = worker.begin(how == "simultaneous" || twice ? simultaneous : 0);
    if (queries) {
        pool = device.create(vkCreateQueryPool, vkDestroyQueryPool,
                             {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                              .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS,
                              .queryCount = 1,
                              .pipelineStatistics = VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_VERTICES_BIT});
        vkCmdResetQueryPool(commands.buffer, pool, 0, 1);
    }
    const auto maybe_queried = [&](bool queried, const auto& record) {
        if (queried) vkCmdBeginQuery(commands.buffer, pool, 0, 0);
        record();
        if (queried) vkCmdEndQuery(commands.buffer, pool, 0);
    };
    const VkRenderPassBeginInfo info = canvas.pass_info();
    maybe_queried(how == "query-around", [&] {
        const bool secondaries = how.starts_with("secondaries");
        vkCmdBeginRenderPass(commands.buffer, &info,
                             secondaries ? VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS : VK_SUBPASS_CONTENTS_INLINE);
        for (int i = 0; i < 2; ++i) {
            if (secondaries) {
                Commands secondary = worker.begin_secondary(VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                                                            {.renderPass = info.renderPass});
                draw(secondary.buffer);
                commands.execute({secondary.end()});
            } else if (skips && i == 1) {
                record_skipped(device, commands.buffer, [&] { draw(commands.buffer); });
            } else {
                maybe_queried(how == "query-inside" && i == 1, [&] { draw(commands.buffer); });
            }
        }
        vkCmdEndRenderPass(commands.buffer);
    });

    std::vector<VkCommandBuffer> batch{commands.buffer};
    if (twice) {
        // The first run of each submit has one instance in each draw, and the second has two.
        const auto set_instances = [&](uint32_t count) {
            Commands setting = worker.begin();
            vkCmdFillBuffer(setting.full_barrier().buffer, indirect.handle, 4, 4, count);
            return setting.full_barrier().end();
        };
        batch = {set_instances(1), commands.buffer, set_instances(2), commands.buffer};
    }
    const Checksum picture = canvas.show(batch);
    uint64_t counted = 0;
    if (queries) {
        check(vkGetQueryPoolResults(device.handle, pool, 0, 1, sizeof counted, &counted, sizeof counted,
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    }
    return combine(picture, counted);
}

}  // namespace

Scenarios geometry_scenarios() {
    return {{"geometry",
             "inline|secondaries|indirect|simultaneous|dynamic-stride|query-around|query-inside|one-skipped|two-gpus|"
             "twice|secondaries-1.0",
             geometry}};
}
