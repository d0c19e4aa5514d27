// Most programs record the same few command buffers again and again. The stream then gets each command list only once,
// and its kernels' counts are raised for many submits at a time. All of this is used under the device's planning lock.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "state/command_list.h"
#include "state/kernel_catalog.h"
#include "state/totals.h"

namespace vkpulse {

struct CachedCommandList {
    uint64_t hash = 0;
    uint32_t id = 0;
    Priority priority = Priority::Always;  // The greatest of its variants', at the latest tally.
    uint64_t draws = 0;
    uint64_t tallied = 0;  // Submits.
    uint64_t untallied = 0;
    uint64_t samples_known = 0;
    std::vector<std::pair<Variant*, uint32_t>> executions;
};

class CommandListCache {
  public:
    CommandListCache(Stream& stream, const KernelCatalog& catalog, Totals& totals)
        : stream_(stream), catalog_(catalog), totals_(totals) {}

    // Adds the command list's record to the chunk if it is new. The result is valid until the next call.
    CachedCommandList& intern(const CommandList& writer, uint64_t hash, Chunk& chunk);

    void count_submit(CachedCommandList& command_list, uint32_t queue, uint32_t serial);

    // The driver refused it.
    void withdraw(const CachedCommandList& command_list);

    // Some variants were timed alone, so their priorities have changed.
    void note_sample() { ++samples_; }

    // Brings the totals up to date. What is submitted next names no earlier command list.
    void forget();

  private:
    void tally(CachedCommandList& command_list);

    Stream& stream_;
    const KernelCatalog& catalog_;
    Totals& totals_;
    uint64_t samples_ = 0;
    uint32_t generation_ = 0;
    std::array<CachedCommandList, 2048> command_lists_;
};

}  // namespace vkpulse
