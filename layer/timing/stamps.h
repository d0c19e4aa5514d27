// Timestamps in the order of their execution: where each sits among the steps, and where its value is to be found.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "loader/device_table.h"
#include "timing/slabs.h"

namespace vkpulse {

// Consecutive timestamps whose values lie side by side.
struct Source {
    const Slab* slab;
    uint32_t first;
    uint32_t count;
    uint32_t stamp;  // The index of the first.

    bool operator==(const Source&) const = default;
};

struct Stamps {
    std::vector<uint32_t> positions;  // Steps before each.
    std::vector<Source> sources;      // A timestamp without one is lost.

    [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(positions.size()); }
    [[nodiscard]] bool empty() const { return positions.empty(); }

    void add(uint32_t position, const Slab* slab, uint32_t query) {
        if (sources.empty()) return add_apart(position, slab, query);
        Source& last = sources.back();
        if (last.slab != slab || last.first + last.count != query || last.stamp + last.count != size())
            return add_apart(position, slab, query);
        positions.push_back(position);
        ++last.count;
    }
    void append(const Stamps& later, uint32_t steps_before);
    void clear();

    // These two look at the sources from `from` on: those whose values have not been copied away yet.
    [[nodiscard]] bool overwritten_by(const Stamps& later, size_t from) const;
    void drop_overwritten_by(const Stamps& later, size_t from);

  private:
    void add_apart(uint32_t position, const Slab* slab, uint32_t query);
};

// Memory that the host reads is not written again before its batch has ended.
enum class Reader : uint8_t { Host, LaterCopy };

// Copies each timestamp to the value of `destination` that has its index.
void record_copies(const DeviceTable& next, VkCommandBuffer buffer, std::span<const Source> sources,
                   const Range& destination, Reader reader);

}  // namespace vkpulse
