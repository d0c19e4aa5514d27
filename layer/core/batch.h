// Reads and rewrites a batch of vkQueueSubmit or of vkQueueSubmit2, so that the rest of the layer sees one kind.
#pragma once

#include <span>
#include <vector>

#include "api/chain.h"
#include "core/timing/in_flight.h"

namespace vkpulse {

struct Batch {
    std::vector<Recording*> recordings;
    std::vector<Signal> signals;
    bool waits = false;
    bool takes_command_buffers = true;  // Whether the layer may add its own.

    // Both leave a copy in which command buffers can be added; the program's structures are never written.
    void read(VkSubmitInfo& copy, Arena& arena);
    void read(VkSubmitInfo2& copy, Arena& arena);

    void set_command_buffers(VkSubmitInfo& copy, std::span<const Planned> planned, Arena& arena) const;
    static void set_command_buffers(VkSubmitInfo2& copy, std::span<const Planned> planned, Arena& arena);

    // Makes every signal wait for all commands, so that none overtakes the copying of results.
    static void widen_signals(VkSubmitInfo& /*copy*/, Arena& /*arena*/) {}
    static void widen_signals(VkSubmitInfo2& copy, Arena& arena);

  private:
    VkDeviceGroupSubmitInfo* device_group_ = nullptr;
};

}  // namespace vkpulse
