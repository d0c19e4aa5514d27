// Turns a batch's timestamps into executions, by laying them over its steps.
#pragma once

#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "decoder/layouts.h"

namespace vkpulse {

class Spans {
  public:
    explicit Spans(decoded::Tables& tables) : tables_(tables) {}

    // `first_executions` are positions among the steps, in order. Times that do not fit leave the batch untimed.
    void add(int32_t batch, std::span<const Step> steps, std::span<const uint32_t> first_executions,
             std::string_view times, std::string_view outcomes);

  private:
    struct Stamp {
        uint32_t position;
        int64_t offset;
    };

    bool read_stamps(std::string_view times, size_t steps);
    void read_outcomes(std::string_view outcomes);
    uint8_t flags_alone(const Step& work, size_t position, bool cold);
    void add_executions(int32_t batch, std::span<const Step> works, int64_t offset, int64_t duration, uint8_t flags);

    decoded::Tables& tables_;
    std::vector<Stamp> stamps_;
    std::vector<uint64_t> outcomes_;             // As in the record, but sorted.
    std::unordered_set<uint32_t> cold_kernels_;  // Those that were skipped every time so far.
    std::vector<int64_t> cell_of_site_;
};

}  // namespace vkpulse
