// A feature's hooks. Each goes on through `inner`: to an earlier feature's hook, the core's, or else the next layer.
#pragma once

#include "core/device.h"
#include "core/hook.h"

namespace vkpulse {
// Each feature needs its own copy of all this, since two may wrap one command.
namespace {

template <auto Command>
inline PFN_vkVoidFunction earlier_hook = nullptr;

template <auto Command>
auto inner(const Device& device) {
    const auto next = device.next.*Command;
    return earlier_hook<Command> != nullptr ? reinterpret_cast<decltype(next)>(earlier_hook<Command>) : next;
}

inline Hook wrapping(Hook hook, PFN_vkVoidFunction& earlier) {
    hook.earlier = &earlier;
    return hook;
}

// Calls `Note(device, handle, info)` once the driver has made the object.
template <auto Command, auto Note, typename Info, typename Handle>
VkResult after_creation(VkDevice handle, const Info* info, const VkAllocationCallbacks* allocator, Handle* created) {
    Device& device = Device::of(handle);
    const VkResult result = inner<Command>(device)(handle, info, allocator, created);
    if (result == VK_SUCCESS) guarded([&] { Note(device, *created, *info); });
    return result;
}

template <auto Command, auto Forget, typename Handle>
void before_destruction(VkDevice handle, Handle object, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    guarded([&] { Forget(device, object); });
    inner<Command>(device)(handle, object, allocator);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of templates and members.
#define VKPULSE_WRAP_AS(name, ...) wrapping(VKPULSE_HOOK_AS(name, __VA_ARGS__), earlier_hook<&DeviceTable::name>)
#define VKPULSE_WRAP(name) VKPULSE_WRAP_AS(name, name)
#define VKPULSE_WRAP_WITH(name, how) VKPULSE_WRAP_AS(name, how<&DeviceTable::name>)
#define VKPULSE_AFTER_CREATION(name, note) VKPULSE_WRAP_AS(name, after_creation<&DeviceTable::name, note>)
#define VKPULSE_BEFORE_DESTRUCTION(name, forget) VKPULSE_WRAP_AS(name, before_destruction<&DeviceTable::name, forget>)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace
}  // namespace vkpulse
