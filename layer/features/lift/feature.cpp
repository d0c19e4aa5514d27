// Lifts dispatches out of the program, with their data, for the features that ask. See docs/internals/snapshots.md.
#include "core/wrapping.h"
#include "features/lift/command_logger.h"
#include "features/lift/lifter.h"

namespace vkpulse {
namespace {

template <size_t Size>
struct CommandName {
    constexpr CommandName(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }  // NOLINT
    std::array<char, Size> text{};
};

template <auto Command, CommandName Name, Effect Kind, typename... Arguments>
auto logged(VkCommandBuffer command_buffer, Arguments... arguments) {
    const Recording& recording = Recording::of(command_buffer);
    recording.features.find<CommandLogger>()->add<Command>(Name.text.data(), Kind, arguments...);
    return inner<Command>(recording.device)(command_buffer, arguments...);
}

// This takes the place of the core's hook, so no feature that wraps submits may be listed before this one.
template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = Device::of(handle);
    Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return inner<Command>(device)(handle, count, batches, fence);
    return Lifter::of(device).submit<Command, Info>(*queue, {batches, count}, fence);
}

// Other calls on a queue. The core's vkQueueWaitIdle takes the lock itself, and lets go before it tells the features.
template <auto Command, typename... Arguments>
auto on_queue(VkQueue handle, Arguments... arguments) {
    const Device& device = Device::of(handle);
    const std::shared_lock use(device.queue_use);
    return inner<Command>(device)(handle, arguments...);
}

// A lift also reads what the shader merely could reach, and Vulkan lets another thread destroy that meanwhile.
template <auto Command, typename Handle>
void destroy_resource(VkDevice handle, Handle object, const VkAllocationCallbacks* allocator) {
    const Device& device = Device::of(handle);
    const std::scoped_lock lock(Lifter::of(device).destruction);
    inner<Command>(device)(handle, object, allocator);
}

// All that a shader can read has to be a copy's source too. What is shared with others must stay as they make it.
VkBufferCreateInfo as_source(const Device& /*device*/, VkBufferCreateInfo info, Arena& arena) {
    constexpr VkStructureType kWider = VK_STRUCTURE_TYPE_BUFFER_USAGE_FLAGS_2_CREATE_INFO;
    constexpr VkBufferUsageFlags2 kReadByDispatches =
        VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT |
        VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
        VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    const auto* external = find_in_chain<VkExternalMemoryBufferCreateInfo>(
        info.pNext, VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO);
    const auto* wider = find_in_chain<VkBufferUsageFlags2CreateInfo>(info.pNext, kWider);
    if (external != nullptr && external->handleTypes != 0) return info;
    if (((wider != nullptr ? wider->usage : info.usage) & kReadByDispatches) == 0) return info;
    info.usage |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    guarded([&] {
        if (void* own = wider != nullptr ? make_writable(info.pNext, kWider, arena) : nullptr)
            static_cast<VkBufferUsageFlags2CreateInfo*>(own)->usage |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    });
    return info;
}

VkImageCreateInfo as_source(const Device& device, const VkImageCreateInfo& info, Arena& /*arena*/) {
    for (const auto* link = static_cast<const VkBaseInStructure*>(info.pNext); link != nullptr; link = link->pNext) {
        const bool shares_nothing = link->sType == VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO &&
                                    reinterpret_cast<const VkExternalMemoryImageCreateInfo*>(link)->handleTypes == 0;
        if (link->sType != VK_STRUCTURE_TYPE_IMAGE_FORMAT_LIST_CREATE_INFO && !shares_nothing) return info;
    }
    const bool is_read = (info.usage & (VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_STORAGE_BIT)) != 0 &&
                         info.samples == VK_SAMPLE_COUNT_1_BIT;
    // A pass that runs on copies of its attachments needs what it would load.
    const bool is_loaded =
        Lifter::of(device).copies_attachments &&
        (info.usage & (VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT)) != 0 &&
        (info.usage & VK_IMAGE_USAGE_TRANSIENT_ATTACHMENT_BIT) == 0 &&
        device.capabilities.api_version >= VK_API_VERSION_1_1;
    if (!is_read && !is_loaded) return info;
    VkImageCreateInfo own = info;
    own.usage |= VK_IMAGE_USAGE_TRANSFER_SRC_BIT;
    // Only the formats that every device has are sure to allow copies.
    return own.usage == info.usage || device.capabilities.supports(own) ? own : info;
}

VkResult CreateBuffer(VkDevice handle, const VkBufferCreateInfo* info, const VkAllocationCallbacks* allocator,
                      VkBuffer* buffer) {
    const Device& device = Device::of(handle);
    Arena arena;
    const VkBufferCreateInfo own = as_source(device, *info, arena);
    const auto create = inner<&DeviceTable::CreateBuffer>(device);
    // What the driver refuses may be just what the layer added.
    return create(handle, &own, allocator, buffer) == VK_SUCCESS ? VK_SUCCESS : create(handle, info, allocator, buffer);
}

VkResult CreateImage(VkDevice handle, const VkImageCreateInfo* info, const VkAllocationCallbacks* allocator,
                     VkImage* image) {
    const Device& device = Device::of(handle);
    Arena arena;
    const VkImageCreateInfo own = as_source(device, *info, arena);
    const auto create = inner<&DeviceTable::CreateImage>(device);
    if (own.usage == info->usage || create(handle, &own, allocator, image) != VK_SUCCESS)
        return create(handle, info, allocator, image);
    essential([&] { Lifter::of(device).original_usage.set(*image, info->usage); });
    return VK_SUCCESS;
}

// These ask about an object that is not made yet.
template <auto Command, typename Question, typename... Results>
void requirements(VkDevice handle, const Question* question, Results... results) {
    const Device& device = Device::of(handle);
    Arena arena;
    const auto info = as_source(device, *question->pCreateInfo, arena);
    Question own = *question;
    own.pCreateInfo = &info;
    inner<Command>(device)(handle, &own, results...);
}

// An imageless framebuffer names the exact usage of its views.
VkResult CreateImageView(VkDevice handle, const VkImageViewCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkImageView* view) {
    const Device& device = Device::of(handle);
    const VkImageViewUsageCreateInfo usage{VK_STRUCTURE_TYPE_IMAGE_VIEW_USAGE_CREATE_INFO, info->pNext,
                                           Lifter::of(device).original_usage.get(info->image)};
    constexpr VkImageUsageFlags kAttachment = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT |
                                              VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT |
                                              VK_IMAGE_USAGE_INPUT_ATTACHMENT_BIT;
    VkImageViewCreateInfo own = *info;
    if ((usage.usage & kAttachment) != 0 && device.capabilities.api_version >= VK_API_VERSION_1_1 &&
        find_in_chain<VkBaseInStructure>(info->pNext, usage.sType) == nullptr) {
        own.pNext = &usage;
    }
    const auto create = inner<&DeviceTable::CreateImageView>(device);
    if (own.pNext != info->pNext && create(handle, &own, allocator, view) == VK_SUCCESS) return VK_SUCCESS;
    return create(handle, info, allocator, view);
}

void DestroyImage(VkDevice handle, VkImage image, const VkAllocationCallbacks* allocator) {
    const Device& device = Device::of(handle);
    Lifter::of(device).original_usage.take(image);
    const std::shared_ptr known = Tracking::of(device).resources.images.get(image);
    destroy_resource<&DeviceTable::DestroyImage>(handle, image, allocator);
    if (known) Lifter::of(device).layouts.forget(*known);
}

VkResult TransitionImageLayout(VkDevice handle, uint32_t count, const VkHostImageLayoutTransitionInfo* transitions) {
    const Device& device = Device::of(handle);
    ImageLayouts& layouts = Lifter::of(device).layouts;
    const VkResult result = inner<&DeviceTable::TransitionImageLayout>(device)(handle, count, transitions);
    const bool noted = result == VK_SUCCESS && guarded([&] {
                           for (const VkHostImageLayoutTransitionInfo& each : std::span(transitions, count)) {
                               if (const std::shared_ptr image = Tracking::of(device).resources.images.get(each.image))
                                   layouts.apply({image, resolved(each.subresourceRange, *image), each.newLayout});
                           }
                       });
    if (!noted) layouts.incomplete = true;
    return result;
}

constexpr auto kNotePass = [](Device& device, VkRenderPass pass, const auto& info) {
    auto finals = std::make_shared<std::vector<FinalLayouts>>();
    for (const auto& attachment : std::span(info.pAttachments, info.attachmentCount)) {
        finals->push_back({attachment.finalLayout, {}});
        if constexpr (requires { attachment.pNext; }) {
            if (const auto* stencil = find_in_chain<VkAttachmentDescriptionStencilLayout>(
                    attachment.pNext, VK_STRUCTURE_TYPE_ATTACHMENT_DESCRIPTION_STENCIL_LAYOUT)) {
                finals->back().of_stencil = stencil->stencilFinalLayout;
            }
        }
    }
    Lifter::of(device).render_passes.set(pass, std::move(finals));
};

void note_framebuffer(Device& device, VkFramebuffer framebuffer, const VkFramebufferCreateInfo& info) {
    auto views = std::make_shared<std::vector<VkImageView>>();
    if ((info.flags & VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT) == 0)
        views->assign(info.pAttachments, info.pAttachments + info.attachmentCount);
    Lifter::of(device).framebuffers.set(framebuffer, std::move(views));
}

std::shared_ptr<const ShaderUse> use_of(const void* code, size_t size) {
    return std::make_shared<const ShaderUse>(std::span(static_cast<const uint32_t*>(code), size / sizeof(uint32_t)));
}

void note_module(Device& device, VkShaderModule module, const VkShaderModuleCreateInfo& info) {
    Lifter::of(device).modules.set(module, use_of(info.pCode, info.codeSize));
}

VkResult CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                VkPipeline* created) {
    const Device& device = Device::of(handle);
    Lifter& lifter = Lifter::of(device);
    const VkResult result =
        inner<&DeviceTable::CreateComputePipelines>(device)(handle, cache, count, infos, allocator, created);
    guarded([&] {
        for (uint32_t i = 0; i < count; ++i) {
            if (created[i] == VK_NULL_HANDLE) continue;
            const VkPipelineShaderStageCreateInfo& stage = infos[i].stage;
            const auto* code =
                find_in_chain<VkShaderModuleCreateInfo>(stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
            const bool is_inline = code != nullptr && stage.module == VK_NULL_HANDLE;
            lifter.pipelines.set(created[i],
                                 is_inline ? use_of(code->pCode, code->codeSize) : lifter.modules.get(stage.module));
        }
    });
    return result;
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* created) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::CreateShadersEXT>(device)(handle, count, infos, allocator, created);
    guarded([&] {
        for (uint32_t i = 0; i < count; ++i) {
            if (created[i] != VK_NULL_HANDLE && infos[i].codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT)
                Lifter::of(device).shaders.set(created[i], use_of(infos[i].pCode, infos[i].codeSize));
        }
    });
    return result;
}

void note_semaphore(Device& device, VkSemaphore semaphore, const VkSemaphoreCreateInfo& info) {
    Lifter::of(device).timelines.add(semaphore, info);
}

void forget_semaphore(Device& device, VkSemaphore semaphore) {
    Lifter::of(device).timelines.remove(semaphore);
}

template <auto Map>
constexpr auto kForget = [](Device& device, auto object) { (Lifter::of(device).*Map).take(object); };

Hooks lift_hooks() {
    // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names of members.
#define VKPULSE_LOGGED(name, effect) VKPULSE_WRAP_AS(name, logged<&DeviceTable::name, "vk" #name, Effect::effect>),
    return {VKPULSE_WRAP_WITH(QueueSubmit, submit),
            VKPULSE_WRAP_WITH(QueueSubmit2, submit),
            VKPULSE_WRAP_WITH(QueueBeginDebugUtilsLabelEXT, on_queue),
            VKPULSE_WRAP_WITH(QueueBindSparse, on_queue),
            VKPULSE_WRAP_WITH(QueueEndDebugUtilsLabelEXT, on_queue),
            VKPULSE_WRAP_WITH(QueueInsertDebugUtilsLabelEXT, on_queue),
            VKPULSE_WRAP_WITH(QueuePresentKHR, on_queue),
            VKPULSE_WRAP_WITH(QueueSetPerfHintQCOM, on_queue),
            VKPULSE_WRAP_WITH(QueueSetPerformanceConfigurationINTEL, on_queue),
            VKPULSE_WRAP(CreateBuffer),
            VKPULSE_WRAP(CreateImage),
            VKPULSE_WRAP(CreateImageView),
            VKPULSE_WRAP_WITH(GetDeviceBufferMemoryRequirements, requirements),
            VKPULSE_WRAP_WITH(GetDeviceImageMemoryRequirements, requirements),
            VKPULSE_WRAP_WITH(GetDeviceImageSparseMemoryRequirements, requirements),
            VKPULSE_WRAP_WITH(GetDeviceImageSubresourceLayout, requirements),
            VKPULSE_WRAP(TransitionImageLayout),
            VKPULSE_WRAP(CreateComputePipelines),
            VKPULSE_WRAP(CreateShadersEXT),
            VKPULSE_AFTER_CREATION(CreateShaderModule, note_module),
            VKPULSE_AFTER_CREATION(CreateRenderPass, kNotePass),
            VKPULSE_AFTER_CREATION(CreateRenderPass2, kNotePass),
            VKPULSE_AFTER_CREATION(CreateFramebuffer, note_framebuffer),
            VKPULSE_AFTER_CREATION(CreateSemaphore, note_semaphore),
            VKPULSE_WRAP(DestroyImage),
            VKPULSE_WRAP_WITH(DestroyBuffer, destroy_resource),
            VKPULSE_WRAP_WITH(DestroySwapchainKHR, destroy_resource),
            VKPULSE_WRAP_WITH(FreeMemory, destroy_resource),
            VKPULSE_BEFORE_DESTRUCTION(DestroySemaphore, forget_semaphore),
            VKPULSE_BEFORE_DESTRUCTION(DestroyShaderModule, kForget<&Lifter::modules>),
            VKPULSE_BEFORE_DESTRUCTION(DestroyPipeline, kForget<&Lifter::pipelines>),
            VKPULSE_BEFORE_DESTRUCTION(DestroyShaderEXT, kForget<&Lifter::shaders>),
            VKPULSE_BEFORE_DESTRUCTION(DestroyRenderPass, kForget<&Lifter::render_passes>),
            VKPULSE_BEFORE_DESTRUCTION(DestroyFramebuffer, kForget<&Lifter::framebuffers>),
            VKPULSE_LOGGED_COMMANDS(VKPULSE_LOGGED)};
#undef VKPULSE_LOGGED
}

}  // namespace

extern constexpr Feature kLift{
    .enabled = Settings::allows_lifts,
    .hooks = lift_hooks,
    .attach = [](Device& device) { device.features.add<Lifter>(device); },
    .keeps_kernels = true,
};

}  // namespace vkpulse
