/* A layer that gives lavapipe VK_KHR_performance_query, and aborts where one of its rules is broken.
 *
 * Counter n takes pass n / 2 of the pool's, and reads (n + 1) times the workgroups that were dispatched in that pass.
 * With LOCK_IS_HELD set, another process has the profiling lock. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

enum { COUNTERS = 40, DRAWS_COUNTER = 1, FLOAT_COUNTER = 2 };

static PFN_vkGetInstanceProcAddr next_of_instance;
static PFN_vkGetDeviceProcAddr next_of_device;
static PFN_vkCreateDevice next_CreateDevice;
static PFN_vkEnumerateDeviceExtensionProperties next_EnumerateDeviceExtensionProperties;
static PFN_vkGetPhysicalDeviceFeatures2 next_GetPhysicalDeviceFeatures2;
static PFN_vkCreateQueryPool next_CreateQueryPool;
static PFN_vkCmdResetQueryPool next_CmdResetQueryPool;
static PFN_vkCmdDispatch next_CmdDispatch;
static PFN_vkFreeCommandBuffers next_FreeCommandBuffers;
static PFN_vkQueueSubmit next_QueueSubmit;
static PFN_vkGetQueryPoolResults next_GetQueryPoolResults;
static VkQueryPool the_pool;
static VkCommandBuffer counted, resetting;
static uint32_t chosen[COUNTERS], chosen_count, recorded_groups, groups_in_pass[COUNTERS];
static int enabled, locked, active;

#define LOAD(kind, name) next_##name = (PFN_vk##name)next_of_##kind(*out, "vk" #name)

static void* find(const void* head, VkStructureType type) {
    VkBaseOutStructure* each = (VkBaseOutStructure*)head;
    while (each && each->sType != type) each = each->pNext;
    return each;
}

static VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* a, VkInstance* out) {
    VkLayerInstanceCreateInfo* link = find(info, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    while (link->function != VK_LAYER_LINK_INFO) link = find(link->pNext, link->sType);
    next_of_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    const VkResult result = ((PFN_vkCreateInstance)next_of_instance(NULL, "vkCreateInstance"))(info, a, out);
    LOAD(instance, CreateDevice);
    LOAD(instance, EnumerateDeviceExtensionProperties);
    LOAD(instance, GetPhysicalDeviceFeatures2);
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* a,
                             VkDevice* out) {
    VkLayerDeviceCreateInfo* link = find(info, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    while (link->function != VK_LAYER_LINK_INFO) link = find(link->pNext, link->sType);
    next_of_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkPhysicalDevicePerformanceQueryFeaturesKHR* own =
        find(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PERFORMANCE_QUERY_FEATURES_KHR);
    enabled = own && own->performanceCounterQueryPools;
    if (own) own->performanceCounterQueryPools = VK_FALSE;
    const VkResult result = next_CreateDevice(gpu, info, a, out);
    assert(result == VK_SUCCESS);
    LOAD(device, CreateQueryPool);
    LOAD(device, CmdResetQueryPool);
    LOAD(device, CmdDispatch);
    LOAD(device, FreeCommandBuffers);
    LOAD(device, QueueSubmit);
    LOAD(device, GetQueryPoolResults);
    return result;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice gpu, const char* layer, uint32_t* count,
                                                   VkExtensionProperties* out) {
    *count -= out != NULL;
    const VkResult result = next_EnumerateDeviceExtensionProperties(gpu, layer, count, out);
    if (out) out[*count] = (VkExtensionProperties){VK_KHR_PERFORMANCE_QUERY_EXTENSION_NAME, 1};
    ++*count;
    return result;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice gpu, VkPhysicalDeviceFeatures2* features) {
    next_GetPhysicalDeviceFeatures2(gpu, features);
    VkPhysicalDevicePerformanceQueryFeaturesKHR* own =
        find(features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PERFORMANCE_QUERY_FEATURES_KHR);
    if (own) own->performanceCounterQueryPools = VK_TRUE;
}

static VkResult EnumeratePhysicalDeviceQueueFamilyPerformanceQueryCountersKHR(
    VkPhysicalDevice gpu, uint32_t family, uint32_t* count, VkPerformanceCounterKHR* counters,
    VkPerformanceCounterDescriptionKHR* descriptions) {
    *count = COUNTERS;
    for (uint32_t n = 0; counters && n < COUNTERS; ++n) {
        assert(counters[n].sType == VK_STRUCTURE_TYPE_PERFORMANCE_COUNTER_KHR);
        const int is_float = n == FLOAT_COUNTER;
        counters[n].unit =
            is_float ? VK_PERFORMANCE_COUNTER_UNIT_PERCENTAGE_KHR : VK_PERFORMANCE_COUNTER_UNIT_BYTES_KHR;
        counters[n].storage =
            is_float ? VK_PERFORMANCE_COUNTER_STORAGE_FLOAT32_KHR : VK_PERFORMANCE_COUNTER_STORAGE_UINT64_KHR;
        sprintf(descriptions[n].name,
                n == DRAWS_COUNTER  ? "Pixels %u"
                : n == COUNTERS - 1 ? "Cache %u"
                                    : "Other %u",
                n);
    }
    return VK_SUCCESS;
}

static void GetPhysicalDeviceQueueFamilyPerformanceQueryPassesKHR(VkPhysicalDevice gpu,
                                                                  const VkQueryPoolPerformanceCreateInfoKHR* info,
                                                                  uint32_t* passes) {
    *passes = (info->counterIndexCount + 1) / 2;
}

static VkResult AcquireProfilingLockKHR(VkDevice device, const VkAcquireProfilingLockInfoKHR* info) {
    locked = getenv("LOCK_IS_HELD") == NULL;
    return locked ? VK_SUCCESS : VK_TIMEOUT;
}

static void ReleaseProfilingLockKHR(VkDevice device) {
    assert(locked && !counted);
    locked = 0;
}

static VkResult CreateQueryPool(VkDevice device, const VkQueryPoolCreateInfo* info, const VkAllocationCallbacks* a,
                                VkQueryPool* out) {
    const VkQueryPoolPerformanceCreateInfoKHR* own =
        find(info, VK_STRUCTURE_TYPE_QUERY_POOL_PERFORMANCE_CREATE_INFO_KHR);
    const VkQueryPoolCreateInfo plain = {info->sType, NULL, 0, VK_QUERY_TYPE_TIMESTAMP, info->queryCount, 0};
    const VkResult result = next_CreateQueryPool(device, own ? &plain : info, a, out);
    if (own) {
        chosen_count = own->counterIndexCount;
        memcpy(chosen, own->pCounterIndices, chosen_count * sizeof *chosen);
    }
    if (own || *out == the_pool) the_pool = own ? *out : VK_NULL_HANDLE;
    return result;
}

static void CmdResetQueryPool(VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count) {
    if (pool == the_pool) {
        resetting = commands;
        memset(groups_in_pass, 0, sizeof groups_in_pass);
    }
    next_CmdResetQueryPool(commands, pool, first, count);
}

static void CmdBeginQuery(VkCommandBuffer commands, VkQueryPool pool, uint32_t query, VkQueryControlFlags flags) {
    assert(enabled && locked && pool == the_pool && resetting && resetting != commands);
    counted = commands;
    active = 1;
    recorded_groups = 0;
}

static void CmdEndQuery(VkCommandBuffer commands, VkQueryPool pool, uint32_t query) {
    active = 0;
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (active) recorded_groups += x * y * z;
    next_CmdDispatch(commands, x, y, z);
}

static void FreeCommandBuffers(VkDevice device, VkCommandPool pool, uint32_t count, const VkCommandBuffer* all) {
    if (all[0] == counted) counted = NULL;
    next_FreeCommandBuffers(device, pool, count, all);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* batch, VkFence fence) {
    const VkPerformanceQuerySubmitInfoKHR* own = find(batch, VK_STRUCTURE_TYPE_PERFORMANCE_QUERY_SUBMIT_INFO_KHR);
    if (batch->pCommandBuffers[0] == counted) {
        assert(locked && own && !groups_in_pass[own->counterPassIndex]);
        groups_in_pass[own->counterPassIndex] = recorded_groups;
    }
    return next_QueueSubmit(queue, count, batch, fence);
}

static VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t size,
                                    void* data, VkDeviceSize stride, VkQueryResultFlags flags) {
    if (pool != the_pool) return next_GetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
    VkPerformanceCounterResultKHR* results = data;
    assert(size >= chosen_count * sizeof *results && !(flags & ~VK_QUERY_RESULT_WAIT_BIT));
    for (uint32_t at = 0; at < chosen_count; ++at) {
        if (!groups_in_pass[at / 2]) return VK_NOT_READY;
        results[at].uint64 = (chosen[at] + 1) * groups_in_pass[at / 2];
        if (chosen[at] == FLOAT_COUNTER) results[at].float32 = (float)results[at].uint64;
    }
    return VK_SUCCESS;
}

#define HOOK(hook) \
    if (strcmp(name, "vk" #hook) == 0) return (PFN_vkVoidFunction)hook

PFN_vkVoidFunction mimic_of_device(VkDevice device, const char* name) {
    if (strcmp(name, "vkGetDeviceProcAddr") == 0) return (PFN_vkVoidFunction)mimic_of_device;
    HOOK(AcquireProfilingLockKHR);
    HOOK(ReleaseProfilingLockKHR);
    HOOK(CreateQueryPool);
    HOOK(CmdResetQueryPool);
    HOOK(CmdBeginQuery);
    HOOK(CmdEndQuery);
    HOOK(CmdDispatch);
    HOOK(FreeCommandBuffers);
    HOOK(QueueSubmit);
    HOOK(GetQueryPoolResults);
    return next_of_device(device, name);
}

PFN_vkVoidFunction mimic_of_instance(VkInstance instance, const char* name) {
    HOOK(CreateInstance);
    HOOK(CreateDevice);
    HOOK(EnumerateDeviceExtensionProperties);
    HOOK(GetPhysicalDeviceFeatures2);
    HOOK(EnumeratePhysicalDeviceQueueFamilyPerformanceQueryCountersKHR);
    HOOK(GetPhysicalDeviceQueueFamilyPerformanceQueryPassesKHR);
    return next_of_instance ? next_of_instance(instance, name) : NULL;
}
