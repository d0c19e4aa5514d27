// Names and labels. Some programs call these without enabling their extension, so the next function may be null.
#include "core/queue.h"
#include "hooks/hooks.h"

namespace vkpulse {
namespace {

template <typename Command, typename... Arguments>
void forward_if_present(Recording& recording, Command command, Arguments... arguments) {
    if (recording.device.next.*command != nullptr) recording.forward(command, arguments...);
}

void CmdBeginDebugUtilsLabelEXT(VkCommandBuffer command_buffer, const VkDebugUtilsLabelEXT* label) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_label(label->pLabelName);
    forward_if_present(recording, &DeviceTable::CmdBeginDebugUtilsLabelEXT, label);
}

void CmdDebugMarkerBeginEXT(VkCommandBuffer command_buffer, const VkDebugMarkerMarkerInfoEXT* marker) {
    Recording& recording = Recording::of(command_buffer);
    recording.begin_label(marker->pMarkerName);
    forward_if_present(recording, &DeviceTable::CmdDebugMarkerBeginEXT, marker);
}

template <auto Command>
void end_label(VkCommandBuffer command_buffer) {
    Recording& recording = Recording::of(command_buffer);
    recording.end_label();
    forward_if_present(recording, Command);
}

void CmdInsertDebugUtilsLabelEXT(VkCommandBuffer command_buffer, const VkDebugUtilsLabelEXT* label) {
    forward_if_present(Recording::of(command_buffer), &DeviceTable::CmdInsertDebugUtilsLabelEXT, label);
}

void QueueBeginDebugUtilsLabelEXT(VkQueue handle, const VkDebugUtilsLabelEXT* label) {
    if (Queue* queue = Queue::find(handle)) guarded([&] { queue->begin_label(label->pLabelName); });
    if (const auto next = Device::of(handle).next.QueueBeginDebugUtilsLabelEXT) next(handle, label);
}

void QueueEndDebugUtilsLabelEXT(VkQueue handle) {
    if (Queue* queue = Queue::find(handle)) guarded([&] { queue->end_label(); });
    if (const auto next = Device::of(handle).next.QueueEndDebugUtilsLabelEXT) next(handle);
}

VkResult SetDebugUtilsObjectNameEXT(VkDevice handle, const VkDebugUtilsObjectNameInfoEXT* info) {
    Device& device = Device::of(handle);
    guarded([&] { device.pipelines.name(info->objectType, info->objectHandle, info->pObjectName); });
    const auto next = device.next.SetDebugUtilsObjectNameEXT;
    return next != nullptr ? next(handle, info) : VK_SUCCESS;
}

VkResult DebugMarkerSetObjectNameEXT(VkDevice handle, const VkDebugMarkerObjectNameInfoEXT* info) {
    Device& device = Device::of(handle);
    // The two enumerations agree on the objects of Vulkan 1.0.
    guarded(
        [&] { device.pipelines.name(static_cast<VkObjectType>(info->objectType), info->object, info->pObjectName); });
    const auto next = device.next.DebugMarkerSetObjectNameEXT;
    return next != nullptr ? next(handle, info) : VK_SUCCESS;
}

}  // namespace

Hooks label_hooks() {
    return {
        VKPULSE_HOOK(CmdBeginDebugUtilsLabelEXT),
        VKPULSE_HOOK(CmdDebugMarkerBeginEXT),
        VKPULSE_HOOK_AS(CmdEndDebugUtilsLabelEXT, end_label<&DeviceTable::CmdEndDebugUtilsLabelEXT>),
        VKPULSE_HOOK_AS(CmdDebugMarkerEndEXT, end_label<&DeviceTable::CmdDebugMarkerEndEXT>),
        VKPULSE_HOOK(CmdInsertDebugUtilsLabelEXT),
        VKPULSE_HOOK(QueueBeginDebugUtilsLabelEXT),
        VKPULSE_HOOK(QueueEndDebugUtilsLabelEXT),
        VKPULSE_HOOK(SetDebugUtilsObjectNameEXT),
        VKPULSE_HOOK(DebugMarkerSetObjectNameEXT),
    };
}

}  // namespace vkpulse
