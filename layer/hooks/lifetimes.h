// The shape that most creations and destructions share.
#pragma once

#include "core/device.h"

namespace vkpulse {

// Calls `Note(device, handle, info)` once the driver has made the object.
template <auto Command, auto Note, typename Info, typename Handle>
VkResult create(VkDevice handle, const Info* info, const VkAllocationCallbacks* allocator, Handle* created) {
    Device& device = Device::of(handle);
    const VkResult result = (device.next.*Command)(handle, info, allocator, created);
    if (result == VK_SUCCESS) guarded([&] { Note(device, *created, *info); });
    return result;
}

// Forgets the object first: once it is destroyed, another thread may get the same handle.
template <auto Command, auto Owner, auto Map, typename Handle>
void destroy(VkDevice handle, Handle object, const VkAllocationCallbacks* allocator) {
    Device& device = Device::of(handle);
    ((device.*Owner).*Map).take(object);
    (device.next.*Command)(handle, object, allocator);
}

#define VKPULSE_CREATE(name, note) VKPULSE_HOOK_AS(name, create<&DeviceTable::name, note>)
#define VKPULSE_DESTROY(name, owner, map) \
    VKPULSE_HOOK_AS(name, destroy<&DeviceTable::name, &Device::owner, &decltype(Device::owner)::map>)

}  // namespace vkpulse
