// A kernel, and the bounded set of variants into which its arguments sort its executions.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "common/handle_map.h"
#include "common/hash.h"
#include "common/mutex.h"
#include "output/stream.h"

namespace vkpulse {

inline constexpr uint32_t kMaxPushWords = 64;
inline constexpr uint32_t kMaxWords = schema::kGridWords + kMaxPushWords;
using Grid = std::array<uint32_t, schema::kGridWords>;

// How urgently a variant needs a bracket: barriers and timestamps that time it alone.
enum class Priority : uint8_t { No, IfAffordable, Always };

// Those of this word that still tell variants apart. A rounded word keeps three significant bits.
inline uint32_t kept_bits(schema::Precision precision, uint32_t word) {
    if (precision == schema::Precision::Exact) return ~0U;
    return precision == schema::Precision::Rounded ? ~0U << (std::bit_width(word | 7U) - 3) : 0;
}

class Kernel;

struct Variant {
    uint64_t key = 0;
    uint32_t id = 0;
    std::atomic<Priority> priority = Priority::Always;
    std::atomic<uint64_t> bracketed_in = 0;  // The latest recording that timed it alone.
    Kernel* kernel = nullptr;
    const schema::Precision* precision = nullptr;  // Of each word.

    // The rest belongs to submits, under the device's planning lock.
    uint64_t executions = 0;
    uint64_t samples = 0;
    uint64_t next_sample_at = 0;
    uint32_t tally = 0;
    uint32_t attempts = 0;  // Submits that ran a shadow for its sake. Work inside a pass can never be timed alone.
    bool new_grid = false;

    void submitted(uint64_t executed, uint64_t timed_alone);
};

using VariantsById = HandleMap<Variant*>;
using KernelHashes = std::unordered_set<uint64_t>;

class Kernel {
  public:
    Kernel(Stream& stream, VariantsById& by_id, uint64_t content_hash);

    // Takes no lock, except the first time that these arguments occur.
    Variant& variant(const Grid& grid, std::span<const uint32_t> pushed = {}) {
        Variant* known = known_variant(grid, pushed);
        return known != nullptr ? *known : add_variant(grid, pushed);
    }

    [[gnu::always_inline]] Variant* known_variant(const Grid& grid, std::span<const uint32_t> pushed) const {
        const Stage* stage = stage_.load(std::memory_order_acquire);
        return stage != nullptr ? stage->find(stage->key(grid, pushed)).second : nullptr;
    }

    // Before it is destroyed, if its device lives on.
    void unlist_variants() const {
        for (const auto& variant : variants_) by_id_.take(variant->id);
    }

    [[nodiscard]] bool was_recorded() const { return stage_.load(std::memory_order_relaxed) != nullptr; }

    const uint64_t hash;
    const uint32_t id;
    std::atomic<uint64_t> identity = hash;  // See kernel_identity. It changes with the kernel's names.
    std::atomic<uint64_t> samples = 0;
    std::atomic<bool> has_executables = false;
    mutable std::atomic<bool> was_compiled = false;
    std::optional<uint64_t> executions;  // Kept by the device's Totals.

  private:
    static constexpr size_t kVariantsPerStage = 128;
    static constexpr size_t kMaxStages = 8;

    static constexpr auto kWeights = [] {
        std::array<uint64_t, kMaxWords> weights{};
        for (size_t i = 0; i < weights.size(); ++i) weights[i] = scramble((i + 1) * kGoldenRatio) | 1;
        return weights;
    }();

    // When a stage is full, the next one looks less closely at the words that vary most, such as seeds and counters.
    struct Stage {
        std::array<schema::Precision, kMaxWords> precision{};
        bool exact = false;  // In all words.
        mutable std::array<std::atomic<Variant*>, 2 * kVariantsPerStage> slots{};

        // A sum of words times random weights: one multiplication a word, and as unlikely to collide as a hash.
        [[nodiscard, gnu::always_inline]] uint64_t key(const Grid& grid, std::span<const uint32_t> pushed) const {
            uint64_t key = pushed.size() * kGoldenRatio;
            if (exact) {
                key += (grid[0] * kWeights[0]) + (grid[1] * kWeights[1]) + (grid[2] * kWeights[2]) +
                       (grid[3] * kWeights[3]);
#pragma GCC unroll 4
                for (size_t i = 0; i < pushed.size(); ++i) key += pushed[i] * kWeights[grid.size() + i];
                return key;
            }
            key += term(0, grid[0]) + term(1, grid[1]) + term(2, grid[2]) + term(3, grid[3]);
            for (size_t i = 0; i < pushed.size(); ++i) key += term(grid.size() + i, pushed[i]);
            return key;
        }

        [[nodiscard, gnu::always_inline]] uint32_t blurred(size_t index, uint32_t word) const {
            if (precision[index] == schema::Precision::Exact) [[likely]]
                return word;
            return word & kept_bits(precision[index], word);
        }

        [[nodiscard, gnu::always_inline]] uint64_t term(size_t index, uint32_t word) const {
            return blurred(index, word) * kWeights[index];
        }

        // The key's slot and variant, or the empty slot where it belongs.
        [[nodiscard, gnu::always_inline]] std::pair<std::atomic<Variant*>*, Variant*> find(uint64_t key) const {
            for (size_t i = key >> 56;; ++i) {
                std::atomic<Variant*>& slot = slots[i % slots.size()];
                Variant* variant = slot.load(std::memory_order_acquire);
                if (variant == nullptr || variant->key == key) return {&slot, variant};
            }
        }
    };

    Variant& add_variant(Grid grid, std::span<const uint32_t> pushed);
    void start_stage();

    std::atomic<const Stage*> stage_ = nullptr;
    Stream& stream_;
    VariantsById& by_id_;
    Mutex mutex_;
    std::vector<std::unique_ptr<Stage>> stages_;
    std::vector<std::unique_ptr<Variant>> variants_;
    std::vector<std::vector<uint32_t>> stage_arguments_;
    std::vector<Grid> grids_;
};

}  // namespace vkpulse
