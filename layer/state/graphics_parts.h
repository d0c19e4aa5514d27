// What a graphics pipeline, a library or a set of shader objects consists of, as far as that tells it from others.
#pragma once

#include <vulkan/vulkan_core.h>

#include <span>
#include <string>
#include <vector>

#include "format/schema.h"
#include "state/resources.h"

namespace vkpulse {

inline constexpr VkShaderStageFlags kGraphicsStages =
    VK_SHADER_STAGE_ALL_GRAPHICS | VK_SHADER_STAGE_TASK_BIT_EXT | VK_SHADER_STAGE_MESH_BIT_EXT;

struct ShaderStage {
    VkShaderStageFlagBits stage;
    uint64_t module;
    std::string entry_point;
    std::string specialization;  // As in a Kernel record.
};

struct GraphicsParts {
    std::vector<ShaderStage> stages;  // In the order of their bits.
    schema::Blending blending = schema::Blending::Off;
    uint32_t samples = 0;   // Of a pixel; 0 where commands set it.
    bool discards = false;  // It rasterises nothing.

    void add(const ShaderStage& stage);
    void add(const GraphicsParts& library);
    void read_state(const VkGraphicsPipelineCreateInfo& info, const Resources& resources);

    [[nodiscard]] const ShaderStage* find(VkShaderStageFlagBits stage) const;
    // The one that stands for the whole: the fragment shader, else the last. There must be one.
    [[nodiscard]] const ShaderStage& main_stage() const;
    // The last two fields of its Kernel record.
    [[nodiscard]] std::string serialised() const;
};

bool is_library(const VkGraphicsPipelineCreateInfo& info);
std::span<const VkPipeline> libraries_of(const VkGraphicsPipelineCreateInfo& info);
// Pointers to the other parts are ignored, and may be garbage.
VkGraphicsPipelineLibraryFlagsEXT parts_described(const VkGraphicsPipelineCreateInfo& info);
std::span<const VkPipelineShaderStageCreateInfo> stages_described(const VkGraphicsPipelineCreateInfo& info);
bool is_dynamic(const VkGraphicsPipelineCreateInfo& info, VkDynamicState state);
// Whether the parts that it describes turn rasterisation off. It or its libraries then have no fragment state.
bool discards_all(const VkGraphicsPipelineCreateInfo& info);
// What it draws into, which decides whether it has depth and blend state. Only for one that rasterises.
Subpass target_of(const VkGraphicsPipelineCreateInfo& info, const Resources& resources);

}  // namespace vkpulse
