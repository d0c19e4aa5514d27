// Finds the streams and the whole chunks in a trace's bytes, whatever has happened to them.
#pragma once

#include <string_view>
#include <vector>

#include "format/chunk.h"

namespace vkpulse {

struct Container {
    std::vector<std::vector<std::string_view>> streams;  // The records of each chunk.
    bool cut_off = false;
    bool damaged = false;
};

// Throws std::invalid_argument, with the cause, for what is no trace of a format that it knows.
Container read_container(std::string_view bytes);

}  // namespace vkpulse
