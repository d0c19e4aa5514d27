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
    // In a type's place, for the Compile of a kernel that has had one.
    static constexpr uint16_t kRecompile = 0;

    // Keeps a definition for controllers to come. False if those of its type have used up their room.
    bool retain(uint16_t type, std::string_view chunk);

    [[nodiscard]] std::string definitions(uint64_t from, size_t most) const;
    [[nodiscard]] uint64_t definitions_size() const;

    // Substitutes, trials and obstacles are a series apart, so that an old order's can go. They are numbered from 1.
    [[nodiscard]] std::string order_records(uint64_t from, uint64_t to) const;
    [[nodiscard]] uint64_t next_order_record() const;
    void forget_order_records_before(uint64_t number);

    void append(std::string_view chunk);
    [[nodiscard]] size_t appended() const;

    // What was appended since the last time; nothing if that was too much.
    std::optional<std::string> take();

  private:
    struct OrderRecord {
        uint16_t type;
        std::string chunk;
    };

    mutable Mutex mutex_;
    std::deque<char> definitions_;
    std::deque<OrderRecord> order_records_;
    uint64_t first_order_record_ = 1;
    std::map<uint16_t, size_t> retained_by_type_;
    std::string appended_;
    bool overflowed_ = false;
};

}  // namespace vkpulse
