// What a command buffer adds to a frame.
#pragma once

#include <cstdint>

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

}  // namespace vkpulse
