// The lives of objects. A verb's first number is its object.
#include "interpreter/state.h"

namespace {

// Number 0 is tally.comp; any other is the salt of mix.comp. The module is gone before the pipeline is used.
void create_kernel(const Step& step) {
    const uint32_t salt = step[1];
    const VkShaderModuleCreateInfo code = module_info(salt == 0 ? std::span<const uint32_t>(tally_comp) : mix_comp);
    VkShaderModule module{};
    check(vkCreateShaderModule(step.device(), &code, nullptr, &module));
    const VkSpecializationMapEntry entry{0, 0, sizeof(salt)};
    const VkSpecializationInfo specialization{1, &entry, sizeof(salt), &salt};
    const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                           .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                     .module = module,
                                                     .pName = "main",
                                                     .pSpecializationInfo = salt == 0 ? nullptr : &specialization},
                                           .layout = step.state.device.layout};
    VkPipeline& kernel = step.object(0).kernel;
    check(vkCreateComputePipelines(step.device(), VK_NULL_HANDLE, 1, &info, nullptr, &kernel));
    vkDestroyShaderModule(step.device(), module, nullptr);
    step.state.device.named(VK_OBJECT_TYPE_PIPELINE, kernel, "kernel" + std::to_string(salt));
}

void create_pool(const Step& step) {
    const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, step[1],
                                       step.state.device.family};
    check(vkCreateCommandPool(step.device(), &info, nullptr, &step.object(0).pool));
}

void trim_pool(const Step& step) {
    const auto trim = reinterpret_cast<PFN_vkTrimCommandPool>(vkGetDeviceProcAddr(step.device(), "vkTrimCommandPool"));
    trim(step.device(), step.object(0).pool, 0);
}

void allocate(const Step& step) {
    const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, step.object(1).pool,
                                           static_cast<VkCommandBufferLevel>(step[2]), 1};
    check(vkAllocateCommandBuffers(step.device(), &info, &step.object(0).buffer));
}

void free_buffer(const Step& step) {
    vkFreeCommandBuffers(step.device(), step.object(1).pool, 1, &step.object(0).buffer);
}

void create_fence(const Step& step) {
    const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(vkCreateFence(step.device(), &info, nullptr, &step.object(0).fence));
}

void create_semaphore(const Step& step) {
    const VkSemaphoreTypeCreateInfo timeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                             VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, step[1] != 0 ? &timeline : nullptr};
    check(vkCreateSemaphore(step.device(), &info, nullptr, &step.object(0).semaphore));
}

void destroy(const Step& step) {
    const Object& object = step.object(0);
    vkDestroyPipeline(step.device(), object.kernel, nullptr);
    vkDestroyCommandPool(step.device(), object.pool, nullptr);
    vkDestroyFence(step.device(), object.fence, nullptr);
    vkDestroySemaphore(step.device(), object.semaphore, nullptr);
}

}  // namespace

Verbs object_verbs() {
    return {
        {"kernel", create_kernel},
        {"pool", create_pool},
        {"trim-pool", trim_pool},
        {"allocate", allocate},
        {"free", free_buffer},
        {"fence", create_fence},
        {"semaphore", create_semaphore},
        {"destroy", destroy},
        {"reset-pool", [](const Step& s) { check(vkResetCommandPool(s.device(), s.object(0).pool, s[1])); }},
        {"reset-buffer", [](const Step& s) { check(vkResetCommandBuffer(s.buffer(), s[1])); }},
        {"reset-fence", [](const Step& s) { check(vkResetFences(s.device(), 1, &s.object(0).fence)); }},
    };
}
