// Corners of the specification in which a layer can do harm. docs/internals/vulkan-rules.md has the rules.
#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "scenarios/scenario.h"

namespace {

// "skipped" never runs.
Checksum conditional() {
    VkPhysicalDeviceConditionalRenderingFeaturesEXT features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_CONDITIONAL_RENDERING_FEATURES_EXT, nullptr, VK_TRUE};
    Device device({.extension = VK_EXT_CONDITIONAL_RENDERING_EXTENSION_NAME, .features = &features});
    Worker worker(device);
    VkPipeline skipped = create_kernel(device, "skipped");
    Commands commands = worker.begin();
    record_skipped(device, commands.buffer, [&] { commands.step(skipped).step(skipped); });
    commands.step(create_kernel(device, "plain")).finish();
    for (int submit = 0; submit < 3; ++submit) {
        worker.run({commands.buffer});
    }
    return worker.storage.checksum();
}

// The checksum includes how many objects' memory the program's allocator gave out.
Checksum own_allocator() {
    static std::atomic<uint32_t> objects = 0;
    static constexpr auto allocate = [](void*, size_t size, size_t alignment, VkSystemAllocationScope scope) {
        objects += scope == VK_SYSTEM_ALLOCATION_SCOPE_OBJECT ? 1 : 0;
        void* memory = nullptr;
        return posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) == 0 ? memory : nullptr;
    };
    // lavapipe asks for no more alignment than realloc gives.
    const VkAllocationCallbacks callbacks{
        .pfnAllocation = allocate,
        .pfnReallocation = [](void*, void* memory, size_t size, size_t,
                              VkSystemAllocationScope) { return std::realloc(memory, size); },
        .pfnFree = [](void*, void* memory) { std::free(memory); }};
    Device device({.allocator = &callbacks});
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "allocated");
    VkCommandBuffer buffer = worker.begin().step(kernel).finish();
    const uint32_t before_submits = objects;
    for (int submit = 0; submit < 3; ++submit) {
        worker.run({buffer});
    }
    return combine(worker.storage.checksum(), before_submits);
}

// The checksum says which commands exist, of extensions that the program did not enable.
Checksum absent_commands() {
    const Device device({.vulkan_1_0 = true});
    Checksum present = 0;
    for (const char* name : {"vkGetCalibratedTimestampsKHR", "vkGetCalibratedTimestampsEXT", "vkResetQueryPoolEXT",
                             "vkGetBufferDeviceAddressKHR", "vkCmdDispatchBaseKHR",
                             "vkGetPipelineExecutablePropertiesKHR", "vkQueuePresentKHR", "vkCmdBeginRenderingKHR"}) {
        present = (present << 4) | (vkGetDeviceProcAddr(device.handle, name) != nullptr ? 1 : 0);
    }
    return present;
}

// A buffer that runs once, and whose last command has to stay the last.
Checksum last_command(const Arguments& arguments) {
    const std::string what = arguments.choice(0, {"barrier", "event", "secondary-event", "query"});
    Device device({.statistics = true});
    Worker worker(device);
    VkEvent event = device.create(device.function<PFN_vkCreateEvent>("vkCreateEvent"),
                                  device.function<PFN_vkDestroyEvent>("vkDestroyEvent"),
                                  {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO});
    VkQueryPool pool =
        device.create(vkCreateQueryPool, vkDestroyQueryPool,
                      {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                       .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS,
                       .queryCount = 1,
                       .pipelineStatistics = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT});
    VkPipeline kernel = create_kernel(device, "last");
    const auto record = [&](Commands commands) {
        if (what == "query") {
            vkCmdResetQueryPool(commands.buffer, pool, 0, 1);
            vkCmdBeginQuery(commands.buffer, pool, 0, 0);
        }
        commands.dispatch(kernel).full_barrier();
        if (what == "query") vkCmdEndQuery(commands.buffer, pool, 0);
        if (what.ends_with("event")) {
            device.function<PFN_vkCmdSetEvent>("vkCmdSetEvent")(commands.buffer, event,
                                                                VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
        }
        return commands.end();
    };
    if (what == "secondary-event") {
        VkCommandBuffer secondary = record(worker.begin_secondary(one_time));
        worker.run({worker.begin(one_time).execute({secondary}).end()});
    } else {
        worker.run({record(worker.begin(one_time))});
    }
    return worker.storage.checksum();
}

Checksum nested_secondaries() {
    VkPhysicalDeviceNestedCommandBufferFeaturesEXT features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_NESTED_COMMAND_BUFFER_FEATURES_EXT, nullptr, VK_TRUE, VK_FALSE, VK_TRUE};
    Device device({.extension = VK_EXT_NESTED_COMMAND_BUFFER_EXTENSION_NAME, .features = &features});
    Worker worker(device);
    VkCommandBuffer inner = worker.begin_secondary(simultaneous).step(create_kernel(device, "inner")).end();
    VkCommandBuffer middle =
        worker.begin_secondary(simultaneous).step(create_kernel(device, "middle")).execute({inner, inner}).end();
    VkCommandBuffer primary = worker.begin().execute({middle, inner, middle}).finish();
    worker.run({primary});
    worker.run({primary});
    return worker.storage.checksum();
}

// To execute a secondary only reads it, so threads need no lock for that. Each thread's last recording runs.
Checksum secondary_on_threads() {
    Device device;
    std::array workers{Worker(device), Worker(device), Worker(device), Worker(device)};
    Worker owner(device);
    VkCommandBuffer shared = owner.begin_secondary(simultaneous).step(create_kernel(device, "shared")).end();
    std::vector<VkCommandBuffer> primaries;
    {
        std::vector<std::jthread> threads;
        threads.reserve(workers.size());
        for (Worker& worker : workers) {
            threads.emplace_back([&worker, shared, primary = primaries.emplace_back(worker.allocate())] {
                for (int round = 0; round < 200; ++round) {
                    worker.begin(primary, one_time).execute({shared}).finish();
                }
            });
        }
    }
    for (VkCommandBuffer primary : primaries) {
        owner.run({primary});
    }
    return owner.storage.checksum();
}

// The next three are valid only on a device that has what they ask for. lavapipe ignores it.
Checksum two_gpus() {
    Device device({.gpus = 2});
    Worker worker(device);
    worker.run({worker.begin().step(create_kernel(device, "grouped")).finish()});
    return worker.storage.checksum();
}

Checksum protected_work() {
    Device device;
    Worker worker(device);
    worker.pool = device.create(vkCreateCommandPool, vkDestroyCommandPool,
                                {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                 .flags = VK_COMMAND_POOL_CREATE_PROTECTED_BIT,
                                 .queueFamilyIndex = device.family});
    const std::array buffers{worker.begin().step(create_kernel(device, "protected")).finish()};
    const VkProtectedSubmitInfo protection{VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO, nullptr, VK_TRUE};
    VkSubmitInfo batch = batch_of(buffers);
    batch.pNext = &protection;
    check(vkQueueSubmit(worker.queue, 1, &batch, worker.fence));
    worker.wait_for_fence();
    return worker.storage.checksum();
}

// It stands before what the layer would edit: the features of Vulkan 1.2 or of frame boundaries, or a batch's
// device masks.
Checksum unknown_structure(const Arguments& arguments) {
    const std::string where = arguments.choice(0, {"device", "boundary", "pool", "submit"});
    Device device({.timeline = true,
                   .frame_boundary = where == "boundary",
                   .unknown_structure = where == "device" || where == "boundary"});
    Worker worker(device);
    const VkBaseInStructure alone{unknown_type};
    worker.pool = device.create(vkCreateCommandPool, vkDestroyCommandPool,
                                {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                 .pNext = where == "pool" ? &alone : nullptr,
                                 .queueFamilyIndex = device.family});
    const std::array buffers{worker.begin().step(create_kernel(device, "newer")).finish()};
    constexpr uint32_t mask = 1;
    const VkDeviceGroupSubmitInfo group{.sType = VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO,
                                        .commandBufferCount = 1,
                                        .pCommandBufferDeviceMasks = &mask};
    const VkBaseInStructure before_group{unknown_type, reinterpret_cast<const VkBaseInStructure*>(&group)};
    VkSubmitInfo batch = batch_of(buffers);
    batch.pNext = where == "submit" ? &before_group : nullptr;
    for (int submit = 0; submit < 3; ++submit) {
        check(vkQueueSubmit(worker.queue, 1, &batch, worker.fence));
        worker.wait_for_fence();
    }
    return worker.storage.checksum();
}

// It only looks the command up, which the fault layer offers.
Checksum unknown_lookup(const Arguments& arguments) {
    Device device;
    if (device.function<PFN_vkVoidFunction>((arguments.words.at(0) + "UnknownTEST").c_str()) == nullptr) {
        throw Unsupported("the fault layer does not offer its unknown command");
    }
    Worker worker(device);
    worker.run({worker.begin().step(create_kernel(device, "first")).step(create_kernel(device, "second")).finish()});
    return worker.storage.checksum();
}

// The checksum is how many extensions the layer lists under its own name.
Checksum extensions_of_layer() {
    const Device device;
    uint32_t count = 0;
    check(vkEnumerateDeviceExtensionProperties(device.physical, "VK_LAYER_VKPULSE_profiler", &count, nullptr));
    return count;
}

}  // namespace

void record_skipped(Device& device, VkCommandBuffer buffer, const std::function<void()>& record) {
    const Buffer starts_with_zero(device, 16, Memory::host, VK_BUFFER_USAGE_CONDITIONAL_RENDERING_BIT_EXT);
    const VkConditionalRenderingBeginInfoEXT condition{VK_STRUCTURE_TYPE_CONDITIONAL_RENDERING_BEGIN_INFO_EXT, nullptr,
                                                       starts_with_zero.handle};
    device.function<PFN_vkCmdBeginConditionalRenderingEXT>("vkCmdBeginConditionalRenderingEXT")(buffer, &condition);
    record();
    device.function<PFN_vkCmdEndConditionalRenderingEXT>("vkCmdEndConditionalRenderingEXT")(buffer);
}

Scenarios rule_scenarios() {
    return {{"conditional", conditional},
            {"own-allocator", own_allocator},
            {"absent-commands", absent_commands},
            {"last-command", "barrier|event|secondary-event|query", last_command},
            {"nested-secondaries", nested_secondaries},
            {"secondary-on-threads", secondary_on_threads},
            {"two-gpus", two_gpus},
            {"protected-work", protected_work},
            {"unknown-structure", "device|boundary|pool|submit", unknown_structure},
            {"unknown-lookup", "START_OF_NAME", unknown_lookup},
            {"extensions-of-layer", extensions_of_layer}};
}
