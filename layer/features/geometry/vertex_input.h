// How many primitives a draw's vertices make, and how many bytes each takes from vertex buffers.
#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdint>
#include <span>

#include "common/handle_map.h"

namespace vkpulse {

struct VertexInput {
    static constexpr uint32_t kBindings = 32;

    // `libraries` has those that the pipeline may be linked from.
    static VertexInput of(const VkGraphicsPipelineCreateInfo& info, const HandleMap<VertexInput, 10>& libraries);

    template <typename Binding, typename Attribute>
    void describe(std::span<const Binding> bindings, std::span<const Attribute> attributes) {
        uint32_t read = 0;
        for (const Attribute& attribute : attributes)
            read |= attribute.binding < kBindings ? 1U << attribute.binding : 0;
        per_vertex = 0;
        for (const Binding& binding : bindings) {
            if (binding.binding >= kBindings) continue;
            strides[binding.binding] = binding.stride;
            if (binding.inputRate == VK_VERTEX_INPUT_RATE_VERTEX) per_vertex |= read & (1U << binding.binding);
        }
    }

    std::array<uint32_t, kBindings> strides{};
    uint32_t per_vertex = 0;  // The bindings that advance with each vertex, and that some attribute reads.
    VkPrimitiveTopology topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST;
    uint32_t patch_points = 0;
    bool described = false;
    bool dynamic_layout = false;
    bool dynamic_strides = false;
    bool dynamic_topology = false;
    bool dynamic_patch_points = false;
};

// What a command buffer has bound and set.
struct VertexState {
    struct Source {
        VkBuffer buffer = VK_NULL_HANDLE;
        VkDeviceSize offset = 0;  // Without a buffer, an address.
    };

    void use_shader_objects();
    [[nodiscard]] uint64_t primitives(uint64_t vertices) const;
    [[nodiscard]] uint32_t bytes_per_vertex() const;

    VertexInput pipeline;
    VertexInput dynamic;
    std::array<Source, VertexInput::kBindings> sources{};
};

}  // namespace vkpulse
