#include "state/pipelines.h"

#include <algorithm>

#include "api/chain.h"
#include "common/system.h"

namespace vkpulse {
namespace {

uint32_t push_words(const VkPushConstantRange* ranges, uint32_t count) {
    uint32_t bytes = 0;
    for (const VkPushConstantRange& range : std::span(ranges, count))
        bytes = std::max(bytes, range.offset + range.size);
    return std::min(bytes / 4, kMaxPushWords);
}

KernelSource source_of_draw(const GraphicsParts& parts, KernelSource named) {
    named.kind = schema::KernelKind::Draw;
    named.module = parts.main_stage().module;
    named.graphics = &parts;
    return named;
}

}  // namespace

void Pipelines::add_module(VkShaderModule module, const VkShaderModuleCreateInfo& info) {
    module_hashes_.set(module, catalog_.add_module(info.pCode, info.codeSize));
}

void Pipelines::forget_module(VkShaderModule module) {
    module_hashes_.take(module);
    kernels.forget_module(handle_bits(module));
}

void Pipelines::add_layout(VkPipelineLayout layout, const VkPipelineLayoutCreateInfo& info) {
    layout_push_words.set(layout, push_words(info.pPushConstantRanges, info.pushConstantRangeCount));
}

KernelSource Pipelines::source_of(const VkPipelineShaderStageCreateInfo& stage) {
    KernelSource source{.entry_point = stage.pName != nullptr ? stage.pName : "",
                        .specialization = stage.pSpecializationInfo,
                        .module_handle = handle_bits(stage.module)};
    if (stage.module != VK_NULL_HANDLE) {
        source.module = module_hashes_.get(stage.module);
    } else if (const auto* code =
                   find_in_chain<VkShaderModuleCreateInfo>(stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO)) {
        source.module = catalog_.add_module(code->pCode, code->codeSize);
    } else if (const auto* cached = find_in_chain<VkPipelineShaderStageModuleIdentifierCreateInfoEXT>(
                   stage.pNext, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_MODULE_IDENTIFIER_CREATE_INFO_EXT)) {
        source.module = hash_bytes(cached->pIdentifier, cached->identifierSize);
    }
    const auto* named =
        find_in_chain<VkDebugUtilsObjectNameInfoEXT>(stage.pNext, VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT);
    if (named != nullptr && named->pObjectName != nullptr) source.stage_name = named->pObjectName;
    return source;
}

void Pipelines::add(VkPipeline handle, const VkComputePipelineCreateInfo& info, const CompileCall& call) {
    KernelSource source = source_of(info.stage);
    // A pipeline made from a binary has no code to be known by, and must not be mixed with others.
    if (source.module == 0) source.other_stages = stream_.new_id();
    add_kernel(handle, source, info.layout, call);
}

// One that is linked from libraries has the same id as one that is made whole, and the name of its main stage's
// library.
void Pipelines::add(VkPipeline handle, const VkGraphicsPipelineCreateInfo& info, const CompileCall& call) {
    GraphicsParts parts;
    KernelSource named;
    std::string library_name;
    const auto add_part = [&](const ShaderStage& main) {
        parts.add(main);
        return parts.main_stage().stage == main.stage;
    };
    for (VkPipeline linked : libraries_of(info)) {
        const GraphicsParts* library = graphics.get(linked);
        if (library == nullptr) continue;
        const Kernel* kernel = pipelines.get(linked).kernel;
        if (kernel != nullptr && add_part(library->main_stage())) library_name = kernels.name_of(*kernel);
        parts.add(*library);
    }
    named.stage_name = library_name;
    for (const VkPipelineShaderStageCreateInfo& stage : stages_described(info)) {
        KernelSource source = source_of(stage);
        // A pipeline made from a binary has no code to be known by, and must not be mixed with others.
        if (source.module == 0) source.module = stream_.new_id();
        if (add_part(KernelCatalog::stage_of(source, stage.stage))) named = source;
    }
    parts.read_state(info, resources_);

    const std::scoped_lock lock(graphics_mutex_);
    const GraphicsParts& kept = keep(std::move(parts));
    graphics.set(handle, &kept);
    Kernel* kernel = kept.stages.empty() ? nullptr : &add_graphics(kept, named);
    pipelines.set(handle, {kernel});
    compiled(kernel, call);
}

const GraphicsParts& Pipelines::keep(GraphicsParts parts) {
    const uint64_t key = combine(hash_text(parts.serialised()), parts.discards ? ~0U : parts.samples);
    const uint64_t hash = parts.stages.empty() ? 0 : KernelCatalog::hash_of(source_of_draw(parts, {}));
    return graphics_parts_.try_emplace(key, KeptParts{std::move(parts), hash}).first->second.parts;
}

Kernel& Pipelines::add_graphics(const GraphicsParts& parts, KernelSource named) {
    Kernel& kernel = kernels.add(source_of_draw(parts, named));
    if (parts_by_kernel_.get(kernel.hash) == nullptr) parts_by_kernel_.set(kernel.hash, &parts);
    return kernel;
}

Kernel* Pipelines::kernel_of_set(const BoundGraphics& bound) {
    uint64_t key = 0;
    for (VkShaderEXT shader : bound.shaders) {
        if (const Kernel* kernel = shaders.get(shader).kernel) key = combine(key, kernel->identity);
    }
    if (Kernel* known = shader_sets_.get(key); known != nullptr || key == 0) return known;

    GraphicsParts parts{.blending = schema::Blending::Dynamic};
    std::string name;
    for (VkShaderEXT shader : bound.shaders) {
        const Kernel* kernel = shaders.get(shader).kernel;
        if (kernel == nullptr) continue;
        const ShaderStage& stage = parts_of(*kernel).main_stage();
        parts.add(stage);
        if (parts.main_stage().stage == stage.stage) name = kernels.name_of(*kernel);
    }
    const std::scoped_lock lock(graphics_mutex_);
    Kernel& kernel = add_graphics(keep(std::move(parts)), {.stage_name = name});
    if (shader_sets_.get(key) == nullptr) shader_sets_.set(key, &kernel);
    return &kernel;
}

void Pipelines::add(VkPipeline handle, const VkRayTracingPipelineCreateInfoKHR& info, const CompileCall& call) {
    std::span<const VkPipeline> libraries;
    if (info.pLibraryInfo != nullptr) libraries = {info.pLibraryInfo->pLibraries, info.pLibraryInfo->libraryCount};
    add_ray_tracing(handle, {info.pStages, info.stageCount}, libraries, info.layout, call);
}

void Pipelines::add(VkPipeline handle, const VkRayTracingPipelineCreateInfoNV& info, const CompileCall& call) {
    add_ray_tracing(handle, {info.pStages, info.stageCount}, {}, info.layout, call);
}

void Pipelines::add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info, const CompileCall& call) {
    KernelSource source;
    if (info.codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT) {
        source = {.module = catalog_.add_module(info.pCode, info.codeSize),
                  .entry_point = info.pName,
                  .specialization = info.pSpecializationInfo};
    } else {
        source.module = hash_bytes(info.pCode, info.codeSize);
    }
    const auto alone = [&] {
        return GraphicsParts{{KernelCatalog::stage_of(source, info.stage)}, schema::Blending::Dynamic};
    };
    const std::scoped_lock lock(graphics_mutex_);
    Kernel& kernel = (info.stage & kGraphicsStages) != 0 ? add_graphics(keep(alone()), {}) : kernels.add(source);
    shaders.set(handle, {&kernel, push_words(info.pPushConstantRanges, info.pushConstantRangeCount)});
    compiled(&kernel, call);
}

// The kernel is named after its ray generation shader, and its id covers every stage.
void Pipelines::add_ray_tracing(VkPipeline handle, std::span<const VkPipelineShaderStageCreateInfo> stages,
                                std::span<const VkPipeline> libraries, VkPipelineLayout layout,
                                const CompileCall& call) {
    KernelSource generator;
    uint64_t all_stages = 0;
    for (const VkPipelineShaderStageCreateInfo& stage : stages) {
        const KernelSource source = source_of(stage);
        all_stages = combine(all_stages, KernelCatalog::hash_of(source));
        if (generator.module == 0 && stage.stage == VK_SHADER_STAGE_RAYGEN_BIT_KHR) generator = source;
    }
    for (VkPipeline library : libraries) {
        if (const Kernel* part = pipelines.get(library).kernel) all_stages = combine(all_stages, part->hash);
    }
    generator.kind = schema::KernelKind::TraceRays;
    generator.other_stages = all_stages;
    add_kernel(handle, generator, layout, call);
}

void Pipelines::add_kernel(VkPipeline handle, const KernelSource& source, VkPipelineLayout layout,
                           const CompileCall& call) {
    Kernel& kernel = kernels.add(source);
    // With descriptor heaps there is no layout to say how much is pushed.
    pipelines.set(handle, {&kernel, layout != VK_NULL_HANDLE ? layout_push_words.get(layout) : kMaxPushWords});
    compiled(&kernel, call);
}

void Pipelines::compiled(const Kernel* kernel, const CompileCall& call) {
    schema::Compile record{call.began, call.ended - call.began, device_, kernel != nullptr ? kernel->id : 0, call.count,
                           thread_id()};
    if (const auto* asked = find_in_chain<VkPipelineCreationFeedbackCreateInfo>(
            call.chain, VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO)) {
        const VkPipelineCreationFeedback& feedback = *asked->pPipelineCreationFeedback;
        if ((feedback.flags & VK_PIPELINE_CREATION_FEEDBACK_VALID_BIT) != 0) {
            record.own_duration = static_cast<int64_t>(std::min<uint64_t>(feedback.duration, record.duration));
            record.cache =
                (feedback.flags & VK_PIPELINE_CREATION_FEEDBACK_APPLICATION_PIPELINE_CACHE_HIT_BIT) != 0 ? 2 : 1;
        }
    }
    kernel != nullptr && kernel->was_compiled.exchange(true) ? stream_.write_recompile(record) : stream_.write(record);
}

void Pipelines::defer(VkDeferredOperationKHR operation, std::span<const VkRayTracingPipelineCreateInfoKHR> infos,
                      const VkPipeline* handles, int64_t began) {
    const std::scoped_lock lock(mutex_);
    deferred_[operation] = {infos, handles, began};
}

// Holds the lock throughout: another thread that learns of the end may free the arrays.
void Pipelines::complete(VkDeferredOperationKHR operation) {
    const std::scoped_lock lock(mutex_);
    const auto found = deferred_.extract(operation);
    if (!found) return;
    const Deferred& call = found.mapped();
    for (size_t i = 0; i < call.infos.size(); ++i) {
        if (call.handles[i] == VK_NULL_HANDLE) continue;
        add(call.handles[i], call.infos[i], {call.began, now_ns(), static_cast<uint32_t>(call.infos.size())});
    }
}

void Pipelines::forget(VkDeferredOperationKHR operation) {
    const std::scoped_lock lock(mutex_);
    deferred_.erase(operation);
}

void Pipelines::release(VkPipeline destroyed) {
    graphics.take(destroyed);
    if (const Kernel* kernel = pipelines.take(destroyed).kernel) kernels.release(*kernel);
}

void Pipelines::release_shader(VkShaderEXT destroyed) {
    if (const Kernel* kernel = shaders.take(destroyed).kernel) kernels.release(*kernel);
}

void Pipelines::forget_unused(Totals& totals) {
    const std::scoped_lock lock(graphics_mutex_);
    const KernelHashes hashes = kernels.forget_unused(totals);
    for (const uint64_t hash : hashes) parts_by_kernel_.take(hash);
    std::erase_if(graphics_parts_, [&](const auto& entry) { return hashes.contains(entry.second.kernel_hash); });
}

void Pipelines::name(VkObjectType type, uint64_t handle, const char* text) {
    const std::string_view name = text != nullptr ? text : "";
    const auto rename = [&](auto& map) {
        const Pipeline pipeline = map.get(handle);
        if (pipeline.kernel == nullptr) return;
        Kernel& kernel = kernels.rename(*pipeline.kernel, name);
        if (&kernel != pipeline.kernel) map.set(handle, {&kernel, pipeline.push_words});
    };
    if (type == VK_OBJECT_TYPE_PIPELINE) rename(pipelines);
    if (type == VK_OBJECT_TYPE_SHADER_EXT) rename(shaders);
    if (type == VK_OBJECT_TYPE_SHADER_MODULE && module_hashes_.get(handle) != 0) kernels.rename_module(handle, name);
}

}  // namespace vkpulse
