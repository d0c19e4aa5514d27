#include "features/geometry/vertex_input.h"

#include <algorithm>
#include <bit>

#include "state/graphics_parts.h"

namespace vkpulse {
namespace {

constexpr VkGraphicsPipelineLibraryFlagsEXT kInput = VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT;
constexpr VkGraphicsPipelineLibraryFlagsEXT kShaders = VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT;

void read_input(const VkGraphicsPipelineCreateInfo& info, VertexInput& input) {
    input.described = true;
    input.dynamic_layout = is_dynamic(info, VK_DYNAMIC_STATE_VERTEX_INPUT_EXT);
    input.dynamic_strides = is_dynamic(info, VK_DYNAMIC_STATE_VERTEX_INPUT_BINDING_STRIDE);
    input.dynamic_topology = is_dynamic(info, VK_DYNAMIC_STATE_PRIMITIVE_TOPOLOGY);
    if (!input.dynamic_topology && info.pInputAssemblyState != nullptr)
        input.topology = info.pInputAssemblyState->topology;
    if (input.dynamic_layout || info.pVertexInputState == nullptr) return;
    const VkPipelineVertexInputStateCreateInfo& state = *info.pVertexInputState;
    input.describe(std::span(state.pVertexBindingDescriptions, state.vertexBindingDescriptionCount),
                   std::span(state.pVertexAttributeDescriptions, state.vertexAttributeDescriptionCount));
}

}  // namespace

VertexInput VertexInput::of(const VkGraphicsPipelineCreateInfo& info, const HandleMap<VertexInput, 10>& libraries) {
    const std::span handles = libraries_of(info);
    VertexInput input;
    for (VkPipeline handle : handles) {
        if (const VertexInput library = libraries.get(handle); library.described) input = library;
    }
    for (VkPipeline handle : handles) {
        const VertexInput library = libraries.get(handle);
        input.patch_points = std::max(input.patch_points, library.patch_points);
        input.dynamic_patch_points |= library.dynamic_patch_points;
    }

    const VkGraphicsPipelineLibraryFlagsEXT parts = parts_described(info);
    VkShaderStageFlags stages = 0;
    if ((parts & kShaders) != 0) {
        for (const auto& stage : std::span(info.pStages, info.stageCount)) stages |= stage.stage;
    }
    if ((parts & kInput) != 0 && ((parts & kShaders) == 0 || (stages & VK_SHADER_STAGE_VERTEX_BIT) != 0))
        read_input(info, input);
    if ((stages & VK_SHADER_STAGE_TESSELLATION_CONTROL_BIT) != 0) {
        input.dynamic_patch_points = is_dynamic(info, VK_DYNAMIC_STATE_PATCH_CONTROL_POINTS_EXT);
        if (!input.dynamic_patch_points && info.pTessellationState != nullptr)
            input.patch_points = info.pTessellationState->patchControlPoints;
    }
    return input;
}

void VertexState::use_shader_objects() {
    pipeline = {.dynamic_layout = true, .dynamic_topology = true, .dynamic_patch_points = true};
}

uint64_t VertexState::primitives(uint64_t vertices) const {
    const auto beyond = [vertices](uint64_t first) { return vertices - std::min(vertices, first); };
    switch ((pipeline.dynamic_topology ? dynamic : pipeline).topology) {
        case VK_PRIMITIVE_TOPOLOGY_POINT_LIST:
            return vertices;
        case VK_PRIMITIVE_TOPOLOGY_LINE_LIST:
            return vertices / 2;
        case VK_PRIMITIVE_TOPOLOGY_LINE_STRIP:
            return beyond(1);
        case VK_PRIMITIVE_TOPOLOGY_TRIANGLE_STRIP:
        case VK_PRIMITIVE_TOPOLOGY_TRIANGLE_FAN:
            return beyond(2);
        case VK_PRIMITIVE_TOPOLOGY_LINE_LIST_WITH_ADJACENCY:
            return vertices / 4;
        case VK_PRIMITIVE_TOPOLOGY_LINE_STRIP_WITH_ADJACENCY:
            return beyond(3);
        case VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST_WITH_ADJACENCY:
            return vertices / 6;
        case VK_PRIMITIVE_TOPOLOGY_TRIANGLE_STRIP_WITH_ADJACENCY:
            return beyond(4) / 2;
        case VK_PRIMITIVE_TOPOLOGY_PATCH_LIST:
            return vertices / std::max((pipeline.dynamic_patch_points ? dynamic : pipeline).patch_points, 1U);
        default:
            return vertices / 3;
    }
}

// Strides, not the attributes' sizes: padding is fetched too.
uint32_t VertexState::bytes_per_vertex() const {
    const uint32_t bindings = (pipeline.dynamic_layout ? dynamic : pipeline).per_vertex;
    const auto& strides = (pipeline.dynamic_layout || pipeline.dynamic_strides ? dynamic : pipeline).strides;
    // Some programs bind one interleaved buffer once for each attribute.
    const auto same_vertices = [&](int one, int other) {
        const auto [low, high] = std::minmax(sources[one].offset, sources[other].offset);
        const bool bound = sources[one].buffer != VK_NULL_HANDLE || low != 0;
        return bound && sources[one].buffer == sources[other].buffer && strides[one] == strides[other] &&
               high - low < strides[one];
    };
    uint32_t bytes = 0;
    for (uint32_t left = bindings; left != 0; left &= left - 1) {
        const int binding = std::countr_zero(left);
        uint32_t later = left & (left - 1);
        while (later != 0 && !same_vertices(binding, std::countr_zero(later))) later &= later - 1;
        if (later == 0) bytes += strides[binding];
    }
    return bytes;
}

}  // namespace vkpulse
