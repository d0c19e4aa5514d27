// The hooks behind core/tracking.h: how pipelines were made, and what descriptors name.
#include "core/tracking.h"
#include "core/wrapping.h"

namespace vkpulse {
namespace {

constexpr auto kAddLayoutOrPipeline = [](Device& device, auto object, const auto& info) {
    Tracking& tracking = Tracking::of(device);
    if (tracking.saves_create_infos) tracking.create_infos.add(object, info);
    tracking.descriptors.add(object, info);
};

constexpr auto kAddResource = [](Device& device, auto object, const auto& info) {
    Tracking::of(device).resources.add(object, info);
};

constexpr auto kAddTemplate = [](Device& device, auto object, const auto& info) {
    Tracking::of(device).descriptors.add(object, info);
};

template <VkObjectType Type>
constexpr auto kRemove = [](Device& device, auto object) {
    Tracking& tracking = Tracking::of(device);
    tracking.create_infos.forget(Type, handle_bits(object));
    tracking.descriptors.remove(Type, handle_bits(object));
    tracking.resources.remove(Type, handle_bits(object));
};

// A call that fails may still have made some: the others' handles are null.
template <typename Info, typename Handle>
void add_all(Device& device, uint32_t count, const Info* infos, const Handle* created) {
    guarded([&] {
        for (uint32_t i = 0; i < count; ++i) {
            if (created[i] != VK_NULL_HANDLE) kAddLayoutOrPipeline(device, created[i], infos[i]);
        }
    });
}

VkResult CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                VkPipeline* created) {
    Device& device = Device::of(handle);
    const VkResult result =
        inner<&DeviceTable::CreateComputePipelines>(device)(handle, cache, count, infos, allocator, created);
    add_all(device, count, infos, created);
    return result;
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* created) {
    Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::CreateShadersEXT>(device)(handle, count, infos, allocator, created);
    add_all(device, count, infos, created);
    return result;
}

// Calls `Note(tracking, arguments...)` before the driver gets the command.
template <auto Command, auto Note, typename... Arguments>
auto before(VkDevice handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    guarded([&] { Note(Tracking::of(device), arguments...); });
    return inner<Command>(device)(handle, arguments...);
}

template <auto Command, auto Note, typename... Arguments>
VkResult on_success(VkDevice handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<Command>(device)(handle, arguments...);
    if (result >= VK_SUCCESS) guarded([&] { Note(Tracking::of(device), arguments...); });
    return result;
}

template <typename Info>
constexpr auto kBind = [](Tracking& tracking, auto object, VkDeviceMemory memory, VkDeviceSize offset) {
    tracking.resources.bind(Info{{}, nullptr, object, memory, offset});
};

constexpr auto kBindAll = [](Tracking& tracking, uint32_t count, const auto* infos) {
    for (const auto& info : std::span(infos, count)) tracking.resources.bind(info);
};

void map(Tracking& tracking, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, VkMemoryMapFlags /*flags*/,
         void** data) {
    tracking.resources.note_mapping(memory, offset, size, *data);
}

void map2(Tracking& tracking, const VkMemoryMapInfo* info, void** data) {
    map(tracking, info->memory, info->offset, info->size, info->flags, data);
}

void unmap(Tracking& tracking, VkDeviceMemory memory) {
    tracking.resources.note_mapping(memory, 0, 0, nullptr);
}

void unmap2(Tracking& tracking, const VkMemoryUnmapInfo* info) {
    unmap(tracking, info->memory);
}

void add_swapchain_images(Tracking& tracking, VkSwapchainKHR swapchain, const uint32_t* count, const VkImage* images) {
    if (images != nullptr) tracking.resources.add_swapchain_images(swapchain, {images, *count});
}

VkDeviceAddress GetBufferDeviceAddress(VkDevice handle, const VkBufferDeviceAddressInfo* info) {
    const Device& device = Device::of(handle);
    const VkDeviceAddress address = inner<&DeviceTable::GetBufferDeviceAddress>(device)(handle, info);
    guarded([&] { Tracking::of(device).resources.note_address(info->buffer, address); });
    return address;
}

void allocate_sets(Tracking& tracking, const VkDescriptorSetAllocateInfo* info, const VkDescriptorSet* sets) {
    tracking.descriptors.allocate(*info, sets);
}

void free_sets(Tracking& tracking, VkDescriptorPool pool, uint32_t count, const VkDescriptorSet* sets) {
    tracking.descriptors.free(pool, {sets, count});
}

void reset_pool(Tracking& tracking, VkDescriptorPool pool, VkDescriptorPoolResetFlags /*flags*/) {
    tracking.descriptors.remove(VK_OBJECT_TYPE_DESCRIPTOR_POOL, handle_bits(pool));
}

void update_sets(Tracking& tracking, uint32_t write_count, const VkWriteDescriptorSet* writes, uint32_t copy_count,
                 const VkCopyDescriptorSet* copies) {
    tracking.descriptors.update({writes, write_count}, {copies, copy_count});
}

void update_by_template(Tracking& tracking, VkDescriptorSet set, VkDescriptorUpdateTemplate with, const void* data) {
    tracking.descriptors.update(set, with, data);
}

void GetDescriptorEXT(VkDevice handle, const VkDescriptorGetInfoEXT* info, size_t size, void* bytes) {
    const Device& device = Device::of(handle);
    inner<&DeviceTable::GetDescriptorEXT>(device)(handle, info, size, bytes);
    guarded([&] { Tracking::of(device).descriptors.note_encoding(*info, {static_cast<const char*>(bytes), size}); });
}

// Each takes the arguments of the command of its name.
struct Binder {
    // With dynamicPipelineLayout, the *2 commands may have the layout's create-info in their chain instead.
    [[nodiscard]] PipelineLayout layout(VkPipelineLayout handle, const void* chain = nullptr) const {
        if (const std::shared_ptr known = descriptors.pipeline_layouts.get(handle)) return *known;
        const auto* info =
            find_in_chain<VkPipelineLayoutCreateInfo>(chain, VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
        return info != nullptr ? *descriptors.make_layout({info->pSetLayouts, info->setLayoutCount}, {})
                               : PipelineLayout{};
    }
    static bool computes(VkPipelineBindPoint point) { return point == VK_PIPELINE_BIND_POINT_COMPUTE; }
    static bool computes(const auto* info) { return (info->stageFlags & VK_SHADER_STAGE_COMPUTE_BIT) != 0; }

    void CmdBindDescriptorSets(VkPipelineBindPoint point, VkPipelineLayout /*layout*/, uint32_t first, uint32_t count,
                               const VkDescriptorSet* sets, uint32_t offset_count, const uint32_t* offsets) const {
        if (computes(point)) bound.bind_sets(first, {sets, count}, {offsets, offset_count});
    }
    void CmdBindDescriptorSets2(const VkBindDescriptorSetsInfo* info) const {
        if (!computes(info)) return;
        bound.bind_sets(info->firstSet, {info->pDescriptorSets, info->descriptorSetCount},
                        {info->pDynamicOffsets, info->dynamicOffsetCount});
    }
    void CmdPushDescriptorSet(VkPipelineBindPoint point, VkPipelineLayout handle, uint32_t set, uint32_t count,
                              const VkWriteDescriptorSet* writes) const {
        if (computes(point)) bound.push(layout(handle), set, {writes, count});
    }
    void CmdPushDescriptorSet2(const VkPushDescriptorSetInfo* info) const {
        if (!computes(info)) return;
        bound.push(layout(info->layout, info->pNext), info->set, {info->pDescriptorWrites, info->descriptorWriteCount});
    }
    void CmdPushDescriptorSetWithTemplate(VkDescriptorUpdateTemplate with, VkPipelineLayout handle, uint32_t set,
                                          const void* data) const {
        const VkPushDescriptorSetWithTemplateInfo info{{}, nullptr, with, handle, set, data};
        CmdPushDescriptorSetWithTemplate2(&info);
    }
    void CmdPushDescriptorSetWithTemplate2(const VkPushDescriptorSetWithTemplateInfo* info) const {
        const std::shared_ptr known = descriptors.templates.get(info->descriptorUpdateTemplate);
        if (!known || !computes(known->bind_point)) return;
        Arena arena;
        bound.push(layout(info->layout, info->pNext), info->set, known->writes(info->pData, arena));
    }
    void CmdBindDescriptorBuffersEXT(uint32_t count, const VkDescriptorBufferBindingInfoEXT* buffers) const {
        bound.bind_buffers({buffers, count});
    }
    void CmdSetDescriptorBufferOffsetsEXT(VkPipelineBindPoint point, VkPipelineLayout handle, uint32_t first,
                                          uint32_t count, const uint32_t* buffers, const VkDeviceSize* offsets) const {
        if (computes(point)) bound.set_offsets(layout(handle), first, {buffers, count}, offsets);
    }
    void CmdSetDescriptorBufferOffsets2EXT(const VkSetDescriptorBufferOffsetsInfoEXT* info) const {
        if (!computes(info)) return;
        bound.set_offsets(layout(info->layout, info->pNext), info->firstSet, {info->pBufferIndices, info->setCount},
                          info->pOffsets);
    }
    void CmdBindDescriptorBufferEmbeddedSamplersEXT(VkPipelineBindPoint point, VkPipelineLayout handle,
                                                    uint32_t set) const {
        if (computes(point)) bound.bind_embedded_samplers(layout(handle), set);
    }
    void CmdBindDescriptorBufferEmbeddedSamplers2EXT(const VkBindDescriptorBufferEmbeddedSamplersInfoEXT* info) const {
        if (computes(info)) bound.bind_embedded_samplers(layout(info->layout, info->pNext), info->set);
    }

    BoundDescriptors& bound;
    const Descriptors& descriptors;
};

template <auto Command, auto Note, typename... Arguments>
void bind(VkCommandBuffer command_buffer, Arguments... arguments) {
    const Recording& recording = Recording::of(command_buffer);
    const Binder binder{RecordingTracking::of(recording), Tracking::of(recording.device).descriptors};
    // To know nothing is better than to take an earlier set for the bound one.
    if (!guarded([&] { (binder.*Note)(arguments...); })) binder.bound.clear();
    inner<Command>(recording.device)(command_buffer, arguments...);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of templates and members.
#define VKPULSE_BEFORE(name, note) VKPULSE_WRAP_AS(name, before<&DeviceTable::name, note>)
#define VKPULSE_ON_SUCCESS(name, note) VKPULSE_WRAP_AS(name, on_success<&DeviceTable::name, note>)
#define VKPULSE_BIND(name) VKPULSE_WRAP_AS(name, bind<&DeviceTable::name, &Binder::name>)
// NOLINTEND(bugprone-macro-parentheses)

Hooks tracking_hooks() {
    Hooks hooks{
        VKPULSE_AFTER_CREATION(CreateDescriptorSetLayout, kAddLayoutOrPipeline),
        VKPULSE_AFTER_CREATION(CreatePipelineLayout, kAddLayoutOrPipeline),
        VKPULSE_WRAP(CreateComputePipelines),
        VKPULSE_WRAP(CreateShadersEXT),
        VKPULSE_BEFORE_DESTRUCTION(DestroyDescriptorSetLayout, kRemove<VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipelineLayout, kRemove<VK_OBJECT_TYPE_PIPELINE_LAYOUT>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipeline, kRemove<VK_OBJECT_TYPE_PIPELINE>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyShaderEXT, kRemove<VK_OBJECT_TYPE_SHADER_EXT>),
        VKPULSE_AFTER_CREATION(AllocateMemory, kAddResource),
        VKPULSE_AFTER_CREATION(CreateBuffer, kAddResource),
        VKPULSE_AFTER_CREATION(CreateBufferView, kAddResource),
        VKPULSE_AFTER_CREATION(CreateImage, kAddResource),
        VKPULSE_AFTER_CREATION(CreateImageView, kAddResource),
        VKPULSE_AFTER_CREATION(CreateSampler, kAddResource),
        VKPULSE_AFTER_CREATION(CreateSwapchainKHR, kAddResource),
        VKPULSE_AFTER_CREATION(CreateDescriptorUpdateTemplate, kAddTemplate),
        VKPULSE_BEFORE_DESTRUCTION(FreeMemory, kRemove<VK_OBJECT_TYPE_DEVICE_MEMORY>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyBuffer, kRemove<VK_OBJECT_TYPE_BUFFER>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyBufferView, kRemove<VK_OBJECT_TYPE_BUFFER_VIEW>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyImage, kRemove<VK_OBJECT_TYPE_IMAGE>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyImageView, kRemove<VK_OBJECT_TYPE_IMAGE_VIEW>),
        VKPULSE_BEFORE_DESTRUCTION(DestroySampler, kRemove<VK_OBJECT_TYPE_SAMPLER>),
        VKPULSE_BEFORE_DESTRUCTION(DestroySwapchainKHR, kRemove<VK_OBJECT_TYPE_SWAPCHAIN_KHR>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyDescriptorUpdateTemplate, kRemove<VK_OBJECT_TYPE_DESCRIPTOR_UPDATE_TEMPLATE>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyDescriptorPool, kRemove<VK_OBJECT_TYPE_DESCRIPTOR_POOL>),
        VKPULSE_ON_SUCCESS(GetSwapchainImagesKHR, add_swapchain_images),
        VKPULSE_ON_SUCCESS(BindBufferMemory, kBind<VkBindBufferMemoryInfo>),
        VKPULSE_ON_SUCCESS(BindImageMemory, kBind<VkBindImageMemoryInfo>),
        VKPULSE_ON_SUCCESS(BindBufferMemory2, kBindAll),
        VKPULSE_ON_SUCCESS(BindImageMemory2, kBindAll),
        VKPULSE_ON_SUCCESS(MapMemory, map),
        VKPULSE_ON_SUCCESS(MapMemory2, map2),
        VKPULSE_BEFORE(UnmapMemory, unmap),
        VKPULSE_BEFORE(UnmapMemory2, unmap2),
        VKPULSE_WRAP(GetBufferDeviceAddress),
    };
    // Probes need none of these, which a program may call for each dispatch.
    if (!Settings::tracks_descriptors()) return hooks;
    hooks.insert(hooks.end(), {
                                  VKPULSE_ON_SUCCESS(AllocateDescriptorSets, allocate_sets),
                                  VKPULSE_BEFORE(FreeDescriptorSets, free_sets),
                                  VKPULSE_BEFORE(ResetDescriptorPool, reset_pool),
                                  VKPULSE_BEFORE(UpdateDescriptorSets, update_sets),
                                  VKPULSE_BEFORE(UpdateDescriptorSetWithTemplate, update_by_template),
                                  VKPULSE_WRAP(GetDescriptorEXT),
                                  VKPULSE_BIND(CmdBindDescriptorSets),
                                  VKPULSE_BIND(CmdBindDescriptorSets2),
                                  VKPULSE_BIND(CmdPushDescriptorSet),
                                  VKPULSE_BIND(CmdPushDescriptorSet2),
                                  VKPULSE_BIND(CmdPushDescriptorSetWithTemplate),
                                  VKPULSE_BIND(CmdPushDescriptorSetWithTemplate2),
                                  VKPULSE_BIND(CmdBindDescriptorBuffersEXT),
                                  VKPULSE_BIND(CmdSetDescriptorBufferOffsetsEXT),
                                  VKPULSE_BIND(CmdSetDescriptorBufferOffsets2EXT),
                                  VKPULSE_BIND(CmdBindDescriptorBufferEmbeddedSamplersEXT),
                                  VKPULSE_BIND(CmdBindDescriptorBufferEmbeddedSamplers2EXT),
                              });
    return hooks;
}

}  // namespace

extern constexpr Feature kTracking{
    .enabled = Settings::tracks_resources,
    .hooks = tracking_hooks,
    .attach = [](Device& device) { device.features.add<Tracking>(device); },
};

}  // namespace vkpulse
