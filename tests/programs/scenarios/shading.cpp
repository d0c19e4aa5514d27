// A scene for shaders that come from files. A wall hides the left half of the picture. The pipeline "shade" draws two
// instances over all but the first row and the last column. A backdrop then shows wherever that left no depth.
#include <fstream>

#include "scenarios/graphics.h"
#include "scenarios/scenario.h"

namespace {

std::vector<uint32_t> read_spirv(const std::string& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    if (!file) {
        throw std::invalid_argument("cannot read " + path);
    }
    std::vector<uint32_t> words(static_cast<size_t>(file.tellg()) / 4);
    file.seekg(0).read(reinterpret_cast<char*>(words.data()), static_cast<std::streamsize>(words.size() * 4));
    return words;
}

class ShadedScene {
  public:
    ShadedScene(Worker& worker, const std::string& how, uint32_t side, std::span<const uint32_t> vertex,
                std::span<const uint32_t> fragment)
        : worker_(worker),
          device_(worker.device),
          how_(how),
          area_{{0, 0}, {side, side}},
          shaded_{{0, 1}, {side - 1, side - 1}},
          samples_(how == "multisample" ? VK_SAMPLE_COUNT_4_BIT : VK_SAMPLE_COUNT_1_BIT),
          picture_(device_, VkDeviceSize{side} * side * 8, Memory::cached) {
        attach(Image::colour, samples_);
        attach(Image::depth, samples_);
        if (how == "multisample") {
            attach(Image::colour, VK_SAMPLE_COUNT_1_BIT);
        }
        if (!device_.needs.dynamic_rendering) {
            create_render_pass();
        }
        plain_ = create_pipeline(cover_vert, paint_frag, "plain");
        if (how == "objects") {
            create_shaders(vertex, fragment);
        } else {
            shade_ = create_pipeline(vertex, fragment, "shade");
        }
        queries_ = device_.create(vkCreateQueryPool, vkDestroyQueryPool,
                                  {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_OCCLUSION, 1});
    }

    VkCommandBuffer record(VkCommandBufferUsageFlags usage) {
        Commands commands = worker_.begin(usage);
        VkCommandBuffer buffer = commands.buffer;
        enter_layouts(buffer);
        vkCmdResetQueryPool(buffer, queries_, 0, 1);
        if (pass_ != VK_NULL_HANDLE) {
            record_classic(commands, usage);
        } else {
            record_dynamic(commands);
        }
        commands.full_barrier();
        copy(buffer, images_.size() > 2 ? 2 : 0, VK_IMAGE_ASPECT_COLOR_BIT, 0);
        if (samples_ == VK_SAMPLE_COUNT_1_BIT) {
            copy(buffer, 1, VK_IMAGE_ASPECT_DEPTH_BIT, picture_.words.size_bytes() / 2);
        }
        return commands.finish();
    }

    [[nodiscard]] Checksum checksum() const {
        uint32_t samples = 0;
        if (how_.starts_with("query")) {
            check(vkGetQueryPoolResults(device_.handle, queries_, 0, 1, 4, &samples, 4, VK_QUERY_RESULT_WAIT_BIT));
        }
        return combine(picture_.checksum(), samples);
    }

  private:
    static constexpr std::array<VkClearValue, 2> clears{{{}, {.depthStencil = {1, 0}}}};
    static constexpr std::array stage_bits{VK_SHADER_STAGE_VERTEX_BIT, VK_SHADER_STAGE_FRAGMENT_BIT};
    static constexpr VkImageLayout general = VK_IMAGE_LAYOUT_GENERAL;

    static VkImageSubresourceRange range_of(size_t index) {
        return {index == 1 ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    }

    void attach(VkFormat format, VkSampleCountFlagBits samples) {
        const VkImageUsageFlags usage =
            format == Image::depth ? VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT : VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT;
        VkImage image = device_.create(vkCreateImage, vkDestroyImage,
                                       {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                        .imageType = VK_IMAGE_TYPE_2D,
                                        .format = format,
                                        .extent = {area_.extent.width, area_.extent.height, 1},
                                        .mipLevels = 1,
                                        .arrayLayers = 1,
                                        .samples = samples,
                                        .usage = usage | VK_IMAGE_USAGE_TRANSFER_SRC_BIT});
        VkMemoryRequirements needs{};
        vkGetImageMemoryRequirements(device_.handle, image, &needs);
        check(
            vkBindImageMemory(device_.handle, image, device_.allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
        views_.push_back(device_.create(vkCreateImageView, vkDestroyImageView,
                                        {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                         .image = image,
                                         .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                         .format = format,
                                         .subresourceRange = range_of(images_.size())}));
        images_.push_back(image);
    }

    void create_render_pass() {
        std::vector<VkAttachmentDescription> attachments;
        attachments.reserve(images_.size());
        for (size_t i = 0; i < images_.size(); ++i) {
            attachments.push_back({.format = i == 1 ? Image::depth : Image::colour,
                                   .samples = i == 2 ? VK_SAMPLE_COUNT_1_BIT : samples_,
                                   .loadOp = i == 2 ? VK_ATTACHMENT_LOAD_OP_DONT_CARE : VK_ATTACHMENT_LOAD_OP_CLEAR,
                                   .initialLayout = general,
                                   .finalLayout = general});
        }
        const std::array<VkAttachmentReference, 3> used{{{0, general}, {1, general}, {2, general}}};
        const VkSubpassDescription subpass{.colorAttachmentCount = 1,
                                           .pColorAttachments = used.data(),
                                           .pResolveAttachments = images_.size() > 2 ? &used[2] : nullptr,
                                           .pDepthStencilAttachment = &used[1]};
        pass_ = device_.create(vkCreateRenderPass, vkDestroyRenderPass,
                               {VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO, nullptr, 0, count_of(attachments),
                                attachments.data(), 1, &subpass});
        framebuffer_ = device_.create(vkCreateFramebuffer, vkDestroyFramebuffer,
                                      {VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO, nullptr, 0, pass_, count_of(views_),
                                       views_.data(), area_.extent.width, area_.extent.height, 1});
    }

    VkPipeline create_pipeline(std::span<const uint32_t> vertex, std::span<const uint32_t> fragment, const char* name) {
        const std::array stages{create_stage(device_, stage_bits[0], vertex),
                                create_stage(device_, stage_bits[1], fragment)};
        // Vulkan ignores what these point to.
        const auto garbage = []<class Item>(const Item*& pointer) { pointer = reinterpret_cast<const Item*>(8); };
        const VkSampleMask all_samples = ~0U;
        const std::array states{VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR,
                                VK_DYNAMIC_STATE_DEPTH_WRITE_ENABLE};
        const VkPipelineDynamicStateCreateInfo dynamic{VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO, nullptr, 0,
                                                       pass_ != VK_NULL_HANDLE ? 2U : 3U, states.data()};
        GraphicsState state(device_, stages, pass_);
        state.viewports.pViewports = nullptr;
        state.viewports.pScissors = nullptr;
        state.multisample.rasterizationSamples = samples_;
        state.multisample.pSampleMask = &all_samples;
        state.multisample.alphaToCoverageEnable = how_ == "multisample" && std::string_view(name) == "shade";
        state.depth = {state.depth.sType, nullptr, 0, VK_TRUE, VK_TRUE, VK_COMPARE_OP_LESS};
        state.blending = {VK_TRUE,
                          VK_BLEND_FACTOR_ONE,
                          VK_BLEND_FACTOR_ONE,
                          VK_BLEND_OP_ADD,
                          VK_BLEND_FACTOR_ONE,
                          VK_BLEND_FACTOR_ONE,
                          VK_BLEND_OP_ADD,
                          0xf};
        state.target.depthAttachmentFormat = Image::depth;
        state.info.pDynamicState = &dynamic;
        if (how_ == "classic") {
            garbage(state.viewports.pViewports);
            garbage(state.info.pTessellationState);
        }
        VkPipeline pipeline = (how_ == "libraries" ? link_graphics : create_graphics)(device_, state.info);
        return device_.named(VK_OBJECT_TYPE_PIPELINE, pipeline, name);
    }

    void create_shaders(std::span<const uint32_t> vertex, std::span<const uint32_t> fragment) {
        std::array<VkShaderCreateInfoEXT, 2> infos{};
        for (size_t i = 0; i < infos.size(); ++i) {
            const std::span code = i == 0 ? vertex : fragment;
            infos[i] = {.sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
                        .flags = VK_SHADER_CREATE_LINK_STAGE_BIT_EXT,
                        .stage = stage_bits[i],
                        .nextStage = i == 0 ? VkFlags{stage_bits[1]} : 0,
                        .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
                        .codeSize = code.size_bytes(),
                        .pCode = code.data(),
                        .pName = "main"};
        }
        check(vkCreateShadersEXT(device_.handle, 2, infos.data(), nullptr, shaders_.data()));
        device_.own(shaders_[0], vkDestroyShaderEXT);
        device_.named(VK_OBJECT_TYPE_SHADER_EXT, device_.own(shaders_[1], vkDestroyShaderEXT), "shade");
    }

    void enter_layouts(VkCommandBuffer buffer) const {
        for (size_t i = 0; i < images_.size(); ++i) {
            const VkImageMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                               .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                               .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                               .newLayout = general,
                                               .image = images_[i],
                                               .subresourceRange = range_of(i)};
            vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                                 nullptr, 0, nullptr, 1, &barrier);
        }
    }

    void record_classic(Commands& commands, VkCommandBufferUsageFlags usage) {
        VkCommandBuffer buffer = commands.buffer;
        const VkRenderPassBeginInfo info{
            VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO, nullptr, pass_, framebuffer_, area_, 2, clears.data()};
        const bool nested = how_ == "secondary";
        if (how_ == "query-outside") {
            vkCmdBeginQuery(buffer, queries_, 0, 0);
        }
        vkCmdBeginRenderPass(buffer, &info,
                             nested ? VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS : VK_SUBPASS_CONTENTS_INLINE);
        for (const auto draw : {&ShadedScene::draw_wall, &ShadedScene::draw_shaded, &ShadedScene::draw_backdrop}) {
            if (!nested) {
                (this->*draw)(buffer);
                continue;
            }
            Commands inner = worker_.begin_secondary(usage | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                                                     {.renderPass = pass_, .framebuffer = framebuffer_});
            (this->*draw)(inner.buffer);
            commands.execute({inner.end()});
        }
        vkCmdEndRenderPass(buffer);
        if (how_ == "query-outside") {
            vkCmdEndQuery(buffer, queries_, 0);
        }
    }

    // The wall has a pass of its own, which the next one loads. That one is suspended and resumed.
    void record_dynamic(Commands& commands) const {
        const auto render = [&](auto draw, VkAttachmentLoadOp load, VkRenderingFlags flags) {
            std::array<VkRenderingAttachmentInfo, 2> slots{};
            for (size_t i = 0; i < slots.size(); ++i) {
                slots[i] = {.sType = VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO,
                            .imageView = views_[i],
                            .imageLayout = general,
                            .loadOp = load,
                            .clearValue = clears[i]};
            }
            const VkRenderingInfo info{
                VK_STRUCTURE_TYPE_RENDERING_INFO, nullptr, flags, area_, 1, 0, 1, slots.data(), &slots[1]};
            vkCmdBeginRendering(commands.buffer, &info);
            (this->*draw)(commands.buffer);
            vkCmdEndRendering(commands.buffer);
        };
        device_.function<PFN_vkCmdSetDepthWriteEnable>("vkCmdSetDepthWriteEnable")(commands.buffer, VK_TRUE);
        render(&ShadedScene::draw_wall, VK_ATTACHMENT_LOAD_OP_CLEAR, 0);
        commands.full_barrier();
        render(&ShadedScene::draw_shaded, VK_ATTACHMENT_LOAD_OP_LOAD, VK_RENDERING_SUSPENDING_BIT);
        render(&ShadedScene::draw_backdrop, VK_ATTACHMENT_LOAD_OP_LOAD, VK_RENDERING_RESUMING_BIT);
    }

#define SET(name, ...) device_.function<PFN_vkCmdSet##name>("vkCmdSet" #name)(buffer, __VA_ARGS__)
    [[nodiscard]] VkViewport viewport(float near, float far) const {
        return {0, 0, static_cast<float>(area_.extent.width), static_cast<float>(area_.extent.height), near, far};
    }

    void bind(VkCommandBuffer buffer, VkPipeline pipeline, const VkViewport& view, const VkRect2D& scissor) const {
        vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
        SET(Viewport, 0, 1, &view);
        SET(Scissor, 0, 1, &scissor);
    }

    void bind_shaders(VkCommandBuffer buffer) const {
        const VkViewport view = viewport(0, 1);
        const VkSampleMask all_samples = ~0U;
        const VkBool32 blends = VK_FALSE;
        const VkColorComponentFlags channels = 0xf;
        vkCmdBindShadersEXT(buffer, 2, stage_bits.data(), shaders_.data());
        SET(ViewportWithCount, 1, &view);
        SET(ScissorWithCount, 1, &shaded_);
        SET(VertexInputEXT, 0, nullptr, 0, nullptr);
        SET(PrimitiveTopology, VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
        SET(PrimitiveRestartEnable, VK_FALSE);
        SET(RasterizerDiscardEnable, VK_FALSE);
        SET(RasterizationSamplesEXT, samples_);
        SET(SampleMaskEXT, samples_, &all_samples);
        SET(AlphaToCoverageEnableEXT, VK_FALSE);
        SET(PolygonModeEXT, VK_POLYGON_MODE_FILL);
        SET(CullMode, VK_CULL_MODE_NONE);
        SET(FrontFace, VK_FRONT_FACE_CLOCKWISE);
        SET(DepthTestEnable, VK_TRUE);
        SET(DepthCompareOp, VK_COMPARE_OP_LESS);
        SET(DepthBiasEnable, VK_FALSE);
        SET(StencilTestEnable, VK_FALSE);
        SET(ColorBlendEnableEXT, 0, 1, &blends);
        SET(ColorWriteMaskEXT, 0, 1, &channels);
    }
#undef SET

    void draw_wall(VkCommandBuffer buffer) const {
        bind(buffer, plain_, viewport(0.1F, 0.1F), {{0, 0}, {area_.extent.width / 2, area_.extent.height}});
        vkCmdDraw(buffer, 3, 1, 0, 1);
    }

    void draw_shaded(VkCommandBuffer buffer) const {
        how_ == "objects" ? bind_shaders(buffer) : bind(buffer, shade_, viewport(0, 1), shaded_);
        if (how_ == "query-inside") {
            vkCmdBeginQuery(buffer, queries_, 0, 0);
        }
        vkCmdDraw(buffer, 3, 1, 0, 0);
        vkCmdDraw(buffer, 3, 1, 0, 1);
        if (how_ == "query-inside") {
            vkCmdEndQuery(buffer, queries_, 0);
        }
    }

    void draw_backdrop(VkCommandBuffer buffer) const {
        bind(buffer, plain_, viewport(0.9F, 0.9F), area_);
        vkCmdDraw(buffer, 3, 1, 0, 2);
    }

    void copy(VkCommandBuffer buffer, size_t index, VkImageAspectFlags aspect, VkDeviceSize offset) const {
        const VkBufferImageCopy whole{
            offset, 0, 0, {aspect, 0, 0, 1}, {}, {area_.extent.width, area_.extent.height, 1}};
        vkCmdCopyImageToBuffer(buffer, images_[index], general, picture_.handle, 1, &whole);
    }

    Worker& worker_;
    Device& device_;
    std::string how_;
    VkRect2D area_;
    VkRect2D shaded_;
    VkSampleCountFlagBits samples_;
    Buffer picture_;
    std::vector<VkImage> images_;  // The colour, the depth, and any that the colour is resolved to.
    std::vector<VkImageView> views_;
    VkRenderPass pass_{};
    VkFramebuffer framebuffer_{};
    VkPipeline plain_{};
    VkPipeline shade_{};
    std::array<VkShaderEXT, 2> shaders_{};
    VkQueryPool queries_{};
};

// "classic" records once. The others record each frame.
Checksum shading(const Arguments& arguments) {
    const std::string how = arguments.choice(
        0, {"classic", "secondary", "dynamic", "libraries", "objects", "multisample", "query-inside", "query-outside"});
    VkPhysicalDeviceGraphicsPipelineLibraryFeaturesEXT libraries{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT, nullptr, VK_TRUE};
    VkPhysicalDeviceShaderDemoteToHelperInvocationFeatures demote{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_DEMOTE_TO_HELPER_INVOCATION_FEATURES, nullptr, VK_TRUE};
    Needs needs{.dynamic_rendering = how == "dynamic" || how == "objects", .shader_object = how == "objects"};
    if (how == "libraries") {
        needs.extension = VK_EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION_NAME;
        needs.features = &libraries;
    } else if (how == "classic") {
        needs.extension = VK_EXT_SHADER_DEMOTE_TO_HELPER_INVOCATION_EXTENSION_NAME;
        needs.features = &demote;
    }
    Device device(needs);
    Worker worker(device);
    const auto code = [&](size_t index, std::span<const uint32_t> fallback) {
        return index < arguments.words.size() ? read_spirv(arguments.words[index])
                                              : std::vector(fallback.begin(), fallback.end());
    };
    ShadedScene scene(worker, how, arguments.number(4, Image::side), code(2, cover_vert), code(3, paint_frag));
    VkCommandBuffer reused = how == "classic" ? scene.record(0) : VK_NULL_HANDLE;
    Checksum checksum = 0;
    for (uint32_t frame = 0; frame < arguments.number(1, 4); ++frame) {
        worker.run({reused != VK_NULL_HANDLE ? reused : scene.record(one_time)});
        checksum = combine(checksum, scene.checksum());
    }
    return checksum;
}

}  // namespace

Scenarios shading_scenarios() {
    return {{"shading",
             "classic|secondary|dynamic|libraries|objects|multisample|query-inside|query-outside [FRAMES] [VERTEX.spv] "
             "[FRAGMENT.spv] [SIDE]",
             shading}};
}
