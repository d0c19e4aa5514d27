// --lines and --replace: runs a controller's shaders in a kernel's place, or before it.
#include <registry.h>

#include <functional>

#include "core/queue.h"
#include "core/submitted.h"
#include "core/wrapping.h"
#include "features/replace/replacer.h"

namespace vkpulse {
namespace {

// For the commands that take more than a grid.
template <auto Command, typename... Arguments>
void repeatable_dispatch(VkCommandBuffer command_buffer, Arguments... arguments) {
    const Recording& recording = Recording::of(command_buffer);
    auto* const shadows = recording.features.find<ReplaceShadows>();
    const auto again = [&](VkCommandBuffer shadow) { (recording.device.next.*Command)(shadow, arguments...); };
    if (shadows != nullptr) shadows->dispatch_again = std::cref(again);
    inner<Command>(recording.device)(command_buffer, arguments...);
    if (shadows != nullptr) shadows->dispatch_again = nullptr;
}

// Goes on with the program's command, then tells the command buffer's DrawShadows if an order stands.
template <auto Command, auto Tell, typename... Arguments>
void then_tell(VkCommandBuffer command_buffer, Arguments... arguments) {
    const Recording& recording = Recording::of(command_buffer);
    inner<Command>(recording.device)(command_buffer, arguments...);
    auto* const shadows = recording.features.find<DrawShadows>();
    if (shadows != nullptr && shadows->order) guarded([&] { Tell(*shadows, arguments...); });
}

constexpr auto kDrawn = [](DrawShadows& shadows, auto...) { shadows.drawn(); };

constexpr auto kBeginClassic = [](DrawShadows& shadows, const VkRenderPassBeginInfo* info, VkSubpassContents contents) {
    const Device& device = shadows.recording.device;
    const std::shared_ptr saved = Replacer::of(device).replacements.graphics.render_passes.get(info->renderPass);
    add_note(shadows.recording, std::make_shared<PassNote>(device, saved, *info, contents));
};

constexpr auto kBeginClassic2 = [](DrawShadows& shadows, const VkRenderPassBeginInfo* info,
                                   const VkSubpassBeginInfo* first) { kBeginClassic(shadows, info, first->contents); };

constexpr auto kBeginRendering = [](DrawShadows& shadows, const VkRenderingInfo* info) {
    add_note(shadows.recording, std::make_shared<PassNote>(shadows.recording.device, *info));
};

constexpr auto kSetDepthWrite = [](DrawShadows& shadows, VkBool32 on) { shadows.depth_writes.depth = on == VK_TRUE; };

constexpr auto kSetStencilMask = [](DrawShadows& shadows, VkStencilFaceFlags faces, uint32_t mask) {
    if ((faces & VK_STENCIL_FACE_FRONT_BIT) != 0) shadows.depth_writes.stencil[0] = mask;
    if ((faces & VK_STENCIL_FACE_BACK_BIT) != 0) shadows.depth_writes.stencil[1] = mask;
};

constexpr auto kSetAlphaToCoverage = [](DrawShadows& shadows, VkBool32 on) {
    shadows.alpha_to_coverage = on == VK_TRUE;
};

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = Device::of(handle);
    Replacer& replacer = Replacer::of(device);
    const Queue* const queue = Queue::find(handle);
    if (queue == nullptr) return inner<Command>(device)(handle, count, batches, fence);
    bool prepared = false;
    guarded([&] {
        for_each_recording(std::span(batches, count), [&](const Recording& recording) {
            auto* const shadows = recording.features.find<DrawShadows>();
            if (shadows == nullptr || shadows->passes.empty()) return;
            prepared = true;
            replacer.prepare(*shadows, *queue);
        });
    });
    const VkResult result = inner<Command>(device)(handle, count, batches, fence);
    if (prepared) replacer.drop_prepared(*queue);
    return result;
}

GraphicsInfos& infos_of(const Device& device) {
    return Replacer::of(device).replacements.graphics;
}

void save_module(Device& device, VkShaderModule module, const VkShaderModuleCreateInfo& info) {
    infos_of(device).modules.set(module, std::make_shared<const SavedShader>(info.pCode, info.codeSize));
}

constexpr auto kSavePass = [](Device& device, VkRenderPass pass, const auto& info) {
    infos_of(device).render_passes.set(pass, SavedRenderPass::of(device, info));
};

template <auto Map>
constexpr auto kForget = [](Device& device, auto object) { (infos_of(device).*Map).take(object); };

// A call that fails may still have made some: the others' handles are null.
void save_all(const Device& device, uint32_t count, const auto* infos, const auto* created) {
    guarded([&] {
        for (uint32_t i = 0; i < count; ++i) {
            if (created[i] != VK_NULL_HANDLE) infos_of(device).add(created[i], infos[i]);
        }
    });
}

VkResult CreateGraphicsPipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                 const VkGraphicsPipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                 VkPipeline* created) {
    const Device& device = Device::of(handle);
    const VkResult result =
        inner<&DeviceTable::CreateGraphicsPipelines>(device)(handle, cache, count, infos, allocator, created);
    save_all(device, count, infos, created);
    return result;
}

VkResult CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT* infos,
                          const VkAllocationCallbacks* allocator, VkShaderEXT* created) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::CreateShadersEXT>(device)(handle, count, infos, allocator, created);
    save_all(device, count, infos, created);
    return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of templates and members.
#define VKPULSE_THEN(name, what) VKPULSE_WRAP_AS(name, then_tell<&DeviceTable::name, what>)
#define VKPULSE_DRAWN(name) VKPULSE_THEN(name, kDrawn),
// NOLINTEND(bugprone-macro-parentheses)

Hooks replace_hooks() {
    return {
        VKPULSE_WRAP_WITH(QueueSubmit, submit),
        VKPULSE_WRAP_WITH(QueueSubmit2, submit),
        VKPULSE_AFTER_CREATION(CreateShaderModule, save_module),
        VKPULSE_AFTER_CREATION(CreateRenderPass, kSavePass),
        VKPULSE_AFTER_CREATION(CreateRenderPass2, kSavePass),
        VKPULSE_WRAP(CreateGraphicsPipelines),
        VKPULSE_WRAP(CreateShadersEXT),
        VKPULSE_BEFORE_DESTRUCTION(DestroyShaderModule, kForget<&GraphicsInfos::modules>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyRenderPass, kForget<&GraphicsInfos::render_passes>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyPipeline, kForget<&GraphicsInfos::pipelines>),
        VKPULSE_BEFORE_DESTRUCTION(DestroyShaderEXT, kForget<&GraphicsInfos::shaders>),
        VKPULSE_THEN(CmdBeginRenderPass, kBeginClassic),
        VKPULSE_THEN(CmdBeginRenderPass2, kBeginClassic2),
        VKPULSE_THEN(CmdBeginRendering, kBeginRendering),
        VKPULSE_THEN(CmdSetDepthWriteEnable, kSetDepthWrite),
        VKPULSE_THEN(CmdSetStencilWriteMask, kSetStencilMask),
        VKPULSE_THEN(CmdSetAlphaToCoverageEnableEXT, kSetAlphaToCoverage),
        VKPULSE_DRAW_COMMANDS(VKPULSE_DRAWN) VKPULSE_WRAP_WITH(CmdDispatchBase, repeatable_dispatch),
        VKPULSE_WRAP_WITH(CmdDispatchIndirect, repeatable_dispatch),
        VKPULSE_WRAP_WITH(CmdDispatchIndirect2KHR, repeatable_dispatch),
    };
}

}  // namespace

extern constexpr Feature kReplace{
    .enabled = Settings::allows_replacements,
    .hooks = replace_hooks,
    .start = [](Session& session) { session.takes_requests = true; },
    .attach = [](Device& device) { device.features.add<Replacer>(device); },
    .keeps_kernels = true,
};

}  // namespace vkpulse
