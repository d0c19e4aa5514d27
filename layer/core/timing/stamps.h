// Timestamps in the order of their execution: where each sits among the steps, and where its value is to be found.
// A command buffer's invocation counts follow its timestamps, and are copied with them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/device_table.h"
#include "state/slabs.h"

namespace vkpulse {

// Consecutive timestamps whose values lie side by side.
struct Source {
    const Slab* slab;
    uint32_t first;
    uint32_t count;
    uint32_t stamp;  // The index of the first.

    bool operator==(const Source&) const = default;
};

// What a query's value is.
enum class Role : uint8_t {
    Time,         // A timestamp that ends one span and begins the next.
    AfterReset,   // A timestamp after the layer reset or ended queries. The time since the one before is the layer's
                  // own.
    Invocations,  // Those of the dispatch at its position: 0 if the GPU skipped it.
    Unused,
};

struct QueryUse {
    uint32_t position : 30;  // Steps before it.
    Role role : 2;
};

struct Stamps {
    std::vector<QueryUse> uses;
    std::vector<Source> sources;  // A timestamp without one is lost.
    uint32_t timed_until = 0;     // The position of the last Time.

    [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(uses.size()); }
    [[nodiscard]] bool empty() const { return uses.empty(); }

    void add(QueryUse use, const Slab* slab, uint32_t query) {
        if (use.role == Role::Time) timed_until = use.position;
        if (sources.empty()) return add_apart(use, slab, query);
        Source& last = sources.back();
        if (last.slab != slab || last.first + last.count != query || last.stamp + last.count != size())
            return add_apart(use, slab, query);
        uses.push_back(use);
        ++last.count;
    }
    // `work_end` is the position after the last work before `later`.
    void append(const Stamps& later, uint32_t steps_before, uint32_t work_end = 0);
    void clear();

    // These two look at the sources from `from` on: those whose values have not been copied away yet.
    [[nodiscard]] bool overwritten_by(const Stamps& later, size_t from) const;
    void drop_overwritten_by(const Stamps& later, size_t from);

  private:
    void add_apart(QueryUse use, const Slab* slab, uint32_t query);
};

// Memory that the host reads is not written again before its batch has ended.
enum class Reader : uint8_t { Host, LaterCopy };

// Copies each timestamp to the value of `destination` that has its index.
void record_copies(const DeviceTable& next, VkCommandBuffer command_buffer, std::span<const Source> sources,
                   const Range& destination, Reader reader);

}  // namespace vkpulse
