#include "common/system.h"
#include "core/observed_compile.h"
#include "hooks/hooks.h"
#include "hooks/lifetimes.h"

namespace vkpulse {
namespace {

void note_module(Device& device, VkShaderModule module, const VkShaderModuleCreateInfo& info) {
    const Probe probe(device.upkeep);
    device.pipelines.add_module(module, info);
}

void note_layout(Device& device, VkPipelineLayout layout, const VkPipelineLayoutCreateInfo& info) {
    device.pipelines.add_layout(layout, info);
}

void look_inside(Device& device, VkPipeline pipeline, const auto& info) {
    if constexpr (!requires { info.groupCount; }) report_executables(device, pipeline, creation_flags(info));
}

void look_inside(Device& device, VkShaderEXT /*shader*/, const VkShaderCreateInfoEXT& /*info*/) {
    device.stream.notice("Vulkan gives no registers or assembly for shader objects, only for pipelines.");
}

void DestroyShaderModule(VkDevice handle, VkShaderModule module, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    device.pipelines.forget_module(module);
    device.next.DestroyShaderModule(handle, module, allocator);
}

void DestroyPipeline(VkDevice handle, VkPipeline pipeline, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    guarded([&] { device.pipelines.release(pipeline); });
    guarded([&] { device.forget_unused_kernels(); });
    device.next.DestroyPipeline(handle, pipeline, allocator);
}

void DestroyShaderEXT(VkDevice handle, VkShaderEXT shader, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    guarded([&] { device.pipelines.release_shader(shader); });
    guarded([&] { device.forget_unused_kernels(); });
    device.next.DestroyShaderEXT(handle, shader, allocator);
}

// A call that fails may still have made some: the others' handles are null.
template <typename Info, typename Handle>
void note_created(Device& device, int64_t began, std::span<const Info> infos, const Handle* created) {
    CompileCall call{began, now_ns(), static_cast<uint32_t>(infos.size())};
    const Probe probe(device.upkeep);
    device.reuse.doubt();
    guarded([&] {
        for (size_t i = 0; i < infos.size(); ++i) {
            if (created[i] == VK_NULL_HANDLE) continue;
            call.chain = infos[i].pNext;
            device.pipelines.add(created[i], infos[i], call);
            if (device.capabilities.executables) look_inside(device, created[i], infos[i]);
        }
    });
}

template <auto Command, typename Info>
VkResult create_pipelines(VkDevice handle, VkPipelineCache cache, uint32_t count, const Info* infos,
                          const VkAllocationCallbacks* allocator, VkPipeline* pipelines) {
    Device& device = Device::of(handle);
    std::optional<ObservedCompile<Info>> observed;
    guarded([&] { infos = observed.emplace(device.capabilities, std::span(infos, count)).infos(); });
    const int64_t began = now_ns();
    const VkResult result = (device.next.*Command)(handle, cache, count, infos, allocator, pipelines);
    note_created(device, began, std::span(infos, count), pipelines);
    return result;
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* shaders) {
    Device& device = Device::of(handle);
    const int64_t began = now_ns();
    const VkResult result = device.next.CreateShadersEXT(handle, count, infos, allocator, shaders);
    note_created(device, began, std::span(infos, count), shaders);
    return result;
}

VkResult CreateRayTracingPipelinesKHR(VkDevice handle, VkDeferredOperationKHR operation, VkPipelineCache cache,
                                      uint32_t count, const VkRayTracingPipelineCreateInfoKHR* infos,
                                      const VkAllocationCallbacks* allocator, VkPipeline* pipelines) {
    Device& device = Device::of(handle);
    const int64_t began = now_ns();
    const VkResult result =
        device.next.CreateRayTracingPipelinesKHR(handle, operation, cache, count, infos, allocator, pipelines);
    if (result == VK_OPERATION_DEFERRED_KHR) {
        guarded([&] { device.pipelines.defer(operation, {infos, count}, pipelines, began); });
    } else {
        note_created(device, began, std::span(infos, count), pipelines);
    }
    return result;
}

VkResult DeferredOperationJoinKHR(VkDevice handle, VkDeferredOperationKHR operation) {
    Device& device = Device::of(handle);
    const VkResult result = device.next.DeferredOperationJoinKHR(handle, operation);
    if (result == VK_SUCCESS) guarded([&] { device.pipelines.complete(operation); });
    return result;
}

VkResult GetDeferredOperationResultKHR(VkDevice handle, VkDeferredOperationKHR operation) {
    Device& device = Device::of(handle);
    const VkResult result = device.next.GetDeferredOperationResultKHR(handle, operation);
    if (result != VK_NOT_READY) guarded([&] { device.pipelines.complete(operation); });
    return result;
}

void DestroyDeferredOperationKHR(VkDevice handle, VkDeferredOperationKHR operation,
                                 const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    device.pipelines.forget(operation);
    device.next.DestroyDeferredOperationKHR(handle, operation, allocator);
}

}  // namespace

Hooks pipeline_hooks() {
    return {
        VKPULSE_CREATE(CreateShaderModule, note_module),
        VKPULSE_CREATE(CreatePipelineLayout, note_layout),
        VKPULSE_HOOK_AS(CreateComputePipelines, create_pipelines<&DeviceTable::CreateComputePipelines>),
        VKPULSE_HOOK_AS(CreateGraphicsPipelines, create_pipelines<&DeviceTable::CreateGraphicsPipelines>),
        VKPULSE_HOOK_AS(CreateRayTracingPipelinesNV, create_pipelines<&DeviceTable::CreateRayTracingPipelinesNV>),
        VKPULSE_HOOK(CreateRayTracingPipelinesKHR),
        VKPULSE_HOOK(CreateShadersEXT),
        VKPULSE_HOOK(DeferredOperationJoinKHR),
        VKPULSE_HOOK(GetDeferredOperationResultKHR),
        VKPULSE_HOOK(DestroyDeferredOperationKHR),
        VKPULSE_HOOK(DestroyShaderModule),
        VKPULSE_DESTROY(DestroyPipelineLayout, pipelines, layout_push_words),
        VKPULSE_HOOK(DestroyPipeline),
        VKPULSE_HOOK(DestroyShaderEXT),
    };
}

}  // namespace vkpulse
