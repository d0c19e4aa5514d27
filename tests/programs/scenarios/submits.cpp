// The forms that a submit can take.
#include <bit>
#include <iostream>
#include <type_traits>

#include "common/read_only.h"
#include "scenarios/scenario.h"

namespace {

// On 32-bit machines most handles are integers.
template <class Pointer>
Pointer garbage() {
    return std::bit_cast<Pointer>(std::conditional_t<sizeof(Pointer) == 8, uint64_t, uint32_t>{0xdead0});
}

// The signals cover the compute stage only, so they may overtake whatever a layer appends.
Checksum submit2() {
    Device device({.timeline = true, .synchronization2 = true});
    Worker worker(device);
    const Timeline timeline(device);
    const VkMemoryBarrier2 barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER_2,
                                   .srcStageMask = VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT,
                                   .srcAccessMask = VK_ACCESS_2_SHADER_WRITE_BIT,
                                   .dstStageMask = VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT,
                                   .dstAccessMask = VK_ACCESS_2_SHADER_READ_BIT | VK_ACCESS_2_SHADER_WRITE_BIT};
    const VkDependencyInfo dependency{
        .sType = VK_STRUCTURE_TYPE_DEPENDENCY_INFO, .memoryBarrierCount = 1, .pMemoryBarriers = &barrier};
    Commands commands = worker.begin(simultaneous);
    for (const char* name : {"first", "second"}) {
        vkCmdPipelineBarrier2(commands.buffer, &dependency);
        commands.dispatch(create_kernel(device, name));
    }
    commands.end();

    struct Submit {
        VkCommandBufferSubmitInfo buffer;
        std::array<VkSemaphoreSubmitInfo, 3> values;
        std::array<VkSubmitInfo2, 2> batches;
    };
    for (uint64_t reached = 0; reached < 6; reached += 2) {
        const ReadOnly<Submit> sealed([&](Submit& submit) {
            submit.buffer = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = commands.buffer};
            for (size_t index = 0; index < submit.values.size(); ++index) {
                submit.values.at(index) = {VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO, nullptr, timeline.handle,
                                           reached + index, VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT};
            }
            for (size_t index = 0; index < submit.batches.size(); ++index) {
                submit.batches.at(index) = {
                    VK_STRUCTURE_TYPE_SUBMIT_INFO_2, nullptr, 0, 1, &submit.values.at(index), 1, &submit.buffer, 1,
                    &submit.values.at(index + 1)};
            }
        });
        check(vkQueueSubmit2(worker.queue, 2, sealed->batches.data(), VK_NULL_HANDLE));
        timeline.wait(reached + 2);
    }
    worker.run({worker.begin().finish()});
    return worker.storage.checksum();
}

// One call with three batches, joined by a binary semaphore. The middle one is empty.
Checksum batches() {
    Device device;
    Worker worker(device);
    VkSemaphore semaphore =
        device.create(vkCreateSemaphore, vkDestroySemaphore, {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO});
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const std::array early{worker.begin().step(create_kernel(device, "first")).end(),
                           worker.begin().step(create_kernel(device, "second")).end()};
    const std::array late{worker.begin().step(create_kernel(device, "third")).finish()};
    std::array all{batch_of(early), batch_of({}), batch_of(late)};
    all[0].signalSemaphoreCount = 1;
    all[0].pSignalSemaphores = &semaphore;
    all[2].waitSemaphoreCount = 1;
    all[2].pWaitSemaphores = &semaphore;
    all[2].pWaitDstStageMask = &stage;
    for (int submit = 0; submit < 2; ++submit) {
        check(vkQueueSubmit(worker.queue, count_of(all), all.data(), worker.fence));
        worker.wait_for_fence();
    }
    return worker.storage.checksum();
}

// The work itself has no fence: the program learns of its end from a later submit that has no batches.
Checksum empty_submits() {
    Device device;
    Worker worker(device);
    check(vkQueueSubmit(worker.queue, 0, nullptr, VK_NULL_HANDLE));
    worker.run({});
    worker.run({worker.begin().end()});
    worker.submit({worker.begin().step(create_kernel(device, "only")).finish()});
    check(vkQueueSubmit(worker.queue, 0, nullptr, worker.fence));
    worker.wait_for_fence();
    return worker.storage.checksum();
}

// Both chained structures hold arrays that must grow with whatever a layer adds to the batch.
Checksum read_only_chain() {
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline timeline(device);
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "chained")).finish();
    struct Submit {
        uint64_t after;
        uint64_t then;
        uint32_t index;
        uint32_t mask;
        VkPipelineStageFlags stage;
        VkTimelineSemaphoreSubmitInfo values;
        VkDeviceGroupSubmitInfo group;
        VkSubmitInfo batch;
    };
    for (uint64_t value = 1; value <= 3; ++value) {
        const ReadOnly<Submit> sealed([&](Submit& s) {
            s = {.after = value - 1, .then = value, .mask = 1, .stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT};
            s.values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, 1, &s.after, 1, &s.then};
            s.group = {VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO, &s.values, 1, &s.index, 1, &s.mask, 1, &s.index};
            s.batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       &s.group,
                       1,
                       &timeline.handle,
                       &s.stage,
                       1,
                       &buffer,
                       1,
                       &timeline.handle};
        });
        check(vkQueueSubmit(worker.queue, 1, &sealed->batch, VK_NULL_HANDLE));
        timeline.wait(value);
    }
    return worker.storage.checksum();
}

// Garbage where the specification says that a field is ignored.
Checksum ignored_fields() {
    Device device({.timeline = true});
    Worker worker(device);
    device.create(vkCreateBuffer, vkDestroyBuffer,
                  {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                   .size = 64,
                   .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT,
                   .queueFamilyIndexCount = 99,
                   .pQueueFamilyIndices = garbage<const uint32_t*>()});
    const VkSpecializationInfo nothing{0, garbage<const VkSpecializationMapEntry*>(), 0, garbage<const void*>()};
    auto stage = create_stage(device, VK_SHADER_STAGE_COMPUTE_BIT, mix_comp);
    stage.pSpecializationInfo = &nothing;
    VkPipeline kernel = create_compute_pipeline(device, "untidy", stage);

    VkCommandBuffer secondary =
        worker.begin_secondary(0, {.renderPass = garbage<VkRenderPass>(), .framebuffer = garbage<VkFramebuffer>()})
            .step(kernel)
            .end();
    Commands commands = worker.begin(worker.allocate(), 0, garbage<const VkCommandBufferInheritanceInfo*>());
    vkCmdPipelineBarrier(commands.buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                         garbage<const VkMemoryBarrier*>(), 0, garbage<const VkBufferMemoryBarrier*>(), 0,
                         garbage<const VkImageMemoryBarrier*>());
    commands.step(kernel).execute({secondary}).finish();

    const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                               .pWaitSemaphoreValues = garbage<const uint64_t*>(),
                                               .pSignalSemaphoreValues = garbage<const uint64_t*>()};
    VkSubmitInfo batch = batch_of({&commands.buffer, 1});
    batch.pNext = &values;
    batch.pWaitSemaphores = batch.pSignalSemaphores = garbage<const VkSemaphore*>();
    batch.pWaitDstStageMask = garbage<const VkPipelineStageFlags*>();
    check(vkQueueSubmit(worker.queue, 1, &batch, VK_NULL_HANDLE));
    check(vkQueueSubmit(worker.queue, 0, garbage<const VkSubmitInfo*>(), worker.fence));
    worker.wait_for_fence();
    return worker.storage.checksum();
}

// A layer that waits for the GPU in any call before the signal hangs here.
Checksum wait_before_signal() {
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline timeline(device);
    worker.submit(worker.begin().step(create_kernel(device, "gated")).end(), timeline, 1, 2);
    worker.submit({worker.begin().step(create_kernel(device, "behind")).finish()}, worker.fence);
    if (vkWaitForFences(device.handle, 1, &worker.fence, VK_TRUE, 1'000'000) != VK_TIMEOUT ||
        vkGetFenceStatus(device.handle, worker.fence) != VK_NOT_READY) {
        throw std::runtime_error("the work ran before its signal");
    }
    timeline.signal(1);
    worker.wait_for_fence();
    return worker.storage.checksum();
}

// The second batch of one call waits for a signal that another thread gives once it has seen the first batch end.
Checksum signal_between_batches() {
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline timeline(device);
    const std::array early{worker.begin().step(create_kernel(device, "early")).end()};
    const std::array late{worker.begin().step(create_kernel(device, "late")).finish()};
    const std::array<uint64_t, 2> values{1, 2};
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    constexpr VkStructureType type = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO;
    const VkTimelineSemaphoreSubmitInfo signals{type, nullptr, 0, nullptr, 1, &values.front()};
    const VkTimelineSemaphoreSubmitInfo waits{type, nullptr, 1, &values.back()};
    const std::array<VkSubmitInfo, 2> both{
        {{VK_STRUCTURE_TYPE_SUBMIT_INFO, &signals, 0, nullptr, nullptr, 1, early.data(), 1, &timeline.handle},
         {VK_STRUCTURE_TYPE_SUBMIT_INFO, &waits, 1, &timeline.handle, &stage, 1, late.data()}}};
    check(vkQueueSubmit(worker.queue, count_of(both), both.data(), VK_NULL_HANDLE));
    const std::jthread signaller([&] {
        timeline.wait(values.front());
        sleep_ms(20);
        timeline.signal(values.back());
    });
    check(vkQueueWaitIdle(worker.queue));
    return worker.storage.checksum();
}

// For each number on standard input: that many submits, then a checksum. Each runs light, light and heavy, or one fill.
Checksum on_demand(const Arguments& arguments) {
    const bool fills = arguments.choice(0, {"dispatches", "fills"}) == "fills";
    Device device;
    Worker worker(device);
    VkPipeline light = create_kernel(device, "light", 1);
    VkPipeline heavy = create_kernel(device, "heavy", 4);
    VkCommandBuffer dispatches = worker.begin().step(light, 1).step(light, 1).step(heavy, 2).finish();
    Commands commands = worker.begin();
    vkCmdFillBuffer(commands.buffer, worker.storage.handle, 0, 1024, 7);
    VkCommandBuffer fill = commands.finish();
    for (uint32_t submits = 0; std::cin >> submits; print_checksum(worker.storage.checksum())) {
        for (; submits > 0; --submits) {
            worker.run({fills ? fill : dispatches});
        }
    }
    return worker.storage.checksum();
}

}  // namespace

Scenarios submit_scenarios() {
    return {{"submit2", submit2},
            {"batches", batches},
            {"empty-submits", empty_submits},
            {"read-only-chain", read_only_chain},
            {"ignored-fields", ignored_fields},
            {"signal-between-batches", signal_between_batches},
            {"on-demand", "dispatches|fills", on_demand},
            {"wait-before-signal", wait_before_signal}};
}
