// --lines and --replace: runs a controller's shaders in a kernel's place. The hooks save how pipelines were made.
#include "core/wrapping.h"
#include "features/replace/replacer.h"

namespace vkpulse {
namespace {

SavedCreateInfos& create_infos(const Device& device) {
    return device.features.find<Replacer>()->create_infos;
}

constexpr auto kSave = [](Device& device, auto object, const auto& info) { create_infos(device).add(object, info); };

template <VkObjectType Type>
constexpr auto kForget = [](Device& device, auto object) { create_infos(device).forget(Type, handle_bits(object)); };

// A call that fails may still have made some: the others' handles are null.
template <typename Info, typename Handle>
void save_all(Device& device, uint32_t count, const Info* infos, const Handle* created) {
    guarded([&] {
        for (uint32_t i = 0; i < count; ++i) {
            if (created[i] != VK_NULL_HANDLE) kSave(device, created[i], infos[i]);
        }
    });
}

VkResult CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                VkPipeline* created) {
    Device& device = Device::of(handle);
    const VkResult result =
        inner<&DeviceTable::CreateComputePipelines>(device)(handle, cache, count, infos, allocator, created);
    save_all(device, count, infos, created);
    return result;
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* created) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::CreateShadersEXT>(device)(handle, count, infos, allocator, created);
    save_all(device, count, infos, created);
    return result;
}

Hooks replace_hooks() {
    return {
        VKPULSE_AFTER_CREATION(CreateDescriptorSetLayout, kSave),
        VKPULSE_AFTER_CREATION(CreatePipelineLayout, kSave),
        VKPULSE_WRAP(CreateComputePipelines),
        VKPULSE_WRAP(CreateShadersEXT),
        VKPULSE_BEFORE_DESTRUCTION(DestroyDescriptorSetLayout, kForget<VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipelineLayout, kForget<VK_OBJECT_TYPE_PIPELINE_LAYOUT>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipeline, kForget<VK_OBJECT_TYPE_PIPELINE>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyShaderEXT, kForget<VK_OBJECT_TYPE_SHADER_EXT>),
    };
}

}  // namespace

extern constexpr Feature kReplace{
    .enabled = Settings::allows_replacements,
    .hooks = replace_hooks,
    .start = [](Session& session) { session.takes_requests = true; },
    .attach = [](Device& device) { device.features.add<Replacer>(device); },
};

}  // namespace vkpulse
