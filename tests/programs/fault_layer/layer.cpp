// A layer that sits next to lavapipe and makes it look like a poorer device. It serves one device at a time.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <span>
#include <thread>
#include <vector>

#include "api/interface.h"
#include "fault_layer/faults.h"
#include "fault_layer/lingering_update.h"
#include "fault_layer/many_queues.h"
#include "fault_layer/mesa.h"
#include "fault_layer/radv.h"

namespace {

namespace loader = vkpulse::loader;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Never destroyed: programs call Vulkan from exit handlers.
struct State {
    Faults faults;
    CallCounts calls;
    TracingRadv radv;
    SlowResets slow_resets;
    SlowTimestamps slow_timestamps;
    Clock::time_point wrap = Clock::time_point::max();
    PFN_vkGetInstanceProcAddr next_instance_function{};
    PFN_vkGetDeviceProcAddr next_device_function{};
};

State& state() {
    static auto* const only = new State;
    return *only;
}

// clang-format off
#define INSTANCE_HOOKS(X) \
    X(CreateDevice) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceFeatures) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceQueueFamilyProperties2) \
    X(GetPhysicalDeviceImageFormatProperties)
#define DEVICE_HOOKS(X) \
    X(CmdCopyQueryPoolResults) X(DestroyDevice) X(GetCalibratedTimestampsEXT) X(GetQueryPoolResults) X(QueueSubmit) \
    X(QueuePresentKHR) X(CmdPipelineBarrier) X(CmdResetQueryPool) X(BeginCommandBuffer) X(CmdWriteTimestamp)
#define COUNTED_CALLS(X) \
    X(AllocateCommandBuffers) X(AllocateMemory) X(CmdDispatch) X(CmdFillBuffer) X(CreateQueryPool) X(CmdBeginQuery)
#define DROPPED_CALLS(X) X(CmdBindPipeline) X(CmdDispatch) X(CmdDraw) X(CmdPipelineBarrier) X(CmdPushConstants)
// clang-format on

namespace next {
#define DECLARE(name) PFN_vk##name name = nullptr;
INSTANCE_HOOKS(DECLARE)
DEVICE_HOOKS(DECLARE)
COUNTED_CALLS(DECLARE)
#undef DECLARE
}  // namespace next

bool hides_extension(std::string_view name) {
    return state().faults.vulkan_1_0 || (state().faults.no_calibration && name.ends_with("_calibrated_timestamps"));
}

bool hides_function(std::string_view name) {
    const bool newer_than_1_0 = name.ends_with("KHR") || name.ends_with("EXT") || name.ends_with('2') ||
                                name == "vkResetQueryPool" || name == "vkWaitSemaphores" ||
                                name == "vkSignalSemaphore" || name == "vkGetSemaphoreCounterValue";
    return (state().faults.vulkan_1_0 && newer_than_1_0) ||
           (state().faults.no_calibration && name.starts_with("vkGetCalibratedTimestamps"));
}

void edit(VkPhysicalDeviceProperties& properties) {
    if (state().faults.tracing_radv) {
        TracingRadv::disguise(properties);
    }
    if ((state().faults.many_queues && !state().faults.stays_cpu) || state().faults.slow_timestamps) {
        // The layer prices its samples otherwise on a GPU, and so chooses other ones.
        properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    }
    if (state().faults.slow_timestamps) {
        properties.vendorID = 0x14e4;
    }
    if (state().faults.tiler) {
        properties.vendorID = 0x13b5;
    }
    if (state().faults.nvidia) {
        properties.vendorID = 0x10de;
    }
    if (state().faults.vulkan_1_0) {
        properties.apiVersion = VK_API_VERSION_1_0;
    }
    if (state().faults.no_timestamps) {
        properties.limits.timestampComputeAndGraphics = VK_FALSE;
        properties.limits.timestampPeriod = 0;
    }
}

void edit(VkQueueFamilyProperties& family) {
    if (state().faults.tracing_radv) {
        TracingRadv::disguise(family);
    }
    if (state().faults.many_queues) {
        family.queueCount = ManyQueues::count;
    }
    if (state().faults.compute_only) {
        family.queueFlags &= ~VK_QUEUE_GRAPHICS_BIT;
    }
    if (state().faults.wrapping_clock) {
        family.timestampValidBits = 32;
    }
    if (state().faults.no_timestamps) {
        family.timestampValidBits = 0;
    }
}

VkQueueFamilyProperties& core_of(VkQueueFamilyProperties& family) {
    return family;
}

VkQueueFamilyProperties& core_of(VkQueueFamilyProperties2& family) {
    return family.queueFamilyProperties;
}

void list_families(auto list, VkPhysicalDevice physical, uint32_t* count, auto* families) {
    const uint32_t room = families == nullptr ? 0 : *count;
    list(physical, count, families);
    for (uint32_t index = 0; index < std::min(room, *count); ++index) {
        edit(core_of(families[index]));
    }
    if (state().faults.transfer_only) {
        // A device with no general family may not have query pools, so one is listed second. It cannot be used.
        *count = families == nullptr ? 2 : std::min(room, 2U);
        if (room > 1) {
            core_of(families[1]) = core_of(families[0]);
        }
        if (room > 0) {
            core_of(families[0]).queueFlags = VK_QUEUE_TRANSFER_BIT;
        }
    }
}

// lavapipe's timestamps are the steady clock's nanoseconds. Waiting for their low half to come near its end
// gives a true wrap, with no arithmetic on the GPU.
void wait_until_just_before_a_wrap() {
    constexpr auto lead = 400ms;
    constexpr std::chrono::nanoseconds period(int64_t{1} << 32);
    const auto earliest = Clock::now() + lead;
    state().wrap = earliest - (earliest.time_since_epoch() % period) + period;
    std::this_thread::sleep_until(state().wrap - lead);
}

namespace hook {

VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkInstance* instance) {
    auto* chain = loader::find_info<loader::InstanceCreateInfo>(info->pNext, loader::kLinkInfo);
    const auto find = state().next_instance_function = chain->link->get_instance_proc_addr;
    chain->link = chain->link->next;
    const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
    const VkResult result = create(info, allocator, instance);
    if (result == VK_SUCCESS) {
#define LOAD(name) next::name = reinterpret_cast<PFN_vk##name>(find(*instance, "vk" #name));
        INSTANCE_HOOKS(LOAD)
#undef LOAD
    }
    return result;
}

VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* allocator,
                      VkDevice* device) {
    if (std::ranges::any_of(std::span(info->ppEnabledExtensionNames, info->enabledExtensionCount), hides_extension)) {
        return VK_ERROR_EXTENSION_NOT_PRESENT;
    }
    auto* chain = loader::find_info<loader::DeviceCreateInfo>(info->pNext, loader::kLinkInfo);
    const auto find = state().next_device_function = chain->link->get_device_proc_addr;
    chain->link = chain->link->next;
    VkDeviceCreateInfo request = *info;
    VkDeviceQueueCreateInfo queues{};
    if (state().faults.tracing_radv || state().faults.many_queues) {
        TracingRadv::ask_for_one_queue(request, queues);
    }
    const VkResult result = next::CreateDevice(physical, &request, allocator, device);
    if (result == VK_SUCCESS) {
#define LOAD(name) next::name = reinterpret_cast<PFN_vk##name>(find(*device, "vk" #name));
        DEVICE_HOOKS(LOAD)
        COUNTED_CALLS(LOAD)
#undef LOAD
        if (state().faults.tracing_radv) {
            state().radv.load(*device, find);
        }
        if (state().faults.many_queues) {
            ManyQueues::start(*device, find);
        }
        if (state().faults.slow_resets) {
            state().slow_resets.start(*device, find);
        }
        if (next::GetCalibratedTimestampsEXT == nullptr) {
            next::GetCalibratedTimestampsEXT =
                reinterpret_cast<PFN_vkGetCalibratedTimestampsKHR>(find(*device, "vkGetCalibratedTimestampsKHR"));
        }
        if (state().faults.wrapping_clock) {
            wait_until_just_before_a_wrap();
        }
    }
    return result;
}

void DestroyDevice(VkDevice device, const VkAllocationCallbacks* allocator) {
    ManyQueues::stop();
    if (state().faults.slow_resets) {
        state().slow_resets.stop(device, state().next_device_function);
    }
    next::DestroyDevice(device, allocator);
    state().calls.write();
}

VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char* layer, uint32_t* count,
                                            VkExtensionProperties* extensions) {
    uint32_t total = 0;
    next::EnumerateDeviceExtensionProperties(physical, layer, &total, nullptr);
    std::vector<VkExtensionProperties> shown(total);
    next::EnumerateDeviceExtensionProperties(physical, layer, &total, shown.data());
    std::erase_if(shown, [](const auto& extension) { return hides_extension(extension.extensionName); });
    total = static_cast<uint32_t>(shown.size());
    *count = extensions == nullptr ? total : std::min(*count, total);
    if (extensions != nullptr) {
        std::copy_n(shown.begin(), *count, extensions);
    }
    return *count < total ? VK_INCOMPLETE : VK_SUCCESS;
}

void GetPhysicalDeviceFeatures(VkPhysicalDevice physical, VkPhysicalDeviceFeatures* features) {
    next::GetPhysicalDeviceFeatures(physical, features);
    if (state().faults.no_statistics) {
        features->pipelineStatisticsQuery = VK_FALSE;
    }
}

VkResult GetPhysicalDeviceImageFormatProperties(VkPhysicalDevice physical, VkFormat format, VkImageType type,
                                                VkImageTiling tiling, VkImageUsageFlags usage, VkImageCreateFlags flags,
                                                VkImageFormatProperties* limits) {
    if (state().faults.uncopyable_format && format == VK_FORMAT_R32_UINT &&
        (usage & VK_IMAGE_USAGE_TRANSFER_SRC_BIT) != 0) {
        return VK_ERROR_FORMAT_NOT_SUPPORTED;
    }
    return next::GetPhysicalDeviceImageFormatProperties(physical, format, type, tiling, usage, flags, limits);
}

void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties* properties) {
    next::GetPhysicalDeviceProperties(physical, properties);
    edit(*properties);
}

void GetPhysicalDeviceProperties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* properties) {
    next::GetPhysicalDeviceProperties2(physical, properties);
    edit(properties->properties);
}

void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t* count,
                                            VkQueueFamilyProperties* families) {
    list_families(next::GetPhysicalDeviceQueueFamilyProperties, physical, count, families);
}

void GetPhysicalDeviceQueueFamilyProperties2(VkPhysicalDevice physical, uint32_t* count,
                                             VkQueueFamilyProperties2* families) {
    list_families(next::GetPhysicalDeviceQueueFamilyProperties2, physical, count, families);
}

VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* batches, VkFence fence) {
    state().calls.add("vkQueueSubmit");
    if (Clock::now() > state().wrap) {
        state().calls.add("submits-after-wrap");
    }
    if (static std::atomic<int> submits = 0; ++submits >= 3 && state().faults.failing_submit) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    if (state().faults.slow_timestamps) {
        state().calls.add("slow-timestamps", state().slow_timestamps.submit({batches, count}));
    }
    return state().faults.tracing_radv ? state().radv.submit({batches, count}, fence)
                                       : next::QueueSubmit(queue, count, batches, fence);
}

VkResult QueuePresentKHR(VkQueue queue, const VkPresentInfoKHR* info) {
    const VkResult result = next::QueuePresentKHR(queue, info);
    if (state().faults.vsync) {
        constexpr std::chrono::nanoseconds refresh(1'000'000'000 / 60);
        const auto now = Clock::now();
        std::this_thread::sleep_until(now - (now.time_since_epoch() % refresh) + refresh);
    }
    return result;
}

void CmdPipelineBarrier(VkCommandBuffer buffer, VkPipelineStageFlags before, VkPipelineStageFlags after,
                        VkDependencyFlags flags, uint32_t memory_count, const VkMemoryBarrier* memory,
                        uint32_t buffer_count, const VkBufferMemoryBarrier* buffers, uint32_t image_count,
                        const VkImageMemoryBarrier* images) {
    // The one that the layer adds to each timestamp on lavapipe orders nothing, and is not there on a GPU.
    const bool orders = before != VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT || after != VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
    if (orders) state().calls.add("vkCmdPipelineBarrier");
    if (orders && mesa_drops_barrier({memory, memory_count}, buffer_count + image_count)) {
        state().calls.add("barriers-that-mesa-drops");
    }
    next::CmdPipelineBarrier(buffer, before, after, flags, memory_count, memory, buffer_count, buffers, image_count,
                             images);
}

VkResult BeginCommandBuffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* info) {
    state().calls.add("vkBeginCommandBuffer");
    if (state().faults.slow_timestamps) {
        state().slow_timestamps.begin(buffer);
    }
    if (state().faults.slow_begins) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return next::BeginCommandBuffer(buffer, info);
}

void CmdWriteTimestamp(VkCommandBuffer buffer, VkPipelineStageFlagBits stage, VkQueryPool pool, uint32_t query) {
    state().calls.add("vkCmdWriteTimestamp");
    if (state().faults.slow_timestamps) {
        state().slow_timestamps.record(buffer);
    }
    next::CmdWriteTimestamp(buffer, stage, pool, query);
}

void CmdResetQueryPool(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first, uint32_t count) {
    state().calls.add("vkCmdResetQueryPool");
    if (state().faults.slow_resets) {
        state().slow_resets.record(buffer);
    }
    next::CmdResetQueryPool(buffer, pool, first, count);
}

// The next three clear the high half of each 64-bit result. Only timestamps are large enough to notice.
void CmdCopyQueryPoolResults(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first, uint32_t count, VkBuffer target,
                             VkDeviceSize offset, VkDeviceSize stride, VkQueryResultFlags flags) {
    state().calls.add("vkCmdCopyQueryPoolResults");
    next::CmdCopyQueryPoolResults(buffer, pool, first, count, target, offset, stride, flags);
    if (state().faults.wrapping_clock && (flags & VK_QUERY_RESULT_64_BIT) != 0) {
        for (uint32_t index = 0; index < count; ++index) {
            // lavapipe runs transfers in order, so this needs no barrier.
            next::CmdFillBuffer(buffer, target, offset + (index * stride) + 4, 4, 0);
        }
    }
}

VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t size, void* data,
                             VkDeviceSize stride, VkQueryResultFlags flags) {
    state().calls.add("vkGetQueryPoolResults");
    const VkResult result = next::GetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
    if (state().faults.wrapping_clock && (flags & VK_QUERY_RESULT_64_BIT) != 0) {
        for (uint32_t index = 0; index < count; ++index) {
            std::memset(static_cast<std::byte*>(data) + (index * stride) + 4, 0, 4);
        }
    }
    return result;
}

VkResult GetCalibratedTimestampsEXT(VkDevice device, uint32_t count, const VkCalibratedTimestampInfoKHR* domains,
                                    uint64_t* timestamps, uint64_t* deviation) {
    state().calls.add("vkGetCalibratedTimestamps");
    const VkResult result = next::GetCalibratedTimestampsEXT(device, count, domains, timestamps, deviation);
    for (uint32_t index = 0; state().faults.wrapping_clock && index < count; ++index) {
        if (domains[index].timeDomain == VK_TIME_DOMAIN_DEVICE_KHR) {
            timestamps[index] &= UINT32_MAX;
        }
    }
    return result;
}

void CmdDispatchUnknownTEST(VkCommandBuffer buffer, uint32_t groups) {
    next::CmdDispatch(buffer, groups, 1, 1);
}

#define COUNT(name)                                       \
    constexpr PFN_vk##name name = [](auto... arguments) { \
        state().calls.add("vk" #name);                    \
        return next::name(arguments...);                  \
    };
COUNTED_CALLS(COUNT)
#undef COUNT

}  // namespace hook

#define OFFER(function)                                                                             \
    if (name == "vk" #function || name == "vk" #function "KHR") {                                   \
        return reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_vk##function>(hook::function)); \
    }

#define DROP(function)                                                                              \
    if (name == "vk" #function) {                                                                   \
        return reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_vk##function>([](auto...) {})); \
    }

PFN_vkVoidFunction device_function(VkDevice device, const char* text) {
    const std::string_view name = text;
    if (name == "vkGetDeviceProcAddr") {
        return reinterpret_cast<PFN_vkVoidFunction>(device_function);
    }
    if (name.ends_with("UnknownTEST") && state().faults.unknown_command) {
        return reinterpret_cast<PFN_vkVoidFunction>(hook::CmdDispatchUnknownTEST);
    }
    const PFN_vkVoidFunction below = state().next_device_function(device, text);
    if (below == nullptr || hides_function(name)) {
        return nullptr;
    }
    if (name == "vkGetCalibratedTimestampsKHR") {
        return reinterpret_cast<PFN_vkVoidFunction>(hook::GetCalibratedTimestampsEXT);
    }
    if (state().faults.dropped_commands) {
        DROPPED_CALLS(DROP)
    }
    if (const auto imitated = state().faults.tracing_radv ? TracingRadv::function(name) : nullptr) {
        return imitated;
    }
    if (const auto shared = state().faults.many_queues ? ManyQueues::function(name, below) : nullptr) {
        return shared;
    }
    if (const auto faulty = state().faults.lingering_update ? LingeringUpdate::function(name, below) : nullptr) {
        return faulty;
    }
    DEVICE_HOOKS(OFFER)
    COUNTED_CALLS(OFFER)
    return below;
}

PFN_vkVoidFunction instance_function(VkInstance instance, const char* text) {
    const std::string_view name = text;
    if (name == "vkGetInstanceProcAddr") {
        return reinterpret_cast<PFN_vkVoidFunction>(instance_function);
    }
    OFFER(CreateInstance)
    INSTANCE_HOOKS(OFFER)
    return state().next_instance_function == nullptr ? nullptr : state().next_instance_function(instance, text);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] VkResult vkNegotiateLoaderLayerInterfaceVersion(loader::Negotiation* offer) {
    offer->interface_version = loader::kInterfaceVersion;
    offer->get_instance_proc_addr = instance_function;
    offer->get_device_proc_addr = device_function;
    offer->get_physical_device_proc_addr = nullptr;
    return VK_SUCCESS;
}
