// The record of --counters, which the controller adds to a trace. The layer writes none.
#pragma once

#include "format/schema.h"

namespace vkpulse::schema {

// Samples of one GPU's hardware counters, which count the work of every process.
// Tail: for each, its start and end in nanoseconds after `begin`, in 64 bits, and then `columns` 32-bit floats.
struct CounterSamples {
    static constexpr uint16_t kType = 80;
    int64_t begin;
    int64_t end;
    std::array<uint8_t, 16> uuid;
    uint32_t columns;
    uint32_t gpus;  // How many there were to choose from.
};

}  // namespace vkpulse::schema
