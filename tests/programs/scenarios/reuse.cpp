// The lives of command buffers: one recording may run many times, or never.
#include "scenarios/canvas.h"
#include "scenarios/scenario.h"

namespace {

Checksum reuse(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    VkCommandBuffer buffer =
        worker.begin().step(create_kernel(device, "first")).step(create_kernel(device, "second")).finish();
    for (uint32_t left = arguments.number(0, 20); left > 0; --left) {
        worker.run({buffer});
    }
    return worker.storage.checksum();
}

// The timeline holds the first submit back until all ten are pending.
Checksum pending_many_times() {
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline gate(device);
    VkCommandBuffer buffer = worker.begin(simultaneous).step(create_kernel(device, "pending")).finish();
    worker.submit(buffer, gate, 1, 0);
    for (int submit = 2; submit <= 10; ++submit) {
        worker.submit({buffer}, submit == 10 ? worker.fence : VK_NULL_HANDLE);
    }
    gate.signal(1);
    worker.wait_for_fence();
    return worker.storage.checksum();
}

Checksum twice_in_one_batch() {
    Device device;
    Worker worker(device);
    VkCommandBuffer repeated = worker.begin(simultaneous).step(create_kernel(device, "repeated")).finish();
    worker.run({repeated, repeated, worker.begin().step(create_kernel(device, "between")).end(), repeated});
    return worker.storage.checksum();
}

// Twice in one call and once more in another, from a primary that runs twice.
Checksum secondary_repeated() {
    Device device;
    Worker worker(device);
    VkCommandBuffer inner = worker.begin_secondary(simultaneous).step(create_kernel(device, "inner")).end();
    Commands primary = worker.begin().execute({inner, inner}).full_barrier();
    primary.use(worker.storage).step(create_kernel(device, "outer")).execute({inner}).finish();
    worker.run({primary.buffer});
    worker.run({primary.buffer});
    return worker.storage.checksum();
}

// The primary looks reusable, but its secondary is good for one submit.
Checksum one_time_secondary() {
    Device device;
    Worker worker(device);
    VkPipeline inner = create_kernel(device, "inner");
    VkPipeline outer = create_kernel(device, "outer");
    VkCommandBuffer primary = worker.allocate();
    for (uint32_t round = 0; round < 5; ++round) {
        VkCommandBuffer secondary = worker.begin_secondary(one_time).step(inner, 8, {.counter = round}).end();
        worker.run({worker.begin(primary, 0).step(outer).execute({secondary}).finish()});
    }
    return worker.storage.checksum();
}

// The layer gives up shadows at such a secondary. An update that ran again would undo what `outer` did to its word.
Checksum update_before_secondary(const Arguments& arguments) {
    const bool in_pass = arguments.choice(0, {"dispatch", "draw"}) == "draw";
    Device device;
    Worker worker(device);
    Canvas canvas(worker, Rendering::classic);
    const VkRenderPassBeginInfo pass = canvas.pass_info();
    const Buffer updated(device, Worker::storage_size);
    VkPipeline inner = create_kernel(device, "inner");
    VkPipeline outer = create_kernel(device, "outer");
    for (uint32_t round = 0; round < 5; ++round) {
        VkCommandBuffer secondary =
            in_pass ? canvas.record_draw(one_time) : worker.begin_secondary(one_time).step(inner).end();
        Commands primary = worker.begin();
        vkCmdUpdateBuffer(primary.buffer, updated.handle, sizeof(round) * round, sizeof(round), &round);
        if (in_pass) vkCmdBeginRenderPass(primary.buffer, &pass, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
        primary.execute({secondary});
        if (in_pass) vkCmdEndRenderPass(primary.buffer);
        worker.run({primary.full_barrier().use(updated).step(outer).finish()});
    }
    return updated.checksum();
}

// The barrier never reaches the copies that the secondary made the layer give up. None of the updates may ever run.
Checksum abandoned_update(const Arguments& arguments) {
    const std::string how = arguments.choice(0, {"reset-buffer", "reset-pool", "free"});
    Device device;
    Worker worker(device);
    const Buffer updated(device, Worker::storage_size);
    VkPipeline kernel = create_kernel(device, "only");
    for (uint32_t round = 0; round < 3; ++round) {
        VkCommandBuffer secondary = worker.begin_secondary(one_time).step(kernel).end();
        Commands abandoned = worker.begin();
        const uint32_t word = 0xDEAD;
        vkCmdUpdateBuffer(abandoned.buffer, updated.handle, 0, sizeof(word), &word);
        VkCommandBuffer buffer = abandoned.execute({secondary}).full_barrier().buffer;
        if (how == "reset-buffer") {
            check(vkResetCommandBuffer(buffer, 0));
        } else if (how == "reset-pool") {
            check(vkResetCommandPool(device.handle, worker.pool, 0));
        } else {
            vkFreeCommandBuffers(device.handle, worker.pool, 1, &buffer);
            buffer = worker.allocate();
        }
        // Long enough for `auto` to come to every copy.
        worker.begin(buffer, 0).step(kernel).finish();
        for (int submit = 0; submit < 1500; ++submit) {
            worker.run({buffer});
        }
    }
    return updated.checksum();
}

// Small buffers that are kept, each recorded after a large one.
Checksum mixed_sizes() {
    Device device;
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "only");
    VkCommandBuffer large = worker.allocate();
    std::vector<VkCommandBuffer> kept;
    for (uint32_t round = 0; round < 200; ++round) {
        Commands commands = worker.begin(large, one_time);
        for (uint32_t dispatch = 0; dispatch < 300; ++dispatch) {
            commands.step(kernel);
        }
        commands.end();
        kept.push_back(worker.begin(one_time).step(kernel).finish());
    }
    worker.run(kept);
    return worker.storage.checksum();
}

Checksum never_submitted() {
    Device device;
    Worker worker(device);
    VkPipeline unused = create_kernel(device, "unused");
    worker.begin().step(unused).finish();
    worker.begin_secondary().step(unused).end();
    VkCommandBuffer freed = worker.begin(one_time).step(unused).buffer;
    vkFreeCommandBuffers(device.handle, worker.pool, 1, &freed);
    VkCommandBuffer abandoned = worker.begin().step(unused).buffer;
    check(vkResetCommandBuffer(abandoned, 0));
    VkCommandBuffer overwritten = worker.begin(abandoned, 0).step(unused).finish();
    worker.run({worker.begin(overwritten, 0).step(create_kernel(device, "used")).finish()});
    return worker.storage.checksum();
}

// Successive recordings differ, so running a stale one changes the output.
Checksum rerecord(const Arguments& arguments) {
    const std::string how = arguments.choice(0, {"begin", "reset-buffer", "reset-pool", "allocate"});
    const VkCommandBufferUsageFlags flags = arguments.choice(1, {"one-time", "flagless"}) == "one-time" ? one_time : 0;
    Device device;
    Worker worker(device);
    if (how == "reset-pool" || how == "allocate") {
        // In this pool, beginning a buffer does not reset it.
        worker.pool =
            device.create(vkCreateCommandPool, vkDestroyCommandPool,
                          {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = device.family});
    }
    const std::array kernels{create_kernel(device, "even"), create_kernel(device, "odd")};
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t round = 0, rounds = arguments.number(2, 40); round < rounds; ++round) {
        Commands commands = worker.begin(buffer, flags);
        for (uint32_t left = arguments.number(3, 1); left > 0; --left) {
            commands.step(kernels.at(round % 2), 8, {.counter = round});
        }
        commands.finish();
        for (uint32_t left = arguments.number(4, 1); left > 0; --left) {
            worker.run({buffer});
        }
        if (how == "reset-buffer") {
            check(vkResetCommandBuffer(buffer, 0));
        } else if (how == "reset-pool") {
            check(vkResetCommandPool(device.handle, worker.pool, 0));
        } else if (how == "allocate") {
            vkFreeCommandBuffers(device.handle, worker.pool, 1, &buffer);
            buffer = worker.allocate();
        }
    }
    return worker.storage.checksum();
}

// The start-up teaches that flagless buffers run once, and then the one that matters does not.
Checksum uploads_then_reuse(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    for (uint32_t upload = 0; upload < 100; ++upload) {
        Commands commands = worker.begin();
        vkCmdFillBuffer(commands.buffer, worker.storage.handle, VkDeviceSize{upload} * 16, 16, upload);
        worker.run({commands.finish()});
        vkFreeCommandBuffers(device.handle, worker.pool, 1, &commands.buffer);
    }
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "steady")).finish();
    for (uint32_t left = arguments.number(0, 50); left > 0; --left) {
        worker.run({buffer});
    }
    return worker.storage.checksum();
}

// All that the work used is gone the moment its fence signals, so handles come back with new meanings.
Checksum pools_destroyed() {
    Device device;
    Worker worker(device);
    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .queueFamilyIndex = device.family};
    const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    const std::array kernels{create_kernel(device, "even"), create_kernel(device, "odd")};
    for (uint32_t round = 0; round < 20; ++round) {
        check(vkCreateCommandPool(device.handle, &pool, nullptr, &worker.pool));
        check(vkCreateFence(device.handle, &fence, nullptr, &worker.fence));
        VkCommandBuffer secondary = worker.begin_secondary().step(kernels.at(round % 2)).end();
        worker.submit({worker.begin().step(kernels.at(round % 2)).execute({secondary}).finish()}, worker.fence);
        check(vkWaitForFences(device.handle, 1, &worker.fence, VK_TRUE, UINT64_MAX));
        vkDestroyCommandPool(device.handle, worker.pool, nullptr);
        vkDestroyFence(device.handle, worker.fence, nullptr);
    }
    return worker.storage.checksum();
}

}  // namespace

Scenarios reuse_scenarios() {
    return {{"reuse", "[SUBMITS]", reuse},
            {"pending-many-times", pending_many_times},
            {"twice-in-one-batch", twice_in_one_batch},
            {"secondary-repeated", secondary_repeated},
            {"one-time-secondary", one_time_secondary},
            {"update-before-secondary", "dispatch|draw", update_before_secondary},
            {"abandoned-update", "reset-buffer|reset-pool|free", abandoned_update},
            {"mixed-sizes", mixed_sizes},
            {"never-submitted", never_submitted},
            {"rerecord",
             "begin|reset-buffer|reset-pool|allocate one-time|flagless [RECORDINGS] [DISPATCHES] [SUBMITS_OF_EACH]",
             rerecord},
            {"uploads-then-reuse", "[SUBMITS]", uploads_then_reuse},
            {"pools-destroyed", pools_destroyed}};
}
