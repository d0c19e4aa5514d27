// The records about a kernel's shader: what the driver made of it, and shaders that ran in its place.
#pragma once

#include "format/schema.h"

namespace vkpulse::schema {

// A shader that a controller gave for a kernel. Tail: the controller's notes on it.
struct Substitute {
    static constexpr uint16_t kType = 22;
    static constexpr bool kIsDefinition = true;
    uint64_t order;
    uint32_t id;
    uint32_t kernel;
};

// One execution of a substitute. Tail: its counters.
struct Trial {
    static constexpr uint16_t kType = 23;
    static constexpr bool kIsDefinition = true;
    int64_t time;        // When the results were read.
    int64_t duration;    // -1 on a queue without timestamps.
    uint64_t execution;  // Among those that the order means, from 1.
    uint32_t substitute;
    uint32_t variant;
};

// Tail: why a chosen kernel ran untouched.
struct Obstacle {
    static constexpr uint16_t kType = 24;
    static constexpr bool kIsDefinition = true;
    uint64_t order;
    uint32_t kernel;
    uint32_t reserved;
};

// Whether a substitute may run at one shape. Tail: the controller's notes. A later one for the shape takes its place.
struct Check {
    static constexpr uint16_t kType = 62;
    static constexpr bool kIsDefinition = true;
    uint64_t order;
    uint32_t shape;
    uint32_t variant;
};

// How often a substitute has been applied at one shape so far.
struct Applied {
    static constexpr uint16_t kType = 63;
    static constexpr bool kIsDefinition = true;
    uint64_t order;
    uint64_t count;
    uint32_t shape;
    uint32_t check;  // The shape whose check it has passed by.
    uint32_t variant;
    uint32_t is_final;
};

// Tail: the fields name, description, statistics and representations. The last two hold three fields for each:
// its name, its description, and its value (a VkPipelineExecutableStatisticFormatKHR and 8 bytes) or its text.
struct Executable {
    static constexpr uint16_t kType = 25;
    static constexpr bool kIsDefinition = true;
    uint32_t kernel;
    uint32_t index;
    uint32_t stages;
    uint32_t subgroup_size;
};

}  // namespace vkpulse::schema
