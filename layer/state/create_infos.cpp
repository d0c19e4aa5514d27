#include "state/create_infos.h"

#include <type_traits>
#include <utility>

#include "common/handle_map.h"

namespace vkpulse {
namespace {

template <typename Handle, typename Destroy>
Shared<Handle> share(Handle handle, const Destroy& destroy) {
    static_assert(std::is_nothrow_copy_constructible_v<Destroy>, "shared_ptr copies it where nothing may throw");
    const Handle* boxed = nullptr;
    try {
        boxed = new Handle(handle);
    } catch (...) {
        destroy(handle);
        throw;
    }
    return Shared<Handle>(boxed, [destroy](const Handle* kept) {
        destroy(*kept);
        delete kept;
    });
}

template <typename Structure>
void copy_link(std::optional<Structure>& copy, const VkBaseInStructure* link) {
    copy = *reinterpret_cast<const Structure*>(link);
    copy->pNext = nullptr;
}

void read_chain(SavedCreateInfo& saved, const void* chain) {
    for (const auto* link = static_cast<const VkBaseInStructure*>(chain); link != nullptr; link = link->pNext) {
        switch (link->sType) {
            case VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO:
                copy_link(saved.flags2, link);
                break;
            case VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO:
                copy_link(saved.robustness, link);
                break;
            case VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO:
                copy_link(saved.subgroup_size, link);
                break;
            default:
                if (std::string obstacle = obstacle_of_link(link->sType); !obstacle.empty())
                    saved.obstacle = std::move(obstacle);
        }
    }
}

void read_stage(SavedCreateInfo& saved, const char* entry_point, const VkSpecializationInfo* specialization) {
    saved.entry_point = entry_point != nullptr ? entry_point : "";
    if (specialization == nullptr || specialization->mapEntryCount == 0) return;
    const auto* values = static_cast<const std::byte*>(specialization->pData);
    saved.constants.assign(specialization->pMapEntries, specialization->pMapEntries + specialization->mapEntryCount);
    saved.constant_values.assign(values, values + specialization->dataSize);
}

}  // namespace

std::string obstacle_of_link(VkStructureType type) {
    switch (type) {
        case VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO:
        case VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT:
        case VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO:
        case VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_MODULE_IDENTIFIER_CREATE_INFO_EXT:
        case VK_STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR:
            return {};
        default:
            return "its pipeline was made with a structure that the layer cannot repeat (type " + std::to_string(type) +
                   ")";
    }
}

template <typename Object>
void SavedCreateInfos::keep(VkObjectType type, uint64_t handle, std::shared_ptr<const Object> object) {
    const std::scoped_lock lock(mutex_);
    kept_[{type, handle}] = std::move(object);
}

template <typename Object>
std::shared_ptr<const Object> SavedCreateInfos::kept(VkObjectType type, uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = kept_.find({type, handle});
    return found != kept_.end() ? std::static_pointer_cast<const Object>(found->second) : nullptr;
}

void SavedCreateInfos::forget(VkObjectType type, uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    kept_.erase({type, handle});
}

void SavedCreateInfos::borrow_layouts(const VkComputePipelineCreateInfo& info) {
    const SavedCreateInfo common{.layout = std::make_shared<const VkPipelineLayout>(info.layout)};
    keep(VK_OBJECT_TYPE_PIPELINE_LAYOUT, handle_bits(info.layout), std::make_shared<const SavedCreateInfo>(common));
}

void SavedCreateInfos::borrow_layouts(const VkShaderCreateInfoEXT& info) {
    for (VkDescriptorSetLayout layout : std::span(info.pSetLayouts, info.setLayoutCount)) {
        keep(VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, handle_bits(layout),
             std::make_shared<const VkDescriptorSetLayout>(layout));
    }
}

std::shared_ptr<const SavedCreateInfo> SavedCreateInfos::of(Bindable bound) {
    return bound.shader != VK_NULL_HANDLE ? kept<SavedCreateInfo>(VK_OBJECT_TYPE_SHADER_EXT, handle_bits(bound.shader))
                                          : kept<SavedCreateInfo>(VK_OBJECT_TYPE_PIPELINE, handle_bits(bound.pipeline));
}

Shared<VkPipelineLayout> SavedCreateInfos::equal_layout(VkPipelineLayout handle) {
    const std::shared_ptr saved = kept<SavedCreateInfo>(VK_OBJECT_TYPE_PIPELINE_LAYOUT, handle_bits(handle));
    return saved ? saved->layout : nullptr;
}

Shared<VkDescriptorSetLayout> SavedCreateInfos::set_layout(const VkDescriptorSetLayoutCreateInfo& info) const {
    VkDescriptorSetLayout own = VK_NULL_HANDLE;
    if (next_.CreateDescriptorSetLayout(device_, &info, next_.allocator, &own) != VK_SUCCESS) return nullptr;
    return share(own, [this](auto layout) { next_.DestroyDescriptorSetLayout(device_, layout, next_.allocator); });
}

Shared<VkPipelineLayout> SavedCreateInfos::pipeline_layout(const VkPipelineLayoutCreateInfo& info) const {
    VkPipelineLayout own = VK_NULL_HANDLE;
    if (next_.CreatePipelineLayout(device_, &info, next_.allocator, &own) != VK_SUCCESS) return nullptr;
    return share(own, [this](auto layout) { next_.DestroyPipelineLayout(device_, layout, next_.allocator); });
}

SavedCreateInfo SavedCreateInfos::with_last_set(SavedCreateInfo saved, uint32_t kept_sets,
                                                Shared<VkDescriptorSetLayout> last) const {
    saved.set_layouts.resize(kept_sets);
    saved.set_layouts.push_back(std::move(last));
    std::vector<VkDescriptorSetLayout> handles;
    for (const auto& layout : saved.set_layouts) {
        if (!layout) return {.obstacle = "the layer could not repeat one of its set layouts"};
        handles.push_back(*layout);
    }
    saved.layout = pipeline_layout({VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, saved.layout_flags,
                                    static_cast<uint32_t>(handles.size()), handles.data(),
                                    static_cast<uint32_t>(saved.push_ranges.size()), saved.push_ranges.data()});
    if (!saved.layout) saved.obstacle = "the driver refused a layout with one more descriptor set";
    return saved;
}

void SavedCreateInfos::add(VkDescriptorSetLayout handle, const VkDescriptorSetLayoutCreateInfo& info) {
    keep(VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, handle_bits(handle), set_layout(info));
}

// It is kept as the part of a SavedCreateInfo that all its pipelines have in common.
void SavedCreateInfos::add(VkPipelineLayout handle, const VkPipelineLayoutCreateInfo& info) {
    SavedCreateInfo saved{
        .layout = pipeline_layout(info),
        .layout_flags = info.flags,
        .push_ranges = {info.pPushConstantRanges, info.pPushConstantRanges + info.pushConstantRangeCount}};
    for (VkDescriptorSetLayout layout : std::span(info.pSetLayouts, info.setLayoutCount)) {
        saved.set_layouts.push_back(
            kept<VkDescriptorSetLayout>(VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, handle_bits(layout)));
    }
    keep(VK_OBJECT_TYPE_PIPELINE_LAYOUT, handle_bits(handle),
         std::make_shared<const SavedCreateInfo>(std::move(saved)));
}

void SavedCreateInfos::add(VkPipeline handle, const VkComputePipelineCreateInfo& info) {
    const std::shared_ptr common = kept<SavedCreateInfo>(VK_OBJECT_TYPE_PIPELINE_LAYOUT, handle_bits(info.layout));
    SavedCreateInfo saved = common ? *common : SavedCreateInfo{};
    saved.original = {.pipeline = handle};
    saved.flags = info.flags & ~kFlagsOfTheCall;
    saved.stage_flags = info.stage.flags;
    if (!saved.layout) saved.obstacle = "its pipeline has no layout that the layer could repeat";
    read_stage(saved, info.stage.pName, info.stage.pSpecializationInfo);
    read_chain(saved, info.pNext);
    read_chain(saved, info.stage.pNext);
    if (saved.flags2) saved.flags2->flags &= ~VkPipelineCreateFlags2{kFlagsOfTheCall};
    const VkPipelineCreateFlags2 flags = saved.flags2 ? saved.flags2->flags : saved.flags;
    if ((flags & VK_PIPELINE_CREATE_INDIRECT_BINDABLE_BIT_NV) != 0) saved.obstacle = "the GPU itself binds it";
    keep(VK_OBJECT_TYPE_PIPELINE, handle_bits(handle), std::make_shared<const SavedCreateInfo>(std::move(saved)));
}

void SavedCreateInfos::add(VkShaderEXT handle, const VkShaderCreateInfoEXT& info) {
    SavedCreateInfo saved{
        .original = {.shader = handle},
        .flags = info.flags & ~VK_SHADER_CREATE_LINK_STAGE_BIT_EXT,
        .stage = info.stage,
        .next_stages = info.nextStage,
        .push_ranges = {info.pPushConstantRanges, info.pPushConstantRanges + info.pushConstantRangeCount}};
    for (VkDescriptorSetLayout layout : std::span(info.pSetLayouts, info.setLayoutCount)) {
        saved.set_layouts.push_back(
            kept<VkDescriptorSetLayout>(VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, handle_bits(layout)));
        if (!saved.set_layouts.back()) saved.obstacle = "the layer could not repeat one of its set layouts";
    }
    if (info.codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT) read_stage(saved, info.pName, info.pSpecializationInfo);
    read_chain(saved, info.pNext);
    keep(VK_OBJECT_TYPE_SHADER_EXT, handle_bits(handle), std::make_shared<const SavedCreateInfo>(std::move(saved)));
}

Shared<Bindable> SavedCreateInfos::build(const SavedCreateInfo& saved, std::span<const uint32_t> code,
                                         const std::string& entry_point) const {
    const VkSpecializationInfo specialization{static_cast<uint32_t>(saved.constants.size()), saved.constants.data(),
                                              saved.constant_values.size(), saved.constant_values.data()};
    const VkPipelineShaderStageCreateInfo stage{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
        .pNext = saved.subgroup_size ? &*saved.subgroup_size : nullptr,
        .flags = saved.stage_flags,
        .stage = saved.stage,
        .pName = (entry_point.empty() ? saved.entry_point : entry_point).c_str(),
        .pSpecializationInfo = saved.constants.empty() ? nullptr : &specialization};
    // Before Vulkan 1.3, a layout and its set layouts must outlast its pipeline.
    const auto layouts = std::make_shared<const SavedCreateInfo>(saved);
    const Bindable built = saved.original.shader != VK_NULL_HANDLE
                               ? Bindable{.shader = build_shader(saved, stage, code)}
                               : Bindable{.pipeline = build_pipeline(saved, stage, code)};
    if (built.pipeline == VK_NULL_HANDLE && built.shader == VK_NULL_HANDLE) return nullptr;
    return share(built, [this, layouts](Bindable own) {
        if (own.pipeline != VK_NULL_HANDLE) next_.DestroyPipeline(device_, own.pipeline, next_.allocator);
        if (own.shader != VK_NULL_HANDLE) next_.DestroyShaderEXT(device_, own.shader, next_.allocator);
    });
}

VkPipeline SavedCreateInfos::build_pipeline(const SavedCreateInfo& saved, VkPipelineShaderStageCreateInfo stage,
                                            std::span<const uint32_t> code) const {
    const VkShaderModuleCreateInfo module{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, code.size_bytes(),
                                          code.data()};
    if (next_.CreateShaderModule(device_, &module, next_.allocator, &stage.module) != VK_SUCCESS) return VK_NULL_HANDLE;
    VkComputePipelineCreateInfo info{
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, nullptr, saved.flags, stage, *saved.layout, {}, -1};
    auto flags2 = saved.flags2;
    auto robustness = saved.robustness;
    if (flags2) flags2->pNext = std::exchange(info.pNext, &*flags2);
    if (robustness) robustness->pNext = std::exchange(info.pNext, &*robustness);
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result = next_.CreateComputePipelines(device_, VK_NULL_HANDLE, 1, &info, next_.allocator, &pipeline);
    next_.DestroyShaderModule(device_, stage.module, next_.allocator);
    return result == VK_SUCCESS ? pipeline : VK_NULL_HANDLE;
}

VkShaderEXT SavedCreateInfos::build_shader(const SavedCreateInfo& saved, const VkPipelineShaderStageCreateInfo& stage,
                                           std::span<const uint32_t> code) const {
    std::vector<VkDescriptorSetLayout> layouts;
    layouts.reserve(saved.set_layouts.size());
    for (const auto& layout : saved.set_layouts) layouts.push_back(*layout);
    const VkShaderCreateInfoEXT info{.sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
                                     .pNext = stage.pNext,
                                     .flags = saved.flags,
                                     .stage = stage.stage,
                                     .nextStage = saved.next_stages,
                                     .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
                                     .codeSize = code.size_bytes(),
                                     .pCode = code.data(),
                                     .pName = stage.pName,
                                     .setLayoutCount = static_cast<uint32_t>(layouts.size()),
                                     .pSetLayouts = layouts.data(),
                                     .pushConstantRangeCount = static_cast<uint32_t>(saved.push_ranges.size()),
                                     .pPushConstantRanges = saved.push_ranges.data(),
                                     .pSpecializationInfo = stage.pSpecializationInfo};
    VkShaderEXT shader = VK_NULL_HANDLE;
    return next_.CreateShadersEXT(device_, 1, &info, next_.allocator, &shader) == VK_SUCCESS ? shader : VK_NULL_HANDLE;
}

}  // namespace vkpulse
