// Which kernel each of the program's pipelines and shader objects runs, and how long it took to make.
#pragma once

#include <vulkan/vulkan_core.h>

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/handle_map.h"
#include "common/mutex.h"
#include "state/bound_graphics.h"
#include "state/kernel_catalog.h"
#include "state/pipeline_kernels.h"
#include "state/resources.h"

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
    Pipelines(Stream& stream, KernelCatalog& catalog, const Resources& resources, uint32_t device)
        : kernels(stream, catalog), stream_(stream), catalog_(catalog), resources_(resources), device_(device) {}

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

    // What a draw runs; null if that is unknown. A set of shader objects gets its kernel when it is first asked for.
    Kernel* kernel_of(const BoundGraphics& bound) {
        return bound.pipeline != VK_NULL_HANDLE ? pipelines.get(bound.pipeline).kernel : kernel_of_set(bound);
    }
    // For a kernel of the kind Draw. They last as long as the kernel.
    [[nodiscard]] const GraphicsParts& parts_of(const Kernel& kernel) const { return parts_by_kernel_.at(kernel.hash); }

    void release(VkPipeline destroyed);
    void release_shader(VkShaderEXT destroyed);
    void forget_unused(Totals& totals);
    void name(VkObjectType type, uint64_t handle, const char* text);

    PipelineKernels kernels;
    HandleMap<Pipeline> pipelines;
    HandleMap<Pipeline, 10> shaders;
    HandleMap<const GraphicsParts*> graphics;  // Of each graphics pipeline or library.
    HandleMap<uint32_t, 10> layout_push_words;

  private:
    struct Deferred {
        std::span<const VkRayTracingPipelineCreateInfoKHR> infos;
        const VkPipeline* handles;
        int64_t began;
    };

    struct KeptParts {
        GraphicsParts parts;
        uint64_t kernel_hash;  // 0 without stages.
    };

    KernelSource source_of(const VkPipelineShaderStageCreateInfo& stage);
    void add_ray_tracing(VkPipeline handle, std::span<const VkPipelineShaderStageCreateInfo> stages,
                         std::span<const VkPipeline> libraries, VkPipelineLayout layout, const CompileCall& call);
    void add_kernel(VkPipeline handle, const KernelSource& source, VkPipelineLayout layout, const CompileCall& call);
    // Both under one hold of `graphics_mutex_`, or the parts could be forgotten in between.
    const GraphicsParts& keep(GraphicsParts parts);
    Kernel& add_graphics(const GraphicsParts& parts, KernelSource named);
    Kernel* kernel_of_set(const BoundGraphics& bound);
    void compiled(const Kernel* kernel, const CompileCall& call);

    Stream& stream_;
    KernelCatalog& catalog_;
    const Resources& resources_;
    uint32_t device_;
    HandleMap<uint64_t, 10> module_hashes_;
    HandleMap<const GraphicsParts*, 10> parts_by_kernel_;  // By its hash.
    HandleMap<Kernel*, 10> shader_sets_;                   // By the identities of their shaders.
    Mutex graphics_mutex_;
    std::unordered_map<uint64_t, KeptParts> graphics_parts_;
    Mutex mutex_;
    std::map<VkDeferredOperationKHR, Deferred> deferred_;
};

}  // namespace vkpulse
