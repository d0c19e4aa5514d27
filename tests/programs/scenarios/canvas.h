#pragma once

#include "scenarios/graphics.h"

enum class Rendering : uint8_t { classic, dynamic };

// With a stride, positions come from a vertex buffer.
struct Vertices {
    uint32_t stride = 0;
    bool dynamic_stride = false;
};

// An image with all that it takes to paint on it. More than one view means multiview.
class Canvas {
  public:
    static constexpr VkRect2D area{{0, 0}, {Image::side, Image::side}};

    Canvas(Worker& worker, Rendering rendering, uint32_t views = 1, Vertices vertices = {})
        : worker_(worker), image_(worker.device, views), view_mask_(views > 1 ? (1U << views) - 1 : 0) {
        view_ = worker.device.create(vkCreateImageView, vkDestroyImageView,
                                     {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                      .image = image_.handle,
                                      .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY,
                                      .format = Image::colour,
                                      .subresourceRange = image_.range});
        if (rendering == Rendering::classic) {
            create_render_pass(worker.device);
        }
        create_pipeline(worker.device, vertices);
        Commands commands = worker.begin(one_time);
        image_.enter_layout(commands.buffer);
        worker.run({commands.end()});
    }

    [[nodiscard]] const Image& image() const { return image_; }

    [[nodiscard]] VkRenderPassBeginInfo pass_info() const {
        return {VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO, nullptr, pass_, framebuffer_, area, 1, &black};
    }

    void begin_rendering(VkCommandBuffer buffer, VkRenderingFlags flags = 0) const {
        const VkRenderingAttachmentInfo attachment{.sType = VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO,
                                                   .imageView = view_,
                                                   .imageLayout = Image::layout,
                                                   .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR};
        const VkRenderingInfo info{.sType = VK_STRUCTURE_TYPE_RENDERING_INFO,
                                   .flags = flags,
                                   .renderArea = area,
                                   .layerCount = 1,
                                   .viewMask = view_mask_,
                                   .colorAttachmentCount = 1,
                                   .pColorAttachments = &attachment};
        vkCmdBeginRendering(buffer, &info);
    }

    void bind(VkCommandBuffer buffer) const { vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline_); }

    // Each draw has a new colour.
    void draw(VkCommandBuffer buffer) {
        bind(buffer);
        vkCmdDraw(buffer, 3, 1, 0, ++draws_);
    }

    // A secondary with one draw, to be executed inside a pass.
    VkCommandBuffer record_draw(VkCommandBufferUsageFlags flags = 0) {
        const VkCommandBufferInheritanceRenderingInfo dynamic{
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
            .colorAttachmentCount = 1,
            .pColorAttachmentFormats = &Image::colour,
            .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
        Commands commands =
            worker_.begin_secondary(flags | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                                    {.pNext = pass_ == VK_NULL_HANDLE ? &dynamic : nullptr, .renderPass = pass_});
        draw(commands.buffer);
        return commands.end();
    }

    // Ends the last buffer with a copy of the picture, then runs the batch three times.
    Checksum show(const std::vector<VkCommandBuffer>& batch) {
        Commands last{batch.back(), worker_.device.layout};
        image_.copy_to(last.full_barrier().buffer, worker_.storage);
        last.finish();
        Checksum checksum = 0;
        for (int submit = 0; submit < 3; ++submit) {
            worker_.run(batch);
            checksum = combine(checksum, worker_.storage.checksum());
        }
        return checksum;
    }

  private:
    static constexpr VkClearValue black{};

    void create_render_pass(Device& device) {
        const VkAttachmentDescription attachment{.format = Image::colour,
                                                 .samples = VK_SAMPLE_COUNT_1_BIT,
                                                 .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
                                                 .initialLayout = Image::layout,
                                                 .finalLayout = Image::layout};
        const VkAttachmentReference reference{0, Image::layout};
        const VkSubpassDescription subpass{.colorAttachmentCount = 1, .pColorAttachments = &reference};
        const VkRenderPassMultiviewCreateInfo multiview{
            .sType = VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO, .subpassCount = 1, .pViewMasks = &view_mask_};
        pass_ = device.create(vkCreateRenderPass, vkDestroyRenderPass,
                              {.sType = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
                               .pNext = view_mask_ != 0 ? &multiview : nullptr,
                               .attachmentCount = 1,
                               .pAttachments = &attachment,
                               .subpassCount = 1,
                               .pSubpasses = &subpass});
        framebuffer_ = device.create(vkCreateFramebuffer, vkDestroyFramebuffer,
                                     {.sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
                                      .renderPass = pass_,
                                      .attachmentCount = 1,
                                      .pAttachments = &view_,
                                      .width = Image::side,
                                      .height = Image::side,
                                      .layers = 1});
    }

    void create_pipeline(Device& device, Vertices vertices) {
        const uint32_t buffers = vertices.stride > 0 ? 1 : 0;
        const std::array stages{create_stage(device, VK_SHADER_STAGE_VERTEX_BIT,
                                             buffers > 0 ? std::span<const uint32_t>(placed_vert) : cover_vert),
                                create_stage(device, VK_SHADER_STAGE_FRAGMENT_BIT, paint_frag)};
        const VkVertexInputBindingDescription binding{0, vertices.stride, VK_VERTEX_INPUT_RATE_VERTEX};
        const VkVertexInputAttributeDescription position{0, 0, VK_FORMAT_R32G32_SFLOAT, 0};
        const VkDynamicState stride = VK_DYNAMIC_STATE_VERTEX_INPUT_BINDING_STRIDE;
        const VkPipelineDynamicStateCreateInfo states{VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO, nullptr, 0,
                                                      1, &stride};
        GraphicsState state(device, stages, pass_);
        state.input = {state.input.sType, nullptr, 0, buffers, &binding, buffers, &position};
        state.blending = {.blendEnable = VK_TRUE,
                          .srcColorBlendFactor = VK_BLEND_FACTOR_ONE,
                          .dstColorBlendFactor = VK_BLEND_FACTOR_SRC_ALPHA,
                          .colorWriteMask = 0xf};
        state.target.viewMask = view_mask_;
        state.info.pDynamicState = vertices.dynamic_stride ? &states : nullptr;
        pipeline_ = device.named(VK_OBJECT_TYPE_PIPELINE, create_graphics(device, state.info), "paint");
    }

    Worker& worker_;
    Image image_;
    uint32_t view_mask_;
    uint32_t draws_ = 0;
    VkImageView view_{};
    VkRenderPass pass_{};
    VkFramebuffer framebuffer_{};
    VkPipeline pipeline_{};
};
