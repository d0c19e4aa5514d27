#include "features/replace/graphics_infos.h"

#include <algorithm>
#include <cstring>

#include "core/tracking.h"
#include "features/lift/shader_use.h"

namespace vkpulse {
namespace {

// Copies the parts of a create-info that Vulkan reads. All other pointers may be garbage.
class InfoCopier {
  public:
    InfoCopier(const VkGraphicsPipelineCreateInfo& original, const Resources& resources, SavedGraphics& saved)
        : original_(original),
          resources_(resources),
          parts_(parts_described(original)),
          saved_(saved),
          info_(saved.info) {}

    void copy(const GraphicsInfos& known) {
        info_ = {.sType = original_.sType,
                 .pNext = chain(original_.pNext),
                 .flags = original_.flags & ~kFlagsOfTheCall,
                 .basePipelineIndex = -1};
        if (parts_ == 0) return;
        if (auto* dynamic = state(original_.pDynamicState, info_.pDynamicState))
            dynamic->pDynamicStates = array(dynamic->pDynamicStates, dynamic->dynamicStateCount);
        copy_stages(known);
        if (has(VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT)) copy_vertex_input();
        if (parts_ == VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT) return;
        if (has(VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT)) copy_rasterization();
        copy_target(known);
        if (saved_.traits.discards || !has(kFragmentShader | kFragmentOutput)) return;
        copy_multisampling();
        const Subpass subpass = target_of(original_, resources_);
        if (has(kFragmentShader) && subpass.has_depth) copy_depth();
        if (has(kFragmentOutput) && subpass.has_colour) copy_blending();
    }

  private:
    static constexpr VkFlags kFragmentShader = VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT;
    static constexpr VkFlags kFragmentOutput = VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT;

    [[nodiscard]] bool has(VkFlags parts) const { return (parts_ & parts) != 0; }
    [[nodiscard]] bool dynamic(VkDynamicState state) const { return is_dynamic(original_, state); }

    template <typename Item>
    Item* array(const Item* items, size_t count) {
        if (items == nullptr || count == 0) return nullptr;
        Item* copies = allocate<Item>(saved_.arena, count).data();
        std::copy_n(items, count, copies);
        return copies;
    }

    template <typename State>
    State* state(const State* original, const State*& kept) {
        State* copy = array(original, 1);
        if (copy != nullptr) copy->pNext = chain(copy->pNext);
        kept = copy;
        return copy;
    }

    template <typename Link>
    Link* link_onto(const void*& head, const void* link) {
        Link* copy = array(static_cast<const Link*>(link), 1);
        copy->pNext = const_cast<void*>(std::exchange(head, copy));
        return copy;
    }

    const void* chain(const void* first) {
        const void* head = nullptr;
        for (const auto* link = static_cast<const VkBaseInStructure*>(first); link != nullptr; link = link->pNext) {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of names.
#define VKPULSE_FLAT(type, Link)     \
    case VK_STRUCTURE_TYPE_##type:   \
        link_onto<Link>(head, link); \
        break;
            switch (link->sType) {
                VKPULSE_FLAT(GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT, VkGraphicsPipelineLibraryCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_ROBUSTNESS_CREATE_INFO, VkPipelineRobustnessCreateInfo)
                VKPULSE_FLAT(PIPELINE_FRAGMENT_SHADING_RATE_STATE_CREATE_INFO_KHR,
                             VkPipelineFragmentShadingRateStateCreateInfoKHR)
                VKPULSE_FLAT(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
                             VkPipelineShaderStageRequiredSubgroupSizeCreateInfo)
                VKPULSE_FLAT(PIPELINE_TESSELLATION_DOMAIN_ORIGIN_STATE_CREATE_INFO,
                             VkPipelineTessellationDomainOriginStateCreateInfo)
                VKPULSE_FLAT(PIPELINE_VIEWPORT_DEPTH_CLIP_CONTROL_CREATE_INFO_EXT,
                             VkPipelineViewportDepthClipControlCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_CONSERVATIVE_STATE_CREATE_INFO_EXT,
                             VkPipelineRasterizationConservativeStateCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_DEPTH_CLIP_STATE_CREATE_INFO_EXT,
                             VkPipelineRasterizationDepthClipStateCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_LINE_STATE_CREATE_INFO, VkPipelineRasterizationLineStateCreateInfo)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_PROVOKING_VERTEX_STATE_CREATE_INFO_EXT,
                             VkPipelineRasterizationProvokingVertexStateCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_STATE_STREAM_CREATE_INFO_EXT,
                             VkPipelineRasterizationStateStreamCreateInfoEXT)
                VKPULSE_FLAT(PIPELINE_RASTERIZATION_STATE_RASTERIZATION_ORDER_AMD,
                             VkPipelineRasterizationStateRasterizationOrderAMD)
                VKPULSE_FLAT(DEPTH_BIAS_REPRESENTATION_INFO_EXT, VkDepthBiasRepresentationInfoEXT)
                VKPULSE_FLAT(PIPELINE_COLOR_BLEND_ADVANCED_STATE_CREATE_INFO_EXT,
                             VkPipelineColorBlendAdvancedStateCreateInfoEXT)
                case VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO:
                    link_onto<VkPipelineCreateFlags2CreateInfo>(head, link)->flags &=
                        ~VkPipelineCreateFlags2{kFlagsOfTheCall};
                    break;
                case VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_DIVISOR_STATE_CREATE_INFO: {
                    auto* copy = link_onto<VkPipelineVertexInputDivisorStateCreateInfo>(head, link);
                    copy->pVertexBindingDivisors = array(copy->pVertexBindingDivisors, copy->vertexBindingDivisorCount);
                    break;
                }
                case VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO:
                case VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR:
                    break;
                default:
                    if (std::string obstacle = obstacle_of_link(link->sType); !obstacle.empty())
                        saved_.traits.obstacle = std::move(obstacle);
            }
#undef VKPULSE_FLAT
        }
        return head;
    }

    void copy_stages(const GraphicsInfos& known) {
        const std::span given = stages_described(original_);
        VkPipelineShaderStageCreateInfo* copies = array(given.data(), given.size());
        info_.stageCount = static_cast<uint32_t>(given.size());
        info_.pStages = copies;
        for (VkPipelineShaderStageCreateInfo& stage : std::span(copies, given.size())) {
            const auto* code =
                find_in_chain<VkShaderModuleCreateInfo>(stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
            const bool is_inline = code != nullptr && stage.module == VK_NULL_HANDLE;
            const auto& shader =
                saved_.shaders.emplace_back(is_inline ? std::make_shared<const SavedShader>(code->pCode, code->codeSize)
                                                      : known.modules.get(stage.module));
            saved_.traits.writes_memory |= !shader || shader->writes_memory;
            if (!shader) saved_.traits.obstacle = "the layer has no SPIR-V for one of its stages";
            stages_ |= stage.stage;
            stage.pNext = chain(stage.pNext);
            stage.pName = array(stage.pName, stage.pName != nullptr ? std::strlen(stage.pName) + 1 : 0);
            VkSpecializationInfo* constants = array(stage.pSpecializationInfo, 1);
            stage.pSpecializationInfo = constants;
            if (constants == nullptr) continue;
            constants->pMapEntries = array(constants->pMapEntries, constants->mapEntryCount);
            constants->pData = array(static_cast<const std::byte*>(constants->pData), constants->dataSize);
        }
    }

    void copy_vertex_input() {
        if ((stages_ & VK_SHADER_STAGE_MESH_BIT_EXT) != 0) return;
        state(original_.pInputAssemblyState, info_.pInputAssemblyState);
        if (dynamic(VK_DYNAMIC_STATE_VERTEX_INPUT_EXT)) return;
        auto* input = state(original_.pVertexInputState, info_.pVertexInputState);
        if (input == nullptr) return;
        input->pVertexBindingDescriptions =
            array(input->pVertexBindingDescriptions, input->vertexBindingDescriptionCount);
        input->pVertexAttributeDescriptions =
            array(input->pVertexAttributeDescriptions, input->vertexAttributeDescriptionCount);
    }

    void copy_rasterization() {
        if ((stages_ & VK_SHADER_STAGE_TESSELLATION_CONTROL_BIT) != 0)
            state(original_.pTessellationState, info_.pTessellationState);
        state(original_.pRasterizationState, info_.pRasterizationState);
        saved_.traits.discards = discards_all(original_);
        auto* view = saved_.traits.discards ? nullptr : state(original_.pViewportState, info_.pViewportState);
        if (view == nullptr) return;
        const bool no_viewports = dynamic(VK_DYNAMIC_STATE_VIEWPORT) || dynamic(VK_DYNAMIC_STATE_VIEWPORT_WITH_COUNT);
        const bool no_scissors = dynamic(VK_DYNAMIC_STATE_SCISSOR) || dynamic(VK_DYNAMIC_STATE_SCISSOR_WITH_COUNT);
        view->pViewports = array(view->pViewports, no_viewports ? 0 : view->viewportCount);
        view->pScissors = array(view->pScissors, no_scissors ? 0 : view->scissorCount);
    }

    void copy_target(const GraphicsInfos& known) {
        if (original_.renderPass != VK_NULL_HANDLE) {
            const auto& pass = saved_.render_pass = known.render_passes.get(original_.renderPass);
            info_.renderPass = pass ? pass->handle : VK_NULL_HANDLE;
            info_.subpass = original_.subpass;
            if (!pass || target_of(original_, resources_).views == 0)
                saved_.traits.obstacle = "the layer could not repeat its render pass";
        } else if (const auto* given = find_in_chain<VkPipelineRenderingCreateInfo>(
                       original_.pNext, VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO)) {
            auto* target = link_onto<VkPipelineRenderingCreateInfo>(info_.pNext, given);
            if (!has(kFragmentOutput) || saved_.traits.discards) target->colorAttachmentCount = 0;
            target->pColorAttachmentFormats = array(given->pColorAttachmentFormats, target->colorAttachmentCount);
        }
    }

    void copy_multisampling() {
        const bool is_dynamic = dynamic(VK_DYNAMIC_STATE_ALPHA_TO_COVERAGE_ENABLE_EXT);
        saved_.traits.dynamic_alpha_to_coverage |= is_dynamic;
        auto* samples = state(original_.pMultisampleState, info_.pMultisampleState);
        if (samples == nullptr) return;
        saved_.traits.alpha_to_coverage |= !is_dynamic && samples->alphaToCoverageEnable == VK_TRUE;
        const size_t words = samples->rasterizationSamples == VK_SAMPLE_COUNT_64_BIT ? 2 : 1;
        samples->pSampleMask = array(samples->pSampleMask, dynamic(VK_DYNAMIC_STATE_SAMPLE_MASK_EXT) ? 0 : words);
    }

    void copy_depth() {
        state(original_.pDepthStencilState, info_.pDepthStencilState);
        saved_.traits.dynamic_depth_write |= dynamic(VK_DYNAMIC_STATE_DEPTH_WRITE_ENABLE);
        saved_.traits.dynamic_stencil_mask |= dynamic(VK_DYNAMIC_STATE_STENCIL_WRITE_MASK);
    }

    void copy_blending() {
        auto* blend = state(original_.pColorBlendState, info_.pColorBlendState);
        if (blend == nullptr) return;
        const bool is_ignored = dynamic(VK_DYNAMIC_STATE_COLOR_BLEND_ENABLE_EXT) &&
                                dynamic(VK_DYNAMIC_STATE_COLOR_WRITE_MASK_EXT) &&
                                dynamic(VK_DYNAMIC_STATE_COLOR_BLEND_EQUATION_EXT);
        // Whether it is ignored also depends on a feature, so the copy gets one that is valid either way.
        blend->pAttachments =
            is_ignored ? allocate<VkPipelineColorBlendAttachmentState>(saved_.arena, blend->attachmentCount).data()
                       : array(blend->pAttachments, blend->attachmentCount);
    }

    const VkGraphicsPipelineCreateInfo& original_;
    const Resources& resources_;
    const VkGraphicsPipelineLibraryFlagsEXT parts_;
    SavedGraphics& saved_;
    VkGraphicsPipelineCreateInfo& info_;
    VkShaderStageFlags stages_ = 0;
};

}  // namespace

SavedShader::SavedShader(const void* words, size_t bytes)
    : code(static_cast<const uint32_t*>(words), static_cast<const uint32_t*>(words) + (bytes / sizeof(uint32_t))),
      writes_memory(ShaderUse(code).writes_memory) {}

void DrawTraits::add(const DrawTraits& part) {
    if (obstacle.empty()) obstacle = part.obstacle;
    writes_memory |= part.writes_memory;
    discards |= part.discards;
    alpha_to_coverage |= part.alpha_to_coverage;
    dynamic_alpha_to_coverage |= part.dynamic_alpha_to_coverage;
    dynamic_depth_write |= part.dynamic_depth_write;
    dynamic_stencil_mask |= part.dynamic_stencil_mask;
}

void GraphicsInfos::add(VkPipeline handle, const VkGraphicsPipelineCreateInfo& info) {
    auto saved = std::make_shared<SavedGraphics>();
    for (VkPipeline linked : libraries_of(info)) {
        const auto& library = saved->libraries.emplace_back(pipelines.get(linked));
        saved->traits.add(library ? library->traits : DrawTraits{"the layer does not know one of its libraries", true});
    }
    InfoCopier(info, device_.resources, *saved).copy(*this);
    saved->layout = Tracking::of(device_).create_infos.equal_layout(info.layout);
    if (saved->layout) {
        saved->info.layout = *saved->layout;
    } else if (!saved->shaders.empty() || !is_library(info)) {
        saved->traits.obstacle = "its pipeline has no layout that the layer could repeat";
    }
    pipelines.set(handle, std::move(saved));
}

void GraphicsInfos::add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info) {
    if ((info.stage & kGraphicsStages) != 0 && info.codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT)
        shaders.set(handle, std::make_shared<const SavedShader>(info.pCode, info.codeSize));
}

DrawTraits GraphicsInfos::traits_of(const BoundGraphics& bound) const {
    const DrawTraits unknown{"the layer has no SPIR-V for it", true};
    if (bound.pipeline != VK_NULL_HANDLE) {
        const std::shared_ptr saved = pipelines.get(bound.pipeline);
        return saved ? saved->traits : unknown;
    }
    DrawTraits all{.dynamic_alpha_to_coverage = true, .dynamic_depth_write = true, .dynamic_stencil_mask = true};
    for (VkShaderEXT handle : bound.shaders) {
        if (handle == VK_NULL_HANDLE) continue;
        const std::shared_ptr shader = shaders.get(handle);
        const std::shared_ptr saved = Tracking::of(device_).create_infos.of({.shader = handle});
        all.add(shader && saved ? DrawTraits{saved->obstacle, shader->writes_memory} : unknown);
    }
    return all;
}

std::shared_ptr<const void> GraphicsInfos::owner_of(const BoundGraphics& bound) const {
    if (bound.pipeline != VK_NULL_HANDLE) return pipelines.get(bound.pipeline);
    const auto* first = std::ranges::find_if(bound.shaders, [](VkShaderEXT each) { return each != VK_NULL_HANDLE; });
    return first != bound.shaders.end() ? shaders.get(*first) : nullptr;
}

struct GraphicsInfos::Built {
    explicit Built(const Device& owner) : device(owner) {}
    ~Built() {
        for (VkPipeline each : pipelines) device.next.DestroyPipeline(device.handle, each, device.next.allocator);
    }
    Built(const Built&) = delete;
    Built& operator=(const Built&) = delete;

    const Device& device;
    BoundGraphics bound;
    std::vector<VkPipeline> pipelines;  // With its libraries.
    std::vector<std::shared_ptr<const void>> owners;
};

Shared<BoundGraphics> GraphicsInfos::build(const BoundGraphics& bound, const Substitute& substitute) const {
    const auto built = std::make_shared<Built>(device_);
    if (bound.pipeline != VK_NULL_HANDLE) {
        built->bound.pipeline = build(pipelines.get(bound.pipeline), substitute, *built);
        return built->bound.pipeline != VK_NULL_HANDLE ? Shared<BoundGraphics>(built, &built->bound) : nullptr;
    }
    // Shaders that were linked can only be bound together, so all are made again, each alone.
    SavedCreateInfos& create_infos = Tracking::of(device_).create_infos;
    for (size_t i = 0; i < bound.shaders.size(); ++i) {
        if (bound.shaders[i] == VK_NULL_HANDLE) continue;
        const std::shared_ptr saved = create_infos.of({.shader = bound.shaders[i]});
        const Shared<Bindable> shader = saved->stage == substitute.stage
                                            ? create_infos.build(*saved, substitute.code, substitute.entry_point)
                                            : create_infos.build(*saved, shaders.get(bound.shaders[i])->code, {});
        if (!shader) return nullptr;
        built->owners.push_back(shader);
        built->bound.shaders[i] = shader->shader;
    }
    return {built, &built->bound};
}

// NOLINTNEXTLINE(misc-no-recursion): libraries nest.
VkPipeline GraphicsInfos::build(const std::shared_ptr<const SavedGraphics>& saved, const Substitute& substitute,
                                Built& built) const {
    const DeviceTable& next = device_.next;
    VkGraphicsPipelineCreateInfo info = saved->info;
    built.owners.insert(built.owners.end(), {saved->layout, saved->render_pass});
    std::vector<VkPipeline> libraries;
    for (const auto& library : saved->libraries) {
        if (libraries.emplace_back(build(library, substitute, built)) == VK_NULL_HANDLE) return VK_NULL_HANDLE;
    }
    const VkPipelineLibraryCreateInfoKHR linked{VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR, info.pNext,
                                                static_cast<uint32_t>(libraries.size()), libraries.data()};
    if (!libraries.empty()) info.pNext = &linked;
    VkPipelineDepthStencilStateCreateInfo depth{};
    if (substitute.before_original && info.pDepthStencilState != nullptr) {
        depth = *std::exchange(info.pDepthStencilState, &depth);
        depth.depthWriteEnable = depth.front.writeMask = depth.back.writeMask = 0;
    }

    built.pipelines.reserve(built.pipelines.size() + 1);
    std::vector stages(info.pStages, info.pStages + info.stageCount);
    info.pStages = stages.data();
    bool has_modules = true;
    for (size_t i = 0; i < stages.size(); ++i) {
        const bool is_edited = stages[i].stage == substitute.stage;
        const std::vector<uint32_t>& code = is_edited ? substitute.code : saved->shaders[i]->code;
        if (is_edited && !substitute.entry_point.empty()) stages[i].pName = substitute.entry_point.c_str();
        const VkShaderModuleCreateInfo module{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                              code.size() * sizeof(uint32_t), code.data()};
        if (next.CreateShaderModule(device_.handle, &module, next.allocator, &stages[i].module) == VK_SUCCESS) continue;
        stages[i].module = VK_NULL_HANDLE;
        has_modules = false;
    }
    VkPipeline pipeline = VK_NULL_HANDLE;
    const bool made = has_modules && next.CreateGraphicsPipelines(device_.handle, VK_NULL_HANDLE, 1, &info,
                                                                  next.allocator, &pipeline) == VK_SUCCESS;
    for (const auto& stage : stages) next.DestroyShaderModule(device_.handle, stage.module, next.allocator);
    return made ? built.pipelines.emplace_back(pipeline) : VK_NULL_HANDLE;
}

void bind_graphics(const DeviceTable& next, VkCommandBuffer command_buffer, const BoundGraphics& bound) {
    if (bound.pipeline != VK_NULL_HANDLE)
        return next.CmdBindPipeline(command_buffer, VK_PIPELINE_BIND_POINT_GRAPHICS, bound.pipeline);
    for (size_t i = 0; i < bound.shaders.size(); ++i) {
        const auto stage = static_cast<VkShaderStageFlagBits>(1U << i);
        if (bound.shaders[i] != VK_NULL_HANDLE) next.CmdBindShadersEXT(command_buffer, 1, &stage, &bound.shaders[i]);
    }
}

}  // namespace vkpulse
