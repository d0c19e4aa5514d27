// Keeps valid programs working while RADV traces each submit. In that mode RADV waits for idle inside the call, loses
// the fence of a call without batches, gives the fence to every batch of several, and in Mesa 25.0 takes no lock.
// So submits go down one at a time, and a batch is held back until what it waits for has been signalled.
#pragma once

#include <vulkan/vulkan_core.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "features/capture/rgp_gate.h"

namespace vkpulse::rgp {

// A submit during which, and only then, the drop is open.
struct Watch {
    enum class State : uint8_t { Waiting, Ran, Split };

    explicit Watch(const std::string& stem) : drop(stem) {}

    Drop drop;
    std::atomic<State> state = State::Waiting;
};

// Shared by all devices of a process, as the gate is.
struct Turns {
    std::mutex mutex;
    std::condition_variable progress;
};

// Returns what the rest of the layer is to use in place of `lookup`.
PFN_vkGetDeviceProcAddr guard_queues(VkDevice handle, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                                     std::shared_ptr<Turns> turns);

// Applies to this thread's next submit, until which `watch` must last. Null withdraws it.
void watch_next_submit(const std::shared_ptr<Watch>* watch);

}  // namespace vkpulse::rgp
