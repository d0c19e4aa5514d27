// --lines and --replace: runs a controller's shaders in a kernel's place, or before it.
#include <functional>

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

Hooks replace_hooks() {
    return {
        VKPULSE_WRAP_WITH(CmdDispatchBase, repeatable_dispatch),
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
};

}  // namespace vkpulse
