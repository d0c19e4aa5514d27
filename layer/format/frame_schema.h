// The records of frames, geometry, memory and sensors: types 30 to 49, under the same rules as schema.h.
// Each can be read alone, so a controller that joins late needs no earlier one.
#pragma once

#include "format/schema.h"

namespace vkpulse::schema {

enum class FrameSource : uint32_t { Present, Boundary, EndLabel, BeginLabel };
enum class BlockedIn : uint32_t { Fence, Acquire, Present };
enum class Quantity : uint32_t { Clock, MemoryClock, Temperature, Throttle, GalcoreIdle, GalcoreClock };
enum class SensorSource : uint32_t { Hwmon, Devfreq, Drm, Thermal, Nvml, Galcore };

// The end of a frame, or with BeginLabel its start. Clocks and counters only grow.
struct Frame {
    static constexpr uint16_t kType = 30;
    int64_t time;
    int64_t process_cpu;
    int64_t thread_cpu;
    uint64_t uploaded;   // Bytes, on this device.
    uint64_t offscreen;  // Passes that drew to no swapchain image.
    uint64_t surface;    // Tells windows apart.
    uint32_t device;
    uint32_t thread;
    uint32_t source;
    uint32_t present_mode;
    uint32_t width;
    uint32_t height;
};

// A call that waited, in a program with frames.
struct Blocked {
    static constexpr uint16_t kType = 31;
    int64_t time;
    int64_t duration;
    int64_t cpu;  // What the thread itself worked meanwhile; known only for a present.
    uint32_t device;
    uint32_t thread;
    uint32_t kind;
    uint32_t reserved;
};

// What one thread did between two readings. Tail: its name.
struct ThreadTime {
    static constexpr uint16_t kType = 32;
    int64_t begin;
    int64_t end;
    int64_t cpu;
    int64_t runnable;  // Waiting for a core.
    uint32_t thread;
    uint32_t reserved;
};

// One execution of a pass.
struct Geometry {
    static constexpr uint16_t kType = 33;
    int64_t time;  // Of its submit.
    uint64_t pixels;
    // From the recorded commands.
    uint64_t draws;
    uint64_t uncounted_draws;  // Indirect ones and meshes, which add no vertices or primitives here.
    uint64_t vertices;
    uint64_t primitives;
    uint64_t vertex_bytes;
    uint64_t buffered_vertices;  // Those that the bytes belong to; an indirect draw counts as one.
    // From pipeline statistics, if `measured`.
    uint64_t assembled_vertices;
    uint64_t assembled_primitives;
    uint64_t vertex_invocations;
    uint64_t before_clipping;
    uint64_t after_clipping;
    uint64_t fragments;
    uint32_t device;
    uint32_t kernel;
    uint32_t measured;
    uint32_t offscreen;
};

// What the program has allocated of one memory type. Peaks count from the device's creation.
struct Memory {
    static constexpr uint16_t kType = 34;
    int64_t time;
    uint64_t used;
    uint64_t peak;
    uint64_t storage_peak;  // Of the storage buffers that were bound to it.
    uint64_t heap_used;
    uint64_t heap_peak;
    uint64_t heap_size;
    uint32_t device;
    uint32_t type;
    uint32_t flags;
    uint32_t heap;
    uint32_t heap_flags;
    uint32_t allocations;
};

// As VK_EXT_memory_budget gives it for this process.
struct HeapBudget {
    static constexpr uint16_t kType = 35;
    int64_t time;
    uint64_t budget;
    uint64_t usage;
    uint32_t device;
    uint32_t heap;
};

// In hertz, thousandths of a degree, or NVML's bits of reasons. Tail: the text of galcore's file, in place of a value.
struct Reading {
    static constexpr uint16_t kType = 36;
    int64_t time;
    int64_t value;
    uint32_t device;
    uint32_t quantity;
    uint32_t source;
    uint32_t duration;  // Of the reading.
};

template <typename T>
concept OfFrames = T::kType >= Frame::kType && T::kType < 50;

}  // namespace vkpulse::schema
