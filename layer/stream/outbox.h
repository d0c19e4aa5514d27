// Where the program's threads leave chunks for controllers. It is bounded, and never waits for one.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/mutex.h"

namespace vkpulse {

class Outbox {
  public:
    // Keeps a definition for controllers to come. False if those of its type have used up their room.
    bool retain(uint16_t type, std::string_view chunk);

    [[nodiscard]] std::string definitions(uint64_t from, size_t most) const;
    [[nodiscard]] uint64_t definitions_size() const;

    void append(std::string_view chunk);
    [[nodiscard]] size_t appended() const;

    // What was appended since the last time; nothing if that was too much.
    std::optional<std::string> take();

  private:
    mutable Mutex mutex_;
    std::deque<char> definitions_;
    std::map<uint16_t, size_t> retained_by_type_;
    std::string appended_;
    bool overflowed_ = false;
};

}  // namespace vkpulse
