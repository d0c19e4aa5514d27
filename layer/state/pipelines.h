// Which kernel each of the program's pipelines and shader objects runs, and how long it took to make.
#pragma once

#include <vulkan/vulkan_core.h>

#include <map>
#include <span>
#include <vector>

#include "common/handle_map.h"
#include "common/mutex.h"
#include "state/kernel_catalog.h"
#include "state/pipeline_kernels.h"

namespace vkpulse {

struct Pipeline {
    Kernel* kernel = nullptr;
    uint32_t push_words = 0;
};

// One call that makes pipelines or shader objects.
struct CompileCall {
    int64_t began;
    int64_t ended;
    uint32_t count;
    const void* chain = nullptr;  // The pipeline's, which may hold the driver's feedback.
};

class Pipelines {
  public:
    Pipelines(Stream& stream, KernelCatalog& catalog, uint32_t device)
        : kernels(stream, catalog), stream_(stream), catalog_(catalog), device_(device) {}

    void add_module(VkShaderModule module, const VkShaderModuleCreateInfo& info);
    void forget_module(VkShaderModule module);
    void add_layout(VkPipelineLayout layout, const VkPipelineLayoutCreateInfo& info);

    void add(VkPipeline handle, const VkComputePipelineCreateInfo& info, const CompileCall& call);
    void add(VkPipeline handle, const VkGraphicsPipelineCreateInfo& info, const CompileCall& call);
    void add(VkPipeline handle, const VkRayTracingPipelineCreateInfoKHR& info, const CompileCall& call);
    void add(VkPipeline handle, const VkRayTracingPipelineCreateInfoNV& info, const CompileCall& call);
    void add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info, const CompileCall& call);

    // A deferred operation writes its handles later; the program keeps both arrays until then.
    void defer(VkDeferredOperationKHR operation, std::span<const VkRayTracingPipelineCreateInfoKHR> infos,
               const VkPipeline* handles, int64_t began);
    void complete(VkDeferredOperationKHR operation);
    void forget(VkDeferredOperationKHR operation);

    void release(Pipeline destroyed);
    void name(VkObjectType type, uint64_t handle, const char* text);

    PipelineKernels kernels;
    HandleMap<Pipeline> pipelines;
    HandleMap<Pipeline, 10> shaders;
    HandleMap<uint32_t, 10> layout_push_words;

  private:
    struct Deferred {
        std::span<const VkRayTracingPipelineCreateInfoKHR> infos;
        const VkPipeline* handles;
        int64_t began;
    };

    KernelSource source_of(const VkPipelineShaderStageCreateInfo& stage);
    void add_ray_tracing(VkPipeline handle, std::span<const VkPipelineShaderStageCreateInfo> stages,
                         std::span<const VkPipeline> libraries, VkPipelineLayout layout, const CompileCall& call);
    void add_kernel(VkPipeline handle, const KernelSource& source, VkPipelineLayout layout, const CompileCall& call);
    void compiled(const Kernel* kernel, const CompileCall& call);

    Stream& stream_;
    KernelCatalog& catalog_;
    uint32_t device_;
    HandleMap<uint64_t, 10> module_hashes_;
    Mutex mutex_;
    std::map<VkDeferredOperationKHR, Deferred> deferred_;
};

}  // namespace vkpulse
