#include "core/batch.h"

#include <algorithm>

namespace vkpulse {

void Batch::read(VkSubmitInfo& copy, Arena& arena) {
    recordings.clear();
    for (VkCommandBuffer command_buffer : std::span(copy.pCommandBuffers, copy.commandBufferCount)) {
        recordings.push_back(&Recording::of(command_buffer));
    }
    signals.clear();
    const auto* timeline =
        find_in_chain<VkTimelineSemaphoreSubmitInfo>(copy.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    if (timeline != nullptr && timeline->pSignalSemaphoreValues != nullptr) {
        for (uint32_t i = 0; i < std::min(copy.signalSemaphoreCount, timeline->signalSemaphoreValueCount); ++i) {
            signals.push_back({VK_OBJECT_TYPE_SEMAPHORE, handle_bits(copy.pSignalSemaphores[i]),
                               timeline->pSignalSemaphoreValues[i]});
        }
    }
    waits = copy.waitSemaphoreCount > 0;

    const auto* protection = find_in_chain<VkProtectedSubmitInfo>(copy.pNext, VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO);
    takes_command_buffers = protection == nullptr || protection->protectedSubmit == VK_FALSE;
    device_group_ = nullptr;
    constexpr VkStructureType kDeviceGroup = VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO;
    if (find_in_chain<VkDeviceGroupSubmitInfo>(copy.pNext, kDeviceGroup) != nullptr) {
        device_group_ = static_cast<VkDeviceGroupSubmitInfo*>(make_writable(copy.pNext, kDeviceGroup, arena));
        takes_command_buffers &= device_group_ != nullptr;
    }
}

void Batch::read(VkSubmitInfo2& copy, Arena& /*arena*/) {
    recordings.clear();
    for (const VkCommandBufferSubmitInfo& command_buffer :
         std::span(copy.pCommandBufferInfos, copy.commandBufferInfoCount)) {
        recordings.push_back(&Recording::of(command_buffer.commandBuffer));
    }
    signals.clear();
    for (const VkSemaphoreSubmitInfo& signal : std::span(copy.pSignalSemaphoreInfos, copy.signalSemaphoreInfoCount)) {
        signals.push_back({VK_OBJECT_TYPE_SEMAPHORE, handle_bits(signal.semaphore), signal.value});
    }
    waits = copy.waitSemaphoreInfoCount > 0;
    takes_command_buffers = (copy.flags & VK_SUBMIT_PROTECTED_BIT) == 0;
}

void Batch::set_command_buffers(VkSubmitInfo& copy, std::span<const Planned> planned, Arena& arena) const {
    const std::span handles = allocate<VkCommandBuffer>(arena, planned.size());
    std::ranges::transform(planned, handles.begin(), &Planned::handle);
    if (device_group_ != nullptr) {
        const std::span masks = allocate<uint32_t>(arena, planned.size());
        std::ranges::transform(planned, masks.begin(), [this](const Planned& command_buffer) {
            return command_buffer.original ? device_group_->pCommandBufferDeviceMasks[*command_buffer.original] : 1;
        });
        device_group_->pCommandBufferDeviceMasks = masks.data();
        device_group_->commandBufferCount = static_cast<uint32_t>(masks.size());
    }
    copy.pCommandBuffers = handles.data();
    copy.commandBufferCount = static_cast<uint32_t>(handles.size());
}

void Batch::set_command_buffers(VkSubmitInfo2& copy, std::span<const Planned> planned, Arena& arena) {
    const std::span infos = allocate<VkCommandBufferSubmitInfo>(arena, planned.size());
    std::ranges::transform(planned, infos.begin(), [&](const Planned& command_buffer) {
        VkCommandBufferSubmitInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO};
        if (command_buffer.original) info = copy.pCommandBufferInfos[*command_buffer.original];
        info.commandBuffer = command_buffer.handle;
        return info;
    });
    copy.pCommandBufferInfos = infos.data();
    copy.commandBufferInfoCount = static_cast<uint32_t>(infos.size());
}

void Batch::widen_signals(VkSubmitInfo2& copy, Arena& arena) {
    const std::span widened = allocate<VkSemaphoreSubmitInfo>(arena, copy.signalSemaphoreInfoCount);
    std::copy_n(copy.pSignalSemaphoreInfos, widened.size(), widened.begin());
    for (VkSemaphoreSubmitInfo& signal : widened) signal.stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT;
    copy.pSignalSemaphoreInfos = widened.data();
}

}  // namespace vkpulse
