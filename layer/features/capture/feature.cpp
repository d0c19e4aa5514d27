// Captures of one chosen submit, by RenderDoc or for RGP, and snapshots of a dispatch.
#include "common/system.h"
#include "core/wrapping.h"
#include "features/capture/states.h"

namespace vkpulse {
namespace {

template <typename Work>
void if_capturable(const Device& device, const Work& work) {
    if (DeviceCapture* capture = DeviceCapture::of(device)) guarded([&] { work(*capture); });
}

template <auto Command, typename Info>
VkResult submit(VkQueue handle, uint32_t count, const Info* batches, VkFence fence) {
    const Device& device = Device::of(handle);
    DeviceCapture* const capture = DeviceCapture::of(device);
    Queue* const queue = Queue::find(handle);
    if (capture == nullptr || queue == nullptr) return inner<Command>(device)(handle, count, batches, fence);
    return capture->trigger.submit<Info>(*queue, inner<Command>(device), {batches, count}, fence);
}

VkResult QueuePresentKHR(VkQueue handle, const VkPresentInfoKHR* info) {
    const Device& device = Device::of(handle);
    const VkResult result = inner<&DeviceTable::QueuePresentKHR>(device)(handle, info);
    if_capturable(device, [&](DeviceCapture& capture) { capture.trigger.presented(device); });
    return result;
}

void QueueBeginDebugUtilsLabelEXT(VkQueue handle, const VkDebugUtilsLabelEXT* label) {
    const Device& device = Device::of(handle);
    if (const Queue* queue = Queue::find(handle))
        if_capturable(device, [&](DeviceCapture& capture) { capture.trigger.begin_label(*queue, label->pLabelName); });
    inner<&DeviceTable::QueueBeginDebugUtilsLabelEXT>(device)(handle, label);
}

void QueueEndDebugUtilsLabelEXT(VkQueue handle) {
    const Device& device = Device::of(handle);
    if (const Queue* queue = Queue::find(handle))
        if_capturable(device, [&](DeviceCapture& capture) { capture.trigger.end_label(*queue); });
    inner<&DeviceTable::QueueEndDebugUtilsLabelEXT>(device)(handle);
}

void note_semaphore(Device& device, VkSemaphore semaphore, const VkSemaphoreCreateInfo& info) {
    if_capturable(device, [&](DeviceCapture& capture) { capture.timelines.add(semaphore, info); });
}

void forget_semaphore(Device& device, VkSemaphore semaphore) {
    if_capturable(device, [&](DeviceCapture& capture) { capture.timelines.remove(semaphore); });
}

Hooks capture_hooks() {
    return {
        VKPULSE_WRAP_WITH(QueueSubmit, submit),
        VKPULSE_WRAP_WITH(QueueSubmit2, submit),
        VKPULSE_WRAP(QueuePresentKHR),
        VKPULSE_WRAP(QueueBeginDebugUtilsLabelEXT),
        VKPULSE_WRAP(QueueEndDebugUtilsLabelEXT),
        VKPULSE_AFTER_CREATION(CreateSemaphore, note_semaphore),
        VKPULSE_BEFORE_DESTRUCTION(DestroySemaphore, forget_semaphore),
    };
}

void start_captures(Session& session) {
    if (std::unique_ptr<Tool> tool = make_tool(session.settings.capture)) {
        session.features.add<Trigger>(std::move(tool), session.settings.capture_folder, session.capture_request);
        session.takes_requests = true;
    } else if (!session.settings.capture.empty()) {
        warn("VKPULSE_CAPTURE must be snapshot, renderdoc or rgp; captures are not allowed.");
        session.capture_request.refuse_all("its VKPULSE_CAPTURE names no tool. Set it to snapshot, renderdoc or rgp");
    }
}

// This starts the session, since drivers read a tool's settings as the instance is made. The extension is for markers,
// which snapshots lack. Some programs name their pipelines once they find it, and that changes their kernels' ids.
const char* capture_extension() {
    const auto* trigger = Session::current().features.find<Trigger>();
    return trigger != nullptr && !trigger->lifts() ? VK_EXT_DEBUG_UTILS_EXTENSION_NAME : nullptr;
}

void attach_captures(Device& device) {
    if (auto* trigger = device.session.features.find<Trigger>()) device.features.add<DeviceCapture>(device, *trigger);
}

}  // namespace

extern constexpr Feature kCapture{
    .enabled = Settings::allows_captures,
    .hooks = capture_hooks,
    .instance_extension = capture_extension,
    .start = start_captures,
    .attach = attach_captures,
    .keeps_kernels = true,
};

}  // namespace vkpulse
