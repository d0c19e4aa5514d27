// What a command buffer does, as the schema's operations.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stream/schema.h"
#include "tracking/kernel_catalog.h"

namespace vkpulse {

inline constexpr size_t kLongestLabel = 1024;

class ScriptWriter {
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
    void append(const ScriptWriter& secondary);

    // The innermost label that this buffer itself opened.
    [[nodiscard]] std::string_view label() const;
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

struct Script {
    uint64_t hash = 0;
    uint32_t id = 0;
    uint64_t draws = 0;
    std::vector<std::pair<Variant*, uint32_t>> executions;
};

// Most programs record the same few buffers again and again; the stream then gets each only once.
// It is used under the device's planning lock.
class ScriptCache {
  public:
    ScriptCache(Stream& stream, const KernelCatalog& catalog) : stream_(stream), catalog_(catalog) {}

    // Adds the script's record to the chunk if it is new. The result is valid until the next call.
    const Script& intern(const ScriptWriter& writer, uint64_t hash, Chunk& chunk);

    // After a chunk was not written.
    void forget();

  private:
    Stream& stream_;
    const KernelCatalog& catalog_;
    std::array<Script, 2048> scripts_;
};

}  // namespace vkpulse
