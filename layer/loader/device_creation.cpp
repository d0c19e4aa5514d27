#include "loader/device_creation.h"

#include <optional>

#include "api/allocator.h"
#include "api/capabilities.h"
#include "api/interface.h"
#include "core/device.h"

namespace vkpulse {

VKAPI_ATTR VkResult VKAPI_CALL CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                                            const VkAllocationCallbacks* allocator, VkDevice* handle) {
    auto* chain = loader::find_info<loader::DeviceCreateInfo>(info->pNext, loader::kLinkInfo);
    if (chain == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    const loader::DeviceLink link = *chain->link;
    const Instance instance = Instance::of(physical);

    // With a null instance, this look-up crashes above RenderDoc.
    const auto next =
        reinterpret_cast<PFN_vkCreateDevice>(link.get_instance_proc_addr(instance.handle, "vkCreateDevice"));
    const auto create = [&](const VkDeviceCreateInfo& attempt) {
        loader::find_info<loader::DeviceCreateInfo>(attempt.pNext, loader::kLinkInfo)->link = link.next;
        return next(physical, &attempt, allocator, handle);
    };

    std::optional<DeviceRequest> request;
    essential([&] { request.emplace(instance, physical, *info); });
    if (!request) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkDevice loaders_own = *handle;  // The loader passes its device to its last link in this argument.
    const bool additions_granted = create(request->info()) == VK_SUCCESS;
    if (!additions_granted) {
        *handle = loaders_own;
        // The program's very own, unless a feature that the layer stands in for had to go.
        const VkDeviceCreateInfo& plain = request->plain_info().pNext == info->pNext ? *info : request->plain_info();
        if (const VkResult result = create(plain); result != VK_SUCCESS) return result;
    }

    if (essential([&] {
            Capabilities granted = request->capabilities(additions_granted);
            if (allocator != nullptr || instance.has_allocator) granted.allocator = own_allocator();
            PFN_vkGetDeviceProcAddr lookup = link.get_device_proc_addr;
            Session::current().features.each(
                [&](ProcessFeature& feature) { lookup = feature.interpose(*handle, lookup, granted); });
            Device::adopt(*handle, lookup, std::move(granted));
            if (additions_granted) return;
            Session::current().stream.notice(
                "The driver refused a device with the features that vkpulse adds, so it was made without them. Times "
                "may be less sure, and --lines, --isa and --geometry may find less.");
        })) {
        return VK_SUCCESS;
    }
    reinterpret_cast<PFN_vkDestroyDevice>(link.get_device_proc_addr(*handle, "vkDestroyDevice"))(*handle, allocator);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

VKAPI_ATTR void VKAPI_CALL DestroyDevice(VkDevice handle, const VkAllocationCallbacks* allocator) {
    if (handle == VK_NULL_HANDLE) return;
    const PFN_vkDestroyDevice destroy = Device::of(handle).next.DestroyDevice;
    Device::release(handle);
    destroy(handle, allocator);
}

}  // namespace vkpulse
