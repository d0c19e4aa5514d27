// State that several features share, and that is kept only while one of them is on. features/tracking/ feeds it.
#pragma once

#include "core/recording.h"
#include "state/create_infos.h"
#include "state/descriptors/bound_descriptors.h"

namespace vkpulse {

class RecordingTracking final : public RecordingFeature {
  public:
    static BoundDescriptors& of(const Recording& recording) {
        return recording.features.find<RecordingTracking>()->bound_;
    }
    // For a dispatch that is recorded now.
    static DispatchBindings at_dispatch(const Recording& recording) {
        return of(recording).at_dispatch(recording.bound());
    }

    RecordingTracking(const Descriptors& descriptors, const TrackedResources& resources)
        : bound_(descriptors, resources) {}

    bool recording_begun(const VkCommandBufferBeginInfo& /*info*/, bool /*begun*/) override {
        bound_.clear();
        return false;
    }
    void recording_ended() override { bound_.clear(); }

  private:
    BoundDescriptors bound_;
};

class Tracking final : public DeviceFeature {
  public:
    static Tracking& of(const Device& device) { return *device.features.find<Tracking>(); }

    explicit Tracking(const Device& device)
        : create_infos(device.handle, device.next),
          resources(device.handle, device.next, device.capabilities.memory),
          descriptors(device.handle, device.next, resources) {}

    void command_buffer_created(Recording& recording) override {
        recording.features.add<RecordingTracking>(descriptors, resources);
    }

    const bool saves_create_infos = Settings::allows_lifts();
    // Why what is bound is unknown, if so.
    const char* const obstacle =
        Settings::tracks_descriptors() ? nullptr : "the program allows only probes. Start it with VKPULSE_LINES=1";
    SavedCreateInfos create_infos;
    TrackedResources resources;
    Descriptors descriptors;
};

}  // namespace vkpulse
