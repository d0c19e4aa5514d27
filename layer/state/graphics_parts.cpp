#include "state/graphics_parts.h"

#include <algorithm>

#include "api/chain.h"
#include "format/chunk.h"

namespace vkpulse {
namespace {

constexpr VkGraphicsPipelineLibraryFlagsEXT kVertexShaders =
    VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT;
constexpr VkGraphicsPipelineLibraryFlagsEXT kAnyShaders =
    kVertexShaders | VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT;
constexpr VkGraphicsPipelineLibraryFlagsEXT kOutput = VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT;

}  // namespace

bool is_library(const VkGraphicsPipelineCreateInfo& info) {
    return (creation_flags(info) & VK_PIPELINE_CREATE_LIBRARY_BIT_KHR) != 0;
}

std::span<const VkPipeline> libraries_of(const VkGraphicsPipelineCreateInfo& info) {
    const auto* linked =
        find_in_chain<VkPipelineLibraryCreateInfoKHR>(info.pNext, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    return linked != nullptr ? std::span(linked->pLibraries, linked->libraryCount) : std::span<const VkPipeline>();
}

VkGraphicsPipelineLibraryFlagsEXT parts_described(const VkGraphicsPipelineCreateInfo& info) {
    if (const auto* parts = find_in_chain<VkGraphicsPipelineLibraryCreateInfoEXT>(
            info.pNext, VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT)) {
        return parts->flags;
    }
    if (!libraries_of(info).empty() || is_library(info)) return 0;
    return VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT | kAnyShaders | kOutput;
}

std::span<const VkPipelineShaderStageCreateInfo> stages_described(const VkGraphicsPipelineCreateInfo& info) {
    if ((parts_described(info) & kAnyShaders) == 0) return {};
    return {info.pStages, info.stageCount};
}

bool is_dynamic(const VkGraphicsPipelineCreateInfo& info, VkDynamicState state) {
    if (info.pDynamicState == nullptr) return false;
    const std::span states(info.pDynamicState->pDynamicStates, info.pDynamicState->dynamicStateCount);
    return std::ranges::find(states, state) != states.end();
}

bool discards_all(const VkGraphicsPipelineCreateInfo& info) {
    return (parts_described(info) & kVertexShaders) != 0 &&
           !is_dynamic(info, VK_DYNAMIC_STATE_RASTERIZER_DISCARD_ENABLE) && info.pRasterizationState != nullptr &&
           info.pRasterizationState->rasterizerDiscardEnable == VK_TRUE;
}

Subpass target_of(const VkGraphicsPipelineCreateInfo& info, const Resources& resources) {
    if (info.renderPass != VK_NULL_HANDLE) return resources.render_passes.get(info.renderPass).subpass(info.subpass);
    // A library that knows no formats has depth state in any case.
    if ((parts_described(info) & kOutput) == 0) return {.views = 1, .has_depth = true};
    const auto* given =
        find_in_chain<VkPipelineRenderingCreateInfo>(info.pNext, VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO);
    if (given == nullptr) return {.views = 1};
    const auto is_used = [](VkFormat format) { return format != VK_FORMAT_UNDEFINED; };
    return {.views = views_in(given->viewMask),
            .has_colour =
                given->pColorAttachmentFormats != nullptr &&
                std::ranges::any_of(std::span(given->pColorAttachmentFormats, given->colorAttachmentCount), is_used),
            .has_depth = is_used(given->depthAttachmentFormat) || is_used(given->stencilAttachmentFormat)};
}

void GraphicsParts::add(const ShaderStage& stage) {
    const auto place = std::ranges::lower_bound(stages, stage.stage, {}, &ShaderStage::stage);
    if (place == stages.end() || place->stage != stage.stage) stages.insert(place, stage);
}

void GraphicsParts::add(const GraphicsParts& library) {
    for (const ShaderStage& stage : library.stages) add(stage);
    blending = std::max(blending, library.blending);
    samples = std::max(samples, library.samples);
    discards |= library.discards;
}

void GraphicsParts::read_state(const VkGraphicsPipelineCreateInfo& info, const Resources& resources) {
    discards |= discards_all(info);
    if ((parts_described(info) & kOutput) == 0 || discards) return;
    if (!is_dynamic(info, VK_DYNAMIC_STATE_RASTERIZATION_SAMPLES_EXT) && info.pMultisampleState != nullptr)
        samples = info.pMultisampleState->rasterizationSamples;
    if (!target_of(info, resources).has_colour) return;
    if (is_dynamic(info, VK_DYNAMIC_STATE_COLOR_BLEND_ENABLE_EXT)) {
        blending = schema::Blending::Dynamic;
    } else if (const auto* state = info.pColorBlendState; state != nullptr && state->pAttachments != nullptr) {
        const bool blends = std::ranges::any_of(std::span(state->pAttachments, state->attachmentCount),
                                                &VkPipelineColorBlendAttachmentState::blendEnable);
        blending = blends ? schema::Blending::On : schema::Blending::Off;
    }
}

const ShaderStage* GraphicsParts::find(VkShaderStageFlagBits stage) const {
    const auto found = std::ranges::find(stages, stage, &ShaderStage::stage);
    return found != stages.end() ? &*found : nullptr;
}

const ShaderStage& GraphicsParts::main_stage() const {
    const ShaderStage* fragment = find(VK_SHADER_STAGE_FRAGMENT_BIT);
    return fragment != nullptr ? *fragment : stages.back();
}

std::string GraphicsParts::serialised() const {
    std::string all;
    for (const ShaderStage& each : stages) {
        all += fields({bytes_of(static_cast<uint32_t>(each.stage)), bytes_of(each.module), each.entry_point,
                       each.specialization});
    }
    return fields({all, bytes_of(blending)});
}

}  // namespace vkpulse
