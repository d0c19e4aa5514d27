// What a command buffer adds to a frame.
#pragma once

#include <cstdint>

#include "core/recording.h"

namespace vkpulse {

struct Content {
    uint64_t uploaded = 0;
    uint32_t offscreen_passes = 0;
    bool begins_frame = false;
    bool ends_frame = false;

    void append(const Content& secondary) {
        uploaded += secondary.uploaded;
        offscreen_passes += secondary.offscreen_passes;
        begins_frame |= secondary.begins_frame;
        ends_frame |= secondary.ends_frame;
    }
};

// Made on demand, since most command buffers of compute programs add nothing.
class RecordedContent final : public RecordingFeature {
  public:
    bool recording_begun(const VkCommandBufferBeginInfo& /*info*/, bool /*begun*/) override {
        content = {};
        return false;
    }

    Content content;
};

inline void add_content(Recording& recording, const Content& more) {
    guarded([&] {
        auto* recorded = recording.features.find<RecordedContent>();
        if (recorded == nullptr) recorded = &recording.features.add<RecordedContent>();
        recorded->content.append(more);
    });
}

}  // namespace vkpulse
