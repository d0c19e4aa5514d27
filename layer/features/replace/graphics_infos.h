// What it takes to build the program's graphics pipelines and shader objects again, with other code in one stage.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/chain.h"
#include "control/replace_order.h"
#include "features/replace/render_passes.h"
#include "state/bound_graphics.h"
#include "state/create_infos.h"
#include "state/descriptors/shared_map.h"

namespace vkpulse {

class Device;

struct SavedShader {
    SavedShader(const void* words, size_t bytes);

    std::vector<uint32_t> code;
    bool writes_memory;
};

// What a draw does beside running its shaders. A set of shader objects has all its state dynamic.
struct DrawTraits {
    std::string obstacle;  // Why it cannot be built again, if so.
    bool writes_memory = false;
    bool discards = false;  // It rasterises nothing.
    bool alpha_to_coverage = false;
    bool dynamic_alpha_to_coverage = false;
    bool dynamic_depth_write = false;
    bool dynamic_stencil_mask = false;

    void add(const DrawTraits& part);
};

// A pipeline or a library.
struct SavedGraphics {
    DrawTraits traits;
    Arena arena;
    VkGraphicsPipelineCreateInfo info{};  // Without modules and libraries.
    std::vector<std::shared_ptr<const SavedShader>> shaders;
    std::vector<std::shared_ptr<const SavedGraphics>> libraries;
    Shared<VkPipelineLayout> layout;
    std::shared_ptr<const SavedRenderPass> render_pass;
};

class GraphicsInfos {
  public:
    explicit GraphicsInfos(const Device& device) : device_(device) {}

    void add(VkPipeline handle, const VkGraphicsPipelineCreateInfo& info);
    void add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info);

    [[nodiscard]] DrawTraits traits_of(const BoundGraphics& bound) const;
    // Lasts as long as what is bound. Null if that is unknown.
    [[nodiscard]] std::shared_ptr<const void> owner_of(const BoundGraphics& bound) const;
    // For what has no obstacle. Null if the driver refuses.
    [[nodiscard]] Shared<BoundGraphics> build(const BoundGraphics& bound, const Substitute& substitute) const;

    SharedMap<const SavedShader> modules;
    SharedMap<const SavedShader> shaders;
    SharedMap<const SavedGraphics> pipelines;
    SharedMap<const SavedRenderPass> render_passes;

  private:
    struct Built;

    VkPipeline build(const std::shared_ptr<const SavedGraphics>& saved, const Substitute& substitute,
                     Built& built) const;

    const Device& device_;
};

void bind_graphics(const DeviceTable& next, VkCommandBuffer command_buffer, const BoundGraphics& bound);

}  // namespace vkpulse
