// A device's part in lifting: at each submit it asks the other features which dispatches they want.
#pragma once

#include <list>

#include "features/lift/split_submit.h"
#include "state/timelines.h"

namespace vkpulse {

class Lifter final : public DeviceFeature {
  public:
    static Lifter& of(const Device& device) { return *device.features.find<Lifter>(); }

    explicit Lifter(Device& device) : device_(device) {}

    void command_buffer_created(Recording& recording) override;
    void device_closed() override;

    [[nodiscard]] bool expected() const;
    [[nodiscard]] std::shared_ptr<const ShaderUse> use_of(Bindable bound) const {
        return bound.shader != VK_NULL_HANDLE ? shaders.get(bound.shader) : pipelines.get(bound.pipeline);
    }

    // `Command` is the next layer's.
    template <auto Command, typename Info>
    VkResult submit(Queue& queue, std::span<const Info> batches, VkFence fence);

    const bool passes_have_queries = Settings::wants_geometry() && !Settings::allows_captures();
    const bool copies_attachments = Settings::allows_replacements();
    ImageLayouts layouts;
    Timelines timelines;
    SharedMap<const ShaderUse> modules;
    SharedMap<const ShaderUse> pipelines;
    SharedMap<const ShaderUse> shaders;
    SharedMap<const std::vector<FinalLayouts>> render_passes;
    SharedMap<const std::vector<VkImageView>> framebuffers;
    HandleMap<VkImageUsageFlags, 8> original_usage;  // Of the images that got more.
    Mutex destruction;  // Held to destroy a buffer, an image or their memory, and to copy from one.

  private:
    template <typename Info>
    std::vector<Cut> choose(const Queue& queue, std::span<const Info> batches, const SubmittedLogs& logs);
    [[nodiscard]] std::string obstacle_of(const Cut& cut, const SubmittedLogs& logs) const;
    void split(const Queue& queue, const SubmittedLogs& logs, std::span<const Cut> cuts);
    void apply_layouts(const SubmittedLogs& logs);

    Device& device_;
    Mutex mutex_;  // Keeps other submits out while one is split.
    std::optional<SplitSubmit> split_;
    std::list<QueueReader> readers_;  // Until their command buffers have run.
};

}  // namespace vkpulse
