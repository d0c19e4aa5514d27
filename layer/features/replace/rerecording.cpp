#include "features/replace/rerecording.h"

#include <algorithm>

#include "core/device.h"

namespace vkpulse {
namespace {

// Whether the substitute can stay bound. The original has to come back at once, or binding it would undo the dynamic
// state that the program sets for its next pipeline.
bool draws_next(std::span<const LoggedCommand> rest, const DrawNote* draw) {
    const auto next = std::ranges::find_if(rest, [](const LoggedCommand& command) {
        const std::string_view name = command.name;
        return command.effect != Effect::SetsState || name.starts_with("vkCmdBindPipeline") ||
               name.starts_with("vkCmdBindShaders");
    });
    return next != rest.end() && next->note == draw;
}

}  // namespace

Rerecording::~Rerecording() {
    device_.next.DestroyCommandPool(device_.handle, pool_, device_.next.allocator);
}

bool Rerecording::begin(uint32_t family, VkCommandBufferUsageFlags usage) {
    const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0, family};
    VkCommandPool pool = VK_NULL_HANDLE;
    if (device_.next.CreateCommandPool(device_.handle, &info, device_.next.allocator, &pool) != VK_SUCCESS)
        return false;
    pool_ = pool;
    handle = begin(VK_COMMAND_BUFFER_LEVEL_PRIMARY, {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage});
    return !failed_;
}

VkCommandBuffer Rerecording::begin(VkCommandBufferLevel level, const VkCommandBufferBeginInfo& info) {
    VkCommandBuffer begun = allocate_command_buffer(device_.next, device_.handle, pool_, level);
    failed_ |= begun == VK_NULL_HANDLE || device_.next.BeginCommandBuffer(begun, &info) != VK_SUCCESS;
    return begun;
}

bool Rerecording::end() {
    return device_.next.EndCommandBuffer(handle) == VK_SUCCESS && !failed_;
}

void Rerecording::record(std::span<const LoggedCommand> commands, const Chosen& chosen, const AttachmentSet* copies) {
    record(handle, commands, chosen, copies);
}

void Rerecording::record_state(std::span<const LoggedCommand> commands) const {
    for (const LoggedCommand& command : commands) {
        if (command.effect == Effect::SetsState) command.record(command.arguments, device_.next, handle);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): secondaries nest.
void Rerecording::record(VkCommandBuffer command_buffer, std::span<const LoggedCommand> commands, const Chosen& chosen,
                         const AttachmentSet* copies) {
    const DeviceTable& next = device_.next;
    bool is_bound = false;
    for (size_t i = 0; i < commands.size(); ++i) {
        const LoggedCommand& command = commands[i];
        if (command.secondary != nullptr) {
            VkCommandBufferBeginInfo info = *command.secondary->begin_info;
            VkCommandBufferInheritanceInfo inherited = *std::exchange(info.pInheritanceInfo, &inherited);
            inherited.framebuffer = VK_NULL_HANDLE;
            VkCommandBuffer secondary = begin(VK_COMMAND_BUFFER_LEVEL_SECONDARY, info);
            if (failed_) continue;
            record(secondary, command.secondary->commands, chosen, copies);
            failed_ |= next.EndCommandBuffer(secondary) != VK_SUCCESS;
            if (!failed_) next.CmdExecuteCommands(command_buffer, 1, &secondary);
            continue;
        }
        if (copies != nullptr && (command.effect == Effect::Passive || command.is_query())) continue;
        if (const auto* pass = dynamic_cast<const PassNote*>(command.note); pass != nullptr && copies != nullptr) {
            copies->begin(command_buffer, *pass);
            continue;
        }
        const auto as_logged = [&] { command.record(command.arguments, next, command_buffer); };
        const auto* draw = dynamic_cast<const DrawNote*>(command.note);
        if (draw == nullptr || draw->kernel == nullptr || !chosen.contains(draw->key)) {
            as_logged();
            continue;
        }
        const size_t choice = chosen.at(draw->key);
        if (choice == kLeftOut) continue;

        const Replacement& replacement = draw->replacements.at(choice);
        if (!is_bound) bind_graphics(next, command_buffer, *replacement.graphics);
        if (replacement.before_original) set_writes(command_buffer, draw->dynamic_writes, false);
        as_logged();
        is_bound = !replacement.before_original && draws_next(commands.subspan(i + 1), draw);
        if (!is_bound) bind_graphics(next, command_buffer, draw->bound);
        if (!replacement.before_original) continue;
        set_writes(command_buffer, draw->dynamic_writes, true);
        as_logged();
    }
}

void Rerecording::set_writes(VkCommandBuffer command_buffer, const DepthWrites& program, bool allowed) const {
    if (program.depth) device_.next.CmdSetDepthWriteEnable(command_buffer, allowed ? VK_TRUE : VK_FALSE);
    for (size_t face = 0; face < program.stencil.size(); ++face) {
        if (program.stencil[face] == 0) continue;
        device_.next.CmdSetStencilWriteMask(command_buffer, VK_STENCIL_FACE_FRONT_BIT << face,
                                            allowed ? program.stencil[face] : 0);
    }
}

}  // namespace vkpulse
