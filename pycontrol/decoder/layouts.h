// Joins a batch's command lists into a layout: its steps in order, with their labels and their groups of overlapping
// work.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "decoder/labels.h"
#include "decoder/tables.h"

namespace vkpulse {

using RowsById = std::unordered_map<uint32_t, int32_t>;

struct Step {
    int32_t site;  // kNone for a barrier.
    uint32_t works_before : 31;
    uint32_t starts_group : 1;
};

struct QueueLabels {
    LabelStack of_queue;
    LabelStack of_buffers;
};

struct CommandListOps {
    uint64_t hash;  // Differs between streams, whose variant ids do.
    std::string_view ops;
};

class Layouts {
  public:
    static constexpr int32_t kEmpty = 0;

    explicit Layouts(decoded::Tables& tables);

    // Advances the labels. Nothing if a command list is malformed, or names a variant that the trace lacks.
    std::optional<int32_t> intern(std::span<const CommandListOps> command_lists, const RowsById& variants,
                                  QueueLabels& labels);

    [[nodiscard]] std::span<const Step> steps(int32_t layout) const { return known_[layout].steps; }

  private:
    struct Known {
        std::vector<Step> steps;
        LabelStack labels_after;
    };
    struct Parsed {
        decoded::Site site;
        bool barrier;
        bool pass;
    };

    bool parse_all(std::span<const CommandListOps> command_lists, const RowsById& variants, QueueLabels& labels);
    bool parse(std::string_view ops, const RowsById& variants, QueueLabels& labels);
    void add_group(std::span<Parsed> members, Known& known);
    int32_t site_of(const decoded::Site& site);

    decoded::Tables& tables_;
    LabelTree label_tree_;
    std::vector<Known> known_;
    std::unordered_map<uint64_t, int32_t> layouts_;
    std::unordered_set<uint64_t> unreadable_;
    std::unordered_map<uint64_t, int32_t> groups_;
    std::unordered_map<uint64_t, int32_t> sites_;
    std::vector<int64_t> tally_of_site_;
    std::vector<Parsed> parsed_;
    std::optional<size_t> latest_pass_;
    int64_t draws_ = 0;
};

}  // namespace vkpulse
