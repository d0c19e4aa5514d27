// What a command buffer does, as the schema's operations.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "format/schema.h"

namespace vkpulse {

inline constexpr size_t kLongestLabel = 1024;

class CommandList {
  public:
    void clear();

    [[gnu::always_inline]] void step(schema::Op code, uint32_t value = 0) {
        ops_.emplace_back(schema::make_op(code, value));
        ++steps_;
    }
    [[gnu::always_inline]] bool step_if_room(schema::Op code, uint32_t value = 0) {
        if (ops_.end() == ops_.begin() + static_cast<ptrdiff_t>(ops_.capacity())) return false;
        step(code, value);
        return true;
    }
    void bytes(uint64_t count);
    void draw() { ++draws_; }
    void flush_draws();
    void begin_label(std::string_view text);
    void end_label();
    void append(const CommandList& secondary);

    // The innermost label that this command buffer itself opened.
    [[nodiscard]] std::string_view label() const;
    [[nodiscard]] bool has_open_label() const { return !open_labels_.empty(); }
    [[nodiscard]] uint32_t steps() const { return steps_; }
    [[nodiscard]] std::span<const uint32_t> ops() const { return ops_; }

    // Adds the positions that no overlap crosses: those of barriers, and both ends of passes.
    void list_boundaries(uint32_t steps_before, std::vector<uint32_t>& positions) const;

  private:
    std::vector<uint32_t> ops_;
    std::vector<size_t> open_labels_;
    uint32_t steps_ = 0;
    uint32_t draws_ = 0;
};

}  // namespace vkpulse
