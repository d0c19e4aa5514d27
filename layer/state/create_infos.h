// What it takes to build one of the program's compute pipelines or shader objects again, with other code.
// Programs may destroy layouts once a pipeline is made, so the layer keeps equal ones of its own.
#pragma once

#include <vulkan/vulkan_core.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/device_table.h"
#include "common/mutex.h"
#include "state/bindable.h"

namespace vkpulse {

// Destroyed with its last reference.
template <typename Handle>
using Shared = std::shared_ptr<const Handle>;

// These are about the program's own call, not about what it builds.
inline constexpr uint32_t kFlagsOfTheCall = VK_PIPELINE_CREATE_DERIVATIVE_BIT |
                                            VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT |
                                            VK_PIPELINE_CREATE_EARLY_RETURN_ON_FAILURE_BIT;

// For a structure in a chain that the layer does not copy. Empty if a pipeline can do without it.
std::string obstacle_of_link(VkStructureType type);

struct SavedCreateInfo {
    Bindable original;
    std::string obstacle;  // Why it cannot be built again, if so.
    std::string entry_point;
    uint32_t flags = 0;
    uint32_t stage_flags = 0;
    VkShaderStageFlagBits stage = VK_SHADER_STAGE_COMPUTE_BIT;  // A shader object may have another.
    VkShaderStageFlags next_stages = 0;
    std::vector<VkSpecializationMapEntry> constants;
    std::vector<std::byte> constant_values;
    std::optional<VkPipelineCreateFlags2CreateInfo> flags2;
    std::optional<VkPipelineRobustnessCreateInfo> robustness;
    std::optional<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo> subgroup_size;
    Shared<VkPipelineLayout> layout;  // A shader object has none.
    VkPipelineLayoutCreateFlags layout_flags = 0;
    std::vector<Shared<VkDescriptorSetLayout>> set_layouts;
    std::vector<VkPushConstantRange> push_ranges;
};

class SavedCreateInfos {
  public:
    SavedCreateInfos(VkDevice device, const DeviceTable& next) : device_(device), next_(next) {}

    void add(VkDescriptorSetLayout handle, const VkDescriptorSetLayoutCreateInfo& info);
    void add(VkPipelineLayout handle, const VkPipelineLayoutCreateInfo& info);
    void add(VkPipeline handle, const VkComputePipelineCreateInfo& info);
    void add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info);
    void forget(VkObjectType type, uint64_t handle);

    // Takes the program's own layouts in place of equal ones, for what is built while the program's call lasts.
    void borrow_layouts(const VkComputePipelineCreateInfo& info);
    void borrow_layouts(const VkShaderCreateInfoEXT& info);

    [[nodiscard]] std::shared_ptr<const SavedCreateInfo> of(Bindable bound);
    // The layer's own equal of one of the program's, or null.
    [[nodiscard]] Shared<VkPipelineLayout> equal_layout(VkPipelineLayout handle);

    // The same, with only the first `kept_sets` of its set layouts and then `last`. Its `obstacle` tells of a failure.
    [[nodiscard]] SavedCreateInfo with_last_set(SavedCreateInfo saved, uint32_t kept_sets,
                                                Shared<VkDescriptorSetLayout> last) const;

    // Each is null if the driver refuses.
    [[nodiscard]] Shared<VkDescriptorSetLayout> set_layout(const VkDescriptorSetLayoutCreateInfo& info) const;
    [[nodiscard]] Shared<Bindable> build(const SavedCreateInfo& saved, std::span<const uint32_t> code,
                                         const std::string& entry_point) const;

  private:
    template <typename Object>
    void keep(VkObjectType type, uint64_t handle, std::shared_ptr<const Object> object);
    template <typename Object>
    std::shared_ptr<const Object> kept(VkObjectType type, uint64_t handle);

    [[nodiscard]] Shared<VkPipelineLayout> pipeline_layout(const VkPipelineLayoutCreateInfo& info) const;
    [[nodiscard]] VkPipeline build_pipeline(const SavedCreateInfo& saved, VkPipelineShaderStageCreateInfo stage,
                                            std::span<const uint32_t> code) const;
    [[nodiscard]] VkShaderEXT build_shader(const SavedCreateInfo& saved, const VkPipelineShaderStageCreateInfo& stage,
                                           std::span<const uint32_t> code) const;

    VkDevice device_;
    const DeviceTable& next_;
    Mutex mutex_;
    std::map<std::pair<VkObjectType, uint64_t>, std::shared_ptr<const void>> kept_;
};

}  // namespace vkpulse
