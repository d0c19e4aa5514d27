// Render passes. Each scenario makes one submit to prepare its image, then as a rule submits its work three times.
#include "scenarios/canvas.h"
#include "scenarios/scenario.h"

namespace {

constexpr VkRenderingFlags suspending = VK_RENDERING_SUSPENDING_BIT;
constexpr VkRenderingFlags resuming = VK_RENDERING_RESUMING_BIT;

// One pass of two draws, whose content is recorded in place or in secondaries.
Checksum pass(const Arguments& arguments) {
    const std::string api = arguments.choice(0, {"classic", "classic2", "dynamic"});
    const std::string content = arguments.choice(1, {"inline", "multiview", "secondaries"});
    const bool secondaries = content == "secondaries";
    Device device({.dynamic_rendering = api == "dynamic", .multiview = content == "multiview"});
    Worker worker(device);
    Canvas canvas(worker, api == "dynamic" ? Rendering::dynamic : Rendering::classic, content == "multiview" ? 3 : 1);

    Commands commands = worker.begin();
    const VkRenderPassBeginInfo info = canvas.pass_info();
    const VkSubpassBeginInfo subpass{
        .sType = VK_STRUCTURE_TYPE_SUBPASS_BEGIN_INFO,
        .contents = secondaries ? VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS : VK_SUBPASS_CONTENTS_INLINE};
    const auto paint = [&] {
        if (secondaries) {
            commands.execute({canvas.record_draw(), canvas.record_draw()});
        } else {
            canvas.draw(commands.buffer);
            canvas.draw(commands.buffer);
        }
    };
    if (api == "classic") {
        vkCmdBeginRenderPass(commands.buffer, &info, subpass.contents);
        paint();
        vkCmdEndRenderPass(commands.buffer);
    } else if (api == "classic2") {
        const VkSubpassEndInfo end{VK_STRUCTURE_TYPE_SUBPASS_END_INFO};
        vkCmdBeginRenderPass2(commands.buffer, &info, &subpass);
        paint();
        vkCmdEndRenderPass2(commands.buffer, &end);
    } else {
        canvas.begin_rendering(commands.buffer, secondaries ? VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT : 0);
        paint();
        vkCmdEndRendering(commands.buffer);
    }
    return canvas.show({commands.buffer});
}

// This clear is part of the pass, not a copy of its own.
Checksum clear_inside_pass() {
    Device device({.dynamic_rendering = true});
    Worker worker(device);
    Canvas canvas(worker, Rendering::dynamic);
    const VkClearAttachment red{VK_IMAGE_ASPECT_COLOR_BIT, 0, {.color = {.float32 = {1, 0, 0, 1}}}};
    const VkClearRect corner{{{0, 0}, {8, 8}}, 0, 1};

    VkCommandBuffer buffer = worker.begin().buffer;
    canvas.begin_rendering(buffer);
    canvas.draw(buffer);
    vkCmdClearAttachments(buffer, 1, &red, 1, &corner);
    canvas.draw(buffer);
    vkCmdEndRendering(buffer);
    return canvas.show({buffer});
}

Commands add_piece(Canvas& canvas, Commands commands, VkRenderingFlags flags) {
    canvas.begin_rendering(commands.buffer, flags);
    canvas.draw(commands.buffer);
    vkCmdEndRendering(commands.buffer);
    return commands;
}

// One pass in three pieces of one draw each, between two dispatches.
Checksum suspended_pass(const Arguments& arguments) {
    const std::string across = arguments.choice(0, {"one-buffer", "primaries", "secondaries"});
    Device device({.dynamic_rendering = true});
    Worker worker(device);
    Canvas canvas(worker, Rendering::dynamic);
    const Buffer side_output(device, Worker::storage_size);
    const auto piece = [&](Commands commands, VkRenderingFlags flags) { return add_piece(canvas, commands, flags); };

    Commands commands = worker.begin().use(side_output).step(create_kernel(device, "before"));
    std::vector<VkCommandBuffer> batch;
    if (across == "one-buffer") {
        piece(commands, suspending);
        piece(commands, resuming | suspending);
        piece(commands, resuming);
    } else if (across == "primaries") {
        batch = {piece(commands, suspending).end(), piece(worker.begin(), resuming | suspending).end()};
        commands = piece(worker.begin(), resuming);
    } else {
        commands.execute({piece(worker.begin_secondary(), suspending).end(),
                          piece(worker.begin_secondary(), resuming | suspending).end()});
        commands.execute({piece(worker.begin_secondary(), resuming).end()});
    }
    batch.push_back(commands.full_barrier().use(side_output).step(create_kernel(device, "after")).buffer);
    const Checksum picture = canvas.show(batch);
    return combine(picture, side_output.checksum());
}

// Half of a pass is in a one-time secondary, which only one copy of the primary can have. It is submitted once.
// With the query it would need inheritedQueries, which lavapipe neither has nor misses.
Checksum half_a_pass(const Arguments& arguments) {
    const bool resumes = arguments.choice(0, {"resumes", "suspends"}) == "resumes";
    const bool queried = arguments.choice(1, {"plain", "queried"}) == "queried";
    Device device({.dynamic_rendering = true});
    Worker worker(device);
    Canvas canvas(worker, Rendering::dynamic);
    const Buffer side_output(device, Worker::storage_size);
    VkQueryPool queries = device.create(
        vkCreateQueryPool, vkDestroyQueryPool,
        {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_OCCLUSION, .queryCount = 1});
    const Commands secondary = worker.begin_secondary(one_time, {.occlusionQueryEnable = queried ? VK_TRUE : VK_FALSE});
    VkCommandBuffer half = add_piece(canvas, secondary, resumes ? resuming : suspending).end();

    Commands commands = worker.begin().use(side_output).step(create_kernel(device, "before"));
    if (queried) {
        vkCmdResetQueryPool(commands.buffer, queries, 0, 1);
        vkCmdBeginQuery(commands.buffer, queries, 0, 0);
    }
    if (resumes) add_piece(canvas, commands, suspending);
    commands.execute({half});
    if (!resumes) add_piece(canvas, commands, resuming);
    if (queried) vkCmdEndQuery(commands.buffer, queries, 0);
    commands.full_barrier().use(side_output).step(create_kernel(device, "after"));
    canvas.image().copy_to(commands.buffer, worker.storage);
    worker.run({commands.finish()});
    return combine(worker.storage.checksum(), side_output.checksum());
}

}  // namespace

Scenarios pass_scenarios() {
    return {{"pass", "classic|classic2|dynamic inline|multiview|secondaries", pass},
            {"clear-inside-pass", clear_inside_pass},
            {"suspended-pass", "one-buffer|primaries|secondaries", suspended_pass},
            {"half-a-pass", "resumes|suspends plain|queried", half_a_pass}};
}
