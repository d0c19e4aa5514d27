// One pass with three pipelines, "light", "medium" and "heavy", whose fragments cost 1:3:6. Only "heavy" blends.
// Each has the same number of draws, of one square cell each, under a label with its name inside the label "scene".
#include <algorithm>
#include <cstdio>

#include "scenarios/graphics.h"
#include "scenarios/scenario.h"

namespace {

constexpr auto cell_vert = std::to_array<uint32_t>({
#include "cell.vert.inc"
});
constexpr auto cell_mesh = std::to_array<uint32_t>({
#include "cell.mesh.inc"
});
constexpr auto material_frag = std::to_array<uint32_t>({
#include "material.frag.inc"
});

constexpr std::array material_names{"light", "medium", "heavy"};
constexpr std::array material_costs{1U, 3U, 6U};
constexpr uint32_t heavy = 2;

#define CALL(name, ...) device_.function<PFN_vk##name>("vk" #name)(__VA_ARGS__)

class Materials {
  public:
    explicit Materials(const Arguments& arguments)
        : how_(arguments.choice(0, {"reused", "one-time", "rerecorded", "interleaved", "secondaries",
                                    "one-time-secondaries", "subpasses", "multiview", "multisampled", "suspended",
                                    "indirect", "multi", "libraries", "objects", "mesh", "queried", "twice"})),
          draws_(arguments.number(1, 2)),
          frames_(arguments.number(2, 4)),
          side_(arguments.number(3, 32)),
          cells_(arguments.number(4, 1)),
          rounds_(arguments.number(5, 4)),
          dynamic_(is("suspended") || is("objects") || is("libraries")),
          views_(is("multiview") ? 2 : 1),
          samples_(is("multisampled") ? VK_SAMPLE_COUNT_4_BIT : VK_SAMPLE_COUNT_1_BIT),
          device_(needs()),
          worker_(device_),
          image_(device_, views_, Image::colour, samples_, side_),
          indirect_(device_, 2 * sizeof(VkDrawIndirectCommand), Memory::host, VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT) {
        std::ranges::copy(std::array{6U, 1U, 0U, 0U}, indirect_.words.begin());
        view_ = device_.create(vkCreateImageView, vkDestroyImageView,
                               {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                .image = image_.handle,
                                .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY,
                                .format = Image::colour,
                                .subresourceRange = image_.range});
        queries_ = device_.create(
            vkCreateQueryPool, vkDestroyQueryPool,
            {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_OCCLUSION, .queryCount = 1});
        if (!dynamic_) create_pass();
        for (uint32_t material = 0; material < material_names.size(); ++material) create_material(material);
    }

    Checksum run() {
        Commands preparing = worker_.begin(one_time);
        image_.enter_layout(preparing.buffer);
        worker_.run({preparing.end()});

        std::vector<VkCommandBuffer> batch;
        auto began = std::chrono::steady_clock::now();
        for (uint32_t frame = 0; frame < frames_; ++frame) {
            if (frame == 1) began = std::chrono::steady_clock::now();
            if (frame == 0 || how_.starts_with("one-time") || is("rerecorded")) batch = record();
            worker_.run(batch);
        }
        std::printf("seconds %f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());

        if (is("multisampled")) return 0;
        const Buffer picture(device_, VkDeviceSize{side_} * side_ * views_ * 4);
        Commands reading = worker_.begin(one_time);
        image_.copy_to(reading.buffer, picture);
        worker_.run({reading.finish()});
        return picture.checksum();
    }

  private:
    [[nodiscard]] bool is(const char* how) const { return how_ == how; }

    Needs needs() {
        Needs needs{.dynamic_rendering = dynamic_, .multiview = views_ > 1, .shader_object = is("objects")};
        const auto extend = [&](const char* name, auto& features) {
            needs.extension = name;
            needs.features = &features;
        };
        if (is("multi")) extend(VK_EXT_MULTI_DRAW_EXTENSION_NAME, multi_draw_);
        if (is("libraries")) extend(VK_EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION_NAME, libraries_);
        if (is("mesh")) extend(VK_EXT_MESH_SHADER_EXTENSION_NAME, mesh_);
        return needs;
    }

    void create_pass() {
        const VkAttachmentDescription attachment{.format = Image::colour,
                                                 .samples = samples_,
                                                 .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
                                                 .initialLayout = Image::layout,
                                                 .finalLayout = Image::layout};
        const VkAttachmentReference reference{0, Image::layout};
        const std::vector<VkSubpassDescription> subpasses(is("subpasses") ? 2 : 1,
                                                          {.colorAttachmentCount = 1, .pColorAttachments = &reference});
        constexpr VkPipelineStageFlags output = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT;
        constexpr VkAccessFlags written = VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT;
        const VkSubpassDependency order{0, 1, output, output, written, written | VK_ACCESS_COLOR_ATTACHMENT_READ_BIT};
        constexpr uint32_t both = 3;
        const VkRenderPassMultiviewCreateInfo multiview{
            .sType = VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO, .subpassCount = 1, .pViewMasks = &both};
        pass_ = device_.create(vkCreateRenderPass, vkDestroyRenderPass,
                               {VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO, views_ > 1 ? &multiview : nullptr, 0, 1,
                                &attachment, count_of(subpasses), subpasses.data(), count_of(subpasses) - 1, &order});
        framebuffer_ =
            device_.create(vkCreateFramebuffer, vkDestroyFramebuffer,
                           {VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO, nullptr, 0, pass_, 1, &view_, side_, side_, 1});
    }

    void create_material(uint32_t material) {
        const std::array values{rounds_ * material_costs.at(material), cells_};
        const std::array<VkSpecializationMapEntry, 2> entries{{{0, 0, 4}, {1, 4, 4}}};
        const VkSpecializationInfo rounds{1, entries.data(), sizeof values, values.data()};
        const VkSpecializationInfo cells{1, &entries[1], sizeof values, values.data()};
        if (is("objects")) {
            shaders_.at(material) = {create_shader(VK_SHADER_STAGE_VERTEX_BIT, cell_vert, cells),
                                     device_.named(VK_OBJECT_TYPE_SHADER_EXT,
                                                   create_shader(VK_SHADER_STAGE_FRAGMENT_BIT, material_frag, rounds),
                                                   material_names.at(material))};
            return;
        }
        std::array stages{is("mesh") ? create_stage(device_, VK_SHADER_STAGE_MESH_BIT_EXT, cell_mesh)
                                     : create_stage(device_, VK_SHADER_STAGE_VERTEX_BIT, cell_vert),
                          create_stage(device_, VK_SHADER_STAGE_FRAGMENT_BIT, material_frag)};
        stages[0].pSpecializationInfo = &cells;
        stages[1].pSpecializationInfo = &rounds;
        GraphicsState state(device_, stages, pass_, side_);
        state.multisample.rasterizationSamples = samples_;
        // Without its alpha, or a driver could skip whatever an opaque draw hides.
        state.blending = {.blendEnable = material == heavy ? VK_TRUE : VK_FALSE,
                          .srcColorBlendFactor = VK_BLEND_FACTOR_SRC_ALPHA,
                          .dstColorBlendFactor = VK_BLEND_FACTOR_SRC_ALPHA,
                          .colorWriteMask = 0x7};
        state.info.subpass = is("subpasses") && material == heavy ? 1U : 0U;
        VkPipeline pipeline = (is("libraries") ? link_graphics : create_graphics)(device_, state.info);
        pipelines_.at(material) = device_.named(VK_OBJECT_TYPE_PIPELINE, pipeline, material_names.at(material));
    }

    VkShaderEXT create_shader(VkShaderStageFlagBits stage, std::span<const uint32_t> code,
                              const VkSpecializationInfo& constants) {
        const VkShaderCreateInfoEXT info{
            .sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
            .stage = stage,
            .nextStage = stage == VK_SHADER_STAGE_VERTEX_BIT ? VkShaderStageFlags{VK_SHADER_STAGE_FRAGMENT_BIT} : 0,
            .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
            .codeSize = code.size_bytes(),
            .pCode = code.data(),
            .pName = "main",
            .pSpecializationInfo = &constants};
        VkShaderEXT shader{};
        check(vkCreateShadersEXT(device_.handle, 1, &info, nullptr, &shader));
        return device_.own(shader, vkDestroyShaderEXT);
    }

    [[nodiscard]] VkRect2D area() const { return {{0, 0}, {side_, side_}}; }
    [[nodiscard]] VkViewport viewport() const {
        return {0, 0, static_cast<float>(side_), static_cast<float>(side_), 0, 1};
    }

    void bind(VkCommandBuffer buffer, uint32_t material) {
        if (!is("objects")) return vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_GRAPHICS, pipelines_.at(material));
        constexpr std::array stages{VK_SHADER_STAGE_VERTEX_BIT, VK_SHADER_STAGE_FRAGMENT_BIT};
        vkCmdBindShadersEXT(buffer, count_of(stages), stages.data(), shaders_.at(material).data());
        const VkViewport whole = viewport();
        const VkRect2D scissor = area();
        const VkSampleMask all_samples = ~0U;
        const VkBool32 blends = material == heavy ? VK_TRUE : VK_FALSE;
        const VkColorBlendEquationEXT fade{VK_BLEND_FACTOR_SRC_ALPHA, VK_BLEND_FACTOR_SRC_ALPHA};
        const VkColorComponentFlags written = 0x7;
        CALL(CmdSetViewportWithCount, buffer, 1, &whole);
        CALL(CmdSetScissorWithCount, buffer, 1, &scissor);
        CALL(CmdSetVertexInputEXT, buffer, 0, nullptr, 0, nullptr);
        CALL(CmdSetPrimitiveTopology, buffer, VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
        CALL(CmdSetPolygonModeEXT, buffer, VK_POLYGON_MODE_FILL);
        CALL(CmdSetCullMode, buffer, VK_CULL_MODE_NONE);
        CALL(CmdSetRasterizationSamplesEXT, buffer, samples_);
        CALL(CmdSetSampleMaskEXT, buffer, samples_, &all_samples);
        CALL(CmdSetColorBlendEnableEXT, buffer, 0, 1, &blends);
        CALL(CmdSetColorBlendEquationEXT, buffer, 0, 1, &fade);
        CALL(CmdSetColorWriteMaskEXT, buffer, 0, 1, &written);
        for (const char* name : {"vkCmdSetPrimitiveRestartEnable", "vkCmdSetRasterizerDiscardEnable",
                                 "vkCmdSetAlphaToCoverageEnableEXT", "vkCmdSetDepthTestEnable",
                                 "vkCmdSetDepthWriteEnable", "vkCmdSetDepthBiasEnable", "vkCmdSetStencilTestEnable"}) {
            device_.function<PFN_vkCmdSetDepthTestEnable>(name)(buffer, VK_FALSE);
        }
    }

    void draw(VkCommandBuffer buffer, uint32_t cell) {
        constexpr std::array<VkMultiDrawInfoEXT, 2> halves{{{0, 3}, {3, 3}}};
        switch (command_) {
            case Command::indirect:
                return vkCmdDrawIndirect(buffer, indirect_.handle, 0, 1, 0);
            case Command::multi:
                return CALL(CmdDrawMultiEXT, buffer, 2, halves.data(), 1, cell, sizeof halves[0]);
            case Command::mesh:
                return CALL(CmdDrawMeshTasksEXT, buffer, 1, 1, 1);
            default:
                vkCmdDraw(buffer, 6, 1, 0, cell);
        }
    }

    static void label(VkCommandBuffer buffer, const char* text) {
        const VkDebugUtilsLabelEXT label{VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, nullptr, text};
        vkCmdBeginDebugUtilsLabelEXT(buffer, &label);
    }

    void paint(VkCommandBuffer buffer, uint32_t material) {
        const bool queried = is("queried") && material == heavy;
        label(buffer, material_names.at(material));
        bind(buffer, material);
        for (uint32_t i = 0; i < draws_; ++i) {
            if (queried && i == 1) vkCmdBeginQuery(buffer, queries_, 0, 0);
            draw(buffer, (material * draws_) + i);
            if (queried && i == 1) vkCmdEndQuery(buffer, queries_, 0);
        }
        vkCmdEndDebugUtilsLabelEXT(buffer);
    }

    void begin_pass(VkCommandBuffer buffer, VkRenderingFlags flags = 0) const {
        constexpr VkClearValue black{};
        const VkRenderPassBeginInfo classic{
            VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO, nullptr, pass_, framebuffer_, area(), 1, &black};
        const bool secondaries = how_.ends_with("secondaries");
        if (!dynamic_) {
            return vkCmdBeginRenderPass(
                buffer, &classic,
                secondaries ? VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS : VK_SUBPASS_CONTENTS_INLINE);
        }
        const VkRenderingAttachmentInfo attachment{.sType = VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO,
                                                   .imageView = view_,
                                                   .imageLayout = Image::layout,
                                                   .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR};
        const VkRenderingInfo info{VK_STRUCTURE_TYPE_RENDERING_INFO, nullptr, flags, area(), 1, 0, 1, &attachment};
        vkCmdBeginRendering(buffer, &info);
    }

    VkCommandBuffer record_secondary(uint32_t material, VkCommandBufferUsageFlags flags) {
        Commands secondary =
            worker_.begin_secondary(flags | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT, {.renderPass = pass_});
        paint(secondary.buffer, material);
        return secondary.end();
    }

    std::vector<VkCommandBuffer> record() {
        const VkCommandBufferUsageFlags flags = how_.starts_with("one-time") ? one_time : 0;
        std::vector<VkCommandBuffer> batch;
        Commands commands = worker_.begin(primary_, is("twice") ? simultaneous : flags);
        vkCmdResetQueryPool(commands.buffer, queries_, 0, 1);
        label(commands.buffer, "scene");
        begin_pass(commands.buffer, is("suspended") ? VK_RENDERING_SUSPENDING_BIT : 0);
        for (uint32_t i = 0; is("interleaved") && i < draws_ * material_names.size(); ++i) {
            bind(commands.buffer, i % material_names.size());
            draw(commands.buffer, i);
        }
        for (uint32_t material = 0; !is("interleaved") && material < material_names.size(); ++material) {
            if (material == heavy && is("subpasses")) CALL(CmdNextSubpass, commands.buffer, VK_SUBPASS_CONTENTS_INLINE);
            if (material == heavy && is("suspended")) {
                vkCmdEndRendering(commands.buffer);
                batch.push_back(commands.end());
                commands = worker_.begin();
                begin_pass(commands.buffer, VK_RENDERING_RESUMING_BIT);
            }
            if (how_.ends_with("secondaries")) {
                commands.execute({record_secondary(material, flags)});
            } else {
                paint(commands.buffer, material);
            }
        }
        dynamic_ ? vkCmdEndRendering(commands.buffer) : vkCmdEndRenderPass(commands.buffer);
        vkCmdEndDebugUtilsLabelEXT(commands.buffer);
        batch.insert(batch.end(), is("twice") ? 2 : 1, commands.finish());
        return batch;
    }

    enum class Command : uint8_t { direct, indirect, multi, mesh };

    const std::string how_;
    const uint32_t draws_;  // of each pipeline
    const uint32_t frames_;
    const uint32_t side_;
    const uint32_t cells_;  // across
    const uint32_t rounds_;
    const bool dynamic_;
    const uint32_t views_;
    const VkSampleCountFlagBits samples_;
    const Command command_ = is("indirect")
                                 ? Command::indirect
                                 : (is("multi") ? Command::multi : (is("mesh") ? Command::mesh : Command::direct));
    VkPhysicalDeviceMultiDrawFeaturesEXT multi_draw_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MULTI_DRAW_FEATURES_EXT, nullptr,
                                                     VK_TRUE};
    VkPhysicalDeviceGraphicsPipelineLibraryFeaturesEXT libraries_{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT, nullptr, VK_TRUE};
    VkPhysicalDeviceMeshShaderFeaturesEXT mesh_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MESH_SHADER_FEATURES_EXT,
                                                .meshShader = VK_TRUE};
    Device device_;
    Worker worker_;
    Image image_;
    Buffer indirect_;
    VkCommandBuffer primary_ = worker_.allocate();
    VkImageView view_{};
    VkQueryPool queries_{};
    VkRenderPass pass_{};
    VkFramebuffer framebuffer_{};
    std::array<VkPipeline, 3> pipelines_{};
    std::array<std::array<VkShaderEXT, 2>, 3> shaders_{};
};

#undef CALL

}  // namespace

Scenarios draw_scenarios() {
    return {{"materials", "HOW [DRAWS [FRAMES [SIDE [CELLS [ROUNDS]]]]]",
             [](const Arguments& arguments) { return Materials(arguments).run(); }}};
}
