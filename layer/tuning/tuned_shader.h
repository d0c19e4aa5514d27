// One of the program's pipelines or shader objects that has winners. These are built with it, and end with it.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "common/hash.h"
#include "state/create_infos.h"
#include "tuning/tuning.h"

namespace vkpulse::tuning {

// A shape that was checked, and what runs for it.
struct Choice {
    Groups groups;
    Groups base_group;
    Groups tuned_groups;
    std::span<const Shape::Word> pushed;
    Bindable tuned;
    Outcome* outcome;
    size_t winner;
};

class TunedShader {
  public:
    // Of the program's call, which has succeeded.
    template <typename Handle, typename Info>
    TunedShader(VkDevice device, const DeviceTable& next, Handle handle, const Info& info, Bindable made)
        : original(made), create_infos_(device, next) {
        create_infos_.borrow_layouts(info);
        create_infos_.add(handle, info);
    }

    // Builds the winners whose original this is, given its module in the file. Returns whether there are any.
    bool build(Tuning& tuning, uint32_t module, bool controls_subgroups);

    [[nodiscard, gnu::always_inline]] const Choice* choose(const Groups& groups, const Groups& base_group,
                                                           const uint32_t* pushed) const {
        const uint32_t* const bucket = &starts_[bucket_of(groups, [pushed](uint32_t index) { return pushed[index]; })];
        for (const Choice *each = choices_.data() + bucket[0], *end = choices_.data() + bucket[1]; each != end;
             ++each) {
            uint32_t difference = 0;
#pragma GCC unroll 3
            for (size_t i = 0; i < groups.size(); ++i)
                difference |= (each->groups[i] ^ groups[i]) | (each->base_group[i] ^ base_group[i]);
            for (const auto [index, value] : each->pushed) difference |= pushed[index] ^ value;
            if (difference == 0) return each;
        }
        return nullptr;
    }

    void note_miss() const {
        std::atomic<bool>& missed = choices_.front().outcome->missed;
        if (missed.load(std::memory_order_relaxed)) return;
        for (const Choice& choice : choices_) choice.outcome->missed = true;
    }

    [[nodiscard]] std::span<const std::pair<size_t, Shared<Bindable>>> built() const { return built_; }

    const Bindable original;

  private:
    template <typename WordAt>
    [[nodiscard, gnu::always_inline]] size_t bucket_of(const Groups& groups, const WordAt& word_at) const {
        uint64_t key = groups[0] + (uint64_t{groups[1]} << 24) + (uint64_t{groups[2]} << 44);
        for (const uint32_t index : telling_words_) key = std::rotl(key, 13) + word_at(index);
        return (key * kGoldenRatio) >> shift_;
    }

    void index_choices();

    SavedCreateInfos create_infos_;
    std::vector<std::pair<size_t, Shared<Bindable>>> built_;  // Each with its winner.
    // A hash table, in which the choices of one bucket keep the file's order.
    std::vector<Choice> choices_;
    std::vector<uint32_t> starts_;
    std::vector<uint32_t> telling_words_;  // Push constants that all shapes compare, and in which they differ.
    int shift_ = 0;
};

// Whether a winner needs features that its original may have done without.
inline bool changes_subgroups(const Winner& winner) {
    return winner.tuned.subgroup_size != winner.original.subgroup_size ||
           winner.tuned.stage_flags != winner.original.stage_flags;
}

}  // namespace vkpulse::tuning
