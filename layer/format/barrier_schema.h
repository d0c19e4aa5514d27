// The records of --check-barriers: what commands touch, how the program orders them, and the times of --confirm.
#pragma once

#include "format/schema.h"

namespace vkpulse::schema {

// What one command buffer does, without its secondaries. It is written once, however often it recurs.
// Tail: four fields: arrays of AccessCommand, AccessRange and BarrierMasks, and a field for each label.
struct AccessList {
    static constexpr uint16_t kType = 70;
    uint32_t device;
    uint32_t id;             // Unique in its device.
    uint32_t first_version;  // Its own id, unless descriptors have changed since the recording's first submit.
};

struct AccessCommand {
    // The first four are work. The ranges of only the first two are known.
    enum Kind : uint32_t {
        kDispatch,
        kTransfer,
        kPass,
        kOtherWork,
        kBarrier,
        kWaitEvents,
        kSetEvent,
        kOther,  // It touches memory, but is no step.
        kResetEvent,
        kResumedPass,
    };
    uint32_t kind;
    uint32_t variant;
    uint32_t label;  // The innermost, from 1.
};

// Bytes of a buffer, or subresources of an image, which count layer by layer and then level by level.
struct AccessRange {
    enum Usage : uint16_t { kDescriptor, kIndirect, kCopy, kResolve, kBlit, kClear, kTransition, kBarrier };
    static constexpr uint16_t kWrites = 1;  // Of a transfer. For a descriptor, the shader says.
    static constexpr uint16_t kUnknown = 2;
    static constexpr uint16_t kHostVisible = 4;
    static constexpr uint16_t kSubresources = 8;
    static constexpr uint16_t kImageMemory = 16;  // All the bytes of an image whose subresources come just before.
    static constexpr uint16_t kWholeImage = 32;   // Those were all its subresources.
    uint64_t begin;
    uint64_t end;
    uint64_t base;   // Of the resource in its memory.
    uint32_t space;  // The memory, or for subresources the image.
    uint32_t resource;
    uint32_t command;
    uint32_t set;
    uint32_t binding;  // For a transition or a barrier: which of the command's masks.
    uint16_t usage;
    uint16_t flags;
};

// One memory barrier of a barrier or of a wait for an event; or the stages that set an event.
struct BarrierMasks {
    static constexpr uint32_t kRanged = 1;
    static constexpr uint32_t kTransition = 2;
    static constexpr uint32_t kOwnership = 4;
    static constexpr uint32_t kUnknown = 8;  // It has flags or a chain that may mean more.
    uint64_t src_stages;
    uint64_t src_access;
    uint64_t dst_stages;
    uint64_t dst_access;
    uint64_t event;
    uint32_t command;
    uint32_t flags;
};

// A part of a submit, or something that the host did. Fields that a kind does not name are 0.
struct SyncEvent {
    static constexpr uint16_t kType = 71;
    enum Kind : uint32_t {
        kBatch,  // On `queue`, with its serial as `value` and its fence as `handle`. The next three belong to it.
        kWait,   // For the semaphore `handle` to reach `value`, before `stages`.
        // `count` commands, from `first`, of the AccessList `handle`. The first run of a command buffer has a hash of
        // all its runs as `value`, and the number of their commands as `stages`.
        kRun,
        kSignal,   // Like kWait.
        kRefused,  // The batches of `queue` from the serial `value` on.
        // Waits of `thread` that blocked for as long as it took. Polls are not recorded here.
        kFenceWaited,
        kSemaphoreWaited,
        kQueueIdle,
        kDeviceIdle,
        // `handle` is now a semaphore of this kind, with the initial `value`.
        kBinarySemaphore,
        kTimelineSemaphore,
        kExternalSemaphore,
        kHostSignal,
        kHostSetEvent,
        kHostResetEvent,
        kHostPollsEvents,
        // With these, the records do not tell all.
        kUnknownCommands,
        kDeviceGroup,
    };
    uint64_t handle;
    uint64_t value;
    uint64_t stages;
    uint32_t kind;
    uint32_t device;
    uint32_t queue;
    uint32_t thread;
    uint32_t first;
    uint32_t count;
};

// One execution of a shadow of --confirm. Tail, in the first of a command buffer: for each barrier left out,
// the 32-bit id of its AccessList and its 32-bit index there.
struct BarrierTrial {
    static constexpr uint16_t kType = 72;
    int64_t duration;
    uint64_t command_buffer;  // As its first kRun names it.
    uint32_t device;
    uint32_t leaves_out;
};

template <typename T>
concept OfBarriers = std::is_same_v<T, AccessList> || std::is_same_v<T, SyncEvent> || std::is_same_v<T, BarrierTrial>;

}  // namespace vkpulse::schema
