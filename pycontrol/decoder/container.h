// A trace's records, as the decoder takes them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vkpulse {

struct Container {
    struct Stream {
        std::vector<std::string_view> chunks;  // The records of each.
        bool is_packed = false;
    };

    std::vector<Stream> streams;
    std::deque<std::string> held;  // What the chunks point into, if they came from a file.
    uint64_t size = 0;             // In bytes.
    bool cut_off = false;
    bool damaged = false;
    bool is_sampled = false;  // It was thinned while it was read.
};

// In nanoseconds since the trace began.
struct Window {
    int64_t begin = 0;
    std::optional<int64_t> end;
};

// Both throw std::invalid_argument, with the cause, for what is no trace of a format that they know.
Container read_container(std::string_view bytes);

// Only what the window needs, thinned if the analysis would take more than about `memory` bytes.
// `meanwhile` is called from time to time, and may throw.
Container read_container(int file, uint64_t size, const Window& window, uint64_t memory, void (*meanwhile)());

}  // namespace vkpulse
