// A hook for every vkCmd* in the registry, so that shadows receive all that the program records.
#include <registry.h>

#include <algorithm>

#include "core/recording.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

template <size_t Size>
struct Title {
    constexpr Title(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }  // NOLINT
    std::array<char, Size> text{};
};

// One template for each role that generate/tables.py assigns.
template <auto Command, Title, typename... Arguments>
void state(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording::of(command_buffer).forward(Command, arguments...);
}

template <auto Command, Title, typename... Arguments>
void begin_scope(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_scope();
    recording.forward(Command, arguments...);
}

template <auto Command, Title, typename... Arguments>
void end_scope(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.end_scope();
    recording.forward(Command, arguments...);
}

template <auto Command, Title, typename... Arguments>
void draw(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    recording.draw();
    recording.forward(Command, arguments...);
}

template <auto Command, Title Name, typename... Arguments>
void copy(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    const auto work = recording.command(Name.text.data(), schema::KernelKind::Copy);
    recording.forward(Command, arguments...);
}

template <auto Command, Title Name, typename... Arguments>
void other_work(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    const auto work = recording.command(Name.text.data(), schema::KernelKind::Other);
    recording.forward(Command, arguments...);
}

template <auto Command, Title, typename... Arguments>
auto unrepeatable(VkCommandBuffer command_buffer, Arguments... arguments) {
    Recording& recording = Recording::of(command_buffer);
    return (recording.device.next.*Command)(recording.only_command_buffer(), arguments...);
}

}  // namespace

Hooks forwarder_hooks() {
    // NOLINTNEXTLINE(bugprone-macro-parentheses): the role is a template's name.
#define VKPULSE_FORWARDER(name, role) VKPULSE_HOOK_AS(name, role<&DeviceTable::name, "vk" #name>),
    return {VKPULSE_RECORDED_COMMANDS(VKPULSE_FORWARDER)};
#undef VKPULSE_FORWARDER
}

}  // namespace vkpulse
