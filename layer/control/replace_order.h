// What a controller wants replaced, and with what.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "format/protocol.h"

namespace vkpulse {

struct ReplaceOrder {
    uint64_t id = 0;
    uint64_t nth = 0;    // If not 0, only that execution is wanted.
    uint32_t turns = 1;  // How many substitutes each kernel gets.
    uint32_t trials_per_grid = 0;
    bool by_shape = false;
    bool checked = false;  // Substitutes run only at shapes that have passed.
    bool applied = false;  // The substitute runs every time, and is not timed.

    // Raised by submits, of any device.
    std::atomic<uint64_t> executions = 0;
    std::atomic<uint64_t> trials_begun = 0;
    std::atomic<uint64_t> trials_ended = 0;
    std::atomic<uint64_t> bytes = 0;
    std::atomic<bool> open = true;
    std::atomic<bool> in_secondaries = false;  // A kernel that is meant has been recorded in one.
    std::atomic<bool> in_dispatches = false;
    std::atomic<bool> in_draws = false;
};

// A shader to run in a kernel's place.
struct Substitute {
    uint32_t id = 0;
    uint32_t counter_bytes = 0;
    uint32_t address_low = 0;  // The words of `code` that are to hold the counters' address.
    uint32_t address_high = 0;
    std::vector<uint32_t> code;
    std::string entry_point;
    std::string notes;  // The controller's own, for the trace.
    uint32_t output_set = 0;
    std::vector<protocol::Output> outputs;
    uint32_t stage = 0;  // A VkShaderStageFlagBits, or 0 for a dispatch's.
    bool before_original = false;
    bool only_on_copies = false;
};

struct ShapeDecision {
    uint32_t shape = 0;
    protocol::Clearance clearance = protocol::Clearance::Refused;
    uint32_t check = 0;
    std::string notes;
};

struct ReplaceAnswer {
    bool meant = false;
    std::string obstacle;  // Why a kernel that is meant has to run untouched.
    std::vector<Substitute> substitutes;
};

}  // namespace vkpulse
