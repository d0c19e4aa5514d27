// The part of RenderDoc's in-application interface that the layer uses. A test holds it against renderdoc_app.h.
#pragma once

#include <array>
#include <cstdint>

namespace vkpulse::renderdoc {

inline constexpr int kVersion = 10400;

struct Api {
    std::array<void*, 6> unused_first;
    void (*SetCaptureKeys)(void* keys, int count);
    void* unused_second;
    void (*MaskOverlayBits)(uint32_t keep, uint32_t add);
    std::array<void*, 2> unused_third;
    void (*SetCaptureFilePathTemplate)(const char* stem);
    const char* (*GetCaptureFilePathTemplate)();
    uint32_t (*GetNumCaptures)();
    uint32_t (*GetCapture)(uint32_t index, char* path, uint32_t* length, uint64_t* time);
    std::array<void*, 4> unused_fourth;
    void (*StartFrameCapture)(void* device, void* window);
    uint32_t (*IsFrameCapturing)();
    uint32_t (*EndFrameCapture)(void* device, void* window);
    void* unused_fifth;
    void (*SetCaptureFileComments)(const char* path, const char* comments);
};

using GetApi = int (*)(int version, void** api);

}  // namespace vkpulse::renderdoc
