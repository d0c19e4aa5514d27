#pragma once

#include "scenarios/image.h"

// A pipeline that fills triangles into one colour attachment. Change what differs, and then use `info`.
struct GraphicsState {
    // Without a render pass, it is for dynamic rendering.
    GraphicsState(const Device& device, std::span<const VkPipelineShaderStageCreateInfo> stages, VkRenderPass pass,
                  uint32_t side = Image::side)
        : scissor{{0, 0}, {side, side}},
          viewport{0, 0, static_cast<float>(side), static_cast<float>(side), 0, 1},
          info{.sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
               .pNext = pass == VK_NULL_HANDLE ? &target : nullptr,
               .stageCount = count_of(stages),
               .pStages = stages.data(),
               .pVertexInputState = &input,
               .pInputAssemblyState = &assembly,
               .pViewportState = &viewports,
               .pRasterizationState = &rasterization,
               .pMultisampleState = &multisample,
               .pDepthStencilState = &depth,
               .pColorBlendState = &blend,
               .layout = device.layout,
               .renderPass = pass} {}
    GraphicsState(const GraphicsState&) = delete;
    GraphicsState& operator=(const GraphicsState&) = delete;

    VkRect2D scissor;
    VkViewport viewport;
    VkPipelineVertexInputStateCreateInfo input{VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    VkPipelineInputAssemblyStateCreateInfo assembly{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    VkPipelineViewportStateCreateInfo viewports{
        VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, nullptr, 0, 1, &viewport, 1, &scissor};
    VkPipelineRasterizationStateCreateInfo rasterization{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
    VkPipelineMultisampleStateCreateInfo multisample{.sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
                                                     .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    VkPipelineDepthStencilStateCreateInfo depth{VK_STRUCTURE_TYPE_PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO};
    VkPipelineColorBlendAttachmentState blending{.colorWriteMask = 0xf};
    VkPipelineColorBlendStateCreateInfo blend{.sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
                                              .attachmentCount = 1,
                                              .pAttachments = &blending};
    VkPipelineRenderingCreateInfo target{VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO, nullptr, 0, 1,
                                         &Image::colour};
    VkGraphicsPipelineCreateInfo info;
};

inline VkPipeline create_graphics(Device& device, const VkGraphicsPipelineCreateInfo& info) {
    VkPipeline pipeline{};
    check(vkCreateGraphicsPipelines(device.handle, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
    return device.own(pipeline, vkDestroyPipeline);
}

// From one library for each of the four parts. `whole` has a vertex stage and then a fragment stage.
inline VkPipeline link_graphics(Device& device, const VkGraphicsPipelineCreateInfo& whole) {
    std::array<VkPipeline, 4> libraries{};
    for (uint32_t part = 0; part < libraries.size(); ++part) {
        const VkGraphicsPipelineLibraryCreateInfoEXT parts{VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT,
                                                           whole.pNext, 1U << part};
        VkGraphicsPipelineCreateInfo info = whole;
        info.pNext = &parts;
        info.flags = VK_PIPELINE_CREATE_LIBRARY_BIT_KHR;
        info.stageCount = part == 1 || part == 2 ? 1 : 0;
        info.pStages += part == 2 ? 1 : 0;
        libraries.at(part) = create_graphics(device, info);
    }
    const VkPipelineLibraryCreateInfoKHR linked{VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR, nullptr,
                                                count_of(libraries), libraries.data()};
    return create_graphics(device, {.sType = whole.sType, .pNext = &linked, .layout = whole.layout});
}
