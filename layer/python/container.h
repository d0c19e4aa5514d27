// Finds the streams and the whole chunks in a trace's bytes, whatever has happened to them.
#pragma once

#include <cstring>
#include <string_view>
#include <vector>

namespace vkpulse {

struct Container {
    std::vector<std::vector<std::string_view>> streams;  // The records of each chunk.
    bool cut_off = false;
    bool damaged = false;
};

// Throws std::invalid_argument, with the cause, for what is no trace of a format that it knows.
Container read_container(std::string_view bytes);

// What is missing reads as zeros, which is how older records lack newer fields.
template <typename T>
T read_as(std::string_view bytes) {
    T value{};
    if (!bytes.empty()) std::memcpy(static_cast<void*>(&value), bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
}

}  // namespace vkpulse
