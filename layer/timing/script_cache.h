// Most programs record the same few buffers again and again. The stream then gets each script only once, and its
// kernels' counts are raised for many submits at a time. All of this is used under the device's planning lock.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "timing/script.h"
#include "tracking/kernel_catalog.h"
#include "tracking/totals.h"

namespace vkpulse {

struct Script {
    uint64_t hash = 0;
    uint32_t id = 0;
    Want want = Want::Always;  // The greatest of its variants', at the latest tally.
    uint64_t draws = 0;
    uint64_t tallied = 0;  // Submits.
    uint64_t untallied = 0;
    uint64_t samples_known = 0;
    std::vector<std::pair<Variant*, uint32_t>> executions;
};

class ScriptCache {
  public:
    ScriptCache(Stream& stream, const KernelCatalog& catalog, Totals& totals)
        : stream_(stream), catalog_(catalog), totals_(totals) {}

    // Adds the script's record to the chunk if it is new. The result is valid until the next call.
    Script& intern(const ScriptWriter& writer, uint64_t hash, Chunk& chunk);

    void count_submit(Script& script, uint32_t queue, uint32_t serial);

    // The driver refused it.
    void withdraw(const Script& script);

    // Some variants were timed alone, so their wants have changed.
    void note_sample() { ++samples_; }

    // Brings the totals up to date. What is submitted next names no earlier script.
    void forget();

  private:
    void tally(Script& script);

    Stream& stream_;
    const KernelCatalog& catalog_;
    Totals& totals_;
    uint64_t samples_ = 0;
    uint32_t truncations_ = 0;
    std::array<Script, 2048> scripts_;
};

}  // namespace vkpulse
