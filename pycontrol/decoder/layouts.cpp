#include "decoder/layouts.h"

#include <map>

#include "decoder/plausible.h"
#include "format/chunk.h"

namespace vkpulse {
namespace {

using decoded::kNone;
using schema::Op;

// A small file can name a long command list many times; no real batch comes near this.
constexpr size_t kMostWordsInBatch = size_t{1} << 24;
constexpr size_t kStepsForSite = 16;

}  // namespace

Layouts::Layouts(decoded::Tables& tables) : tables_(tables), label_tree_(tables), known_(1) {
    tables_.layouts.push_back({0});
}

std::optional<int32_t> Layouts::intern(std::span<const CommandListOps> command_lists, const RowsById& variants,
                                       QueueLabels& labels) {
    uint64_t key = combine(labels.of_queue.hash(), labels.of_buffers.hash());
    for (const CommandListOps& command_list : command_lists) key = combine(key, command_list.hash);
    if (const auto found = layouts_.find(key); found != layouts_.end()) {
        labels.of_buffers = known_[found->second].labels_after;
        return found->second;
    }

    const uint64_t attempt = combine(key, variants.size());
    if (unreadable_.contains(attempt) || !parse_all(command_lists, variants, labels)) {
        unreadable_.insert(attempt);
        return std::nullopt;
    }

    tables_.layouts.push_back({.first_tally = std::ssize(tables_.tallies), .draws = draws_});
    Known& known = known_.emplace_back(Known{.labels_after = labels.of_buffers});
    known.steps.reserve(parsed_.size());
    for (auto step = parsed_.begin(); step != parsed_.end();) {
        auto end = step + 1;
        if (step->barrier) {
            known.steps.push_back({kNone, static_cast<uint32_t>(tables_.layouts.back().works), false});
            ++tables_.layouts.back().barriers;
        } else {
            // A pass usually depends on its neighbours in ways that no barrier command shows.
            if (!step->pass)
                end = std::find_if(end, parsed_.end(), [](const Parsed& next) { return next.barrier || next.pass; });
            add_group({step, end}, known);
        }
        step = end;
    }
    return layouts_[key] = static_cast<int32_t>(known_.size() - 1);
}

bool Layouts::parse_all(std::span<const CommandListOps> command_lists, const RowsById& variants, QueueLabels& labels) {
    size_t words = 0;
    for (const CommandListOps& command_list : command_lists) words += command_list.ops.size() / 4;
    if (words > kMostWordsInBatch || !tables_.take_steps(words)) return false;
    parsed_.clear();
    parsed_.reserve(words);
    latest_pass_.reset();
    draws_ = 0;
    return std::ranges::all_of(
        command_lists, [&](const CommandListOps& command_list) { return parse(command_list.ops, variants, labels); });
}

bool Layouts::parse(std::string_view ops, const RowsById& variants, QueueLabels& labels) {
    constexpr int32_t kNotLookedUp = kNone - 1;
    int32_t label = kNotLookedUp;
    while (!ops.empty()) {
        const auto op = read_as<uint32_t>(ops);
        const size_t size = size_t{schema::op_words(op)} * 4;
        if (size > ops.size()) return false;
        const uint32_t value = schema::op_value(op);
        switch (const Op code = schema::op_code(op)) {
            case Op::Work:
            case Op::Pass: {
                const auto variant = variants.find(value);
                if (variant == variants.end()) return false;
                if (label == kNotLookedUp) {
                    label = label_tree_.descend(label_tree_.descend(kNone, labels.of_queue), labels.of_buffers);
                    if (!tables_.take_steps(0)) return false;
                }
                if (code == Op::Pass) latest_pass_ = parsed_.size();
                parsed_.push_back({.site = {.variant = variant->second, .label = label}, .pass = code == Op::Pass});
                break;
            }
            case Op::Barrier:
                parsed_.push_back({.barrier = true});
                break;
            case Op::Bytes:
                if (const auto bytes = read_as<uint64_t>(ops.substr(4)); !parsed_.empty() && bytes < kLargestCount)
                    parsed_.back().site.amount = static_cast<int64_t>(bytes);
                break;
            case Op::Draws:
                draws_ += value;
                if (latest_pass_) parsed_[*latest_pass_].site.amount += value;
                break;
            case Op::LabelBegin:
                labels.of_buffers.push(ops.substr(4, value));
                label = kNotLookedUp;
                break;
            case Op::LabelEnd:
                labels.of_buffers.pop();
                label = kNotLookedUp;
                break;
            default:
                return false;
        }
        ops.remove_prefix(size);
    }
    return true;
}

// A group is known by its members, in whatever order.
void Layouts::add_group(std::span<Parsed> members, Known& known) {
    uint64_t key = 0;
    for (const Parsed& member : members) key += scramble(member.site.variant + kGoldenRatio);
    const auto [group, added] = groups_.try_emplace(key, static_cast<int32_t>(groups_.size()));
    if (added) {
        std::map<int32_t, int32_t> counts;
        for (const Parsed& member : members) ++counts[member.site.variant];
        for (const auto& [variant, count] : counts) tables_.members.push_back({group->second, variant, count});
    }
    tables_.sequence.push_back(group->second);

    decoded::Layout& layout = tables_.layouts.back();
    ++layout.groups;
    for (Parsed& member : members) {
        member.site.group = group->second;
        member.site.group_size = static_cast<int32_t>(members.size());
        const int32_t site = site_of(member.site);
        known.steps.push_back({site, static_cast<uint32_t>(layout.works), &member == members.data()});
        if (tally_of_site_[site] < layout.first_tally) {
            tally_of_site_[site] = layout.first_tally + layout.tallies++;
            tables_.tallies.push_back({site, 0});
        }
        ++tables_.tallies[tally_of_site_[site]].count;
        if (layout.works++ == 0) layout.first_site = site;
        layout.last_site = site;
    }
}

int32_t Layouts::site_of(const decoded::Site& site) {
    const auto [found, added] = sites_.try_emplace(hash_bytes(&site, sizeof site), static_cast<int32_t>(sites_.size()));
    if (added) {
        tables_.take_steps(kStepsForSite);
        tables_.sites.push_back(site);
        tally_of_site_.push_back(kNone);
    }
    return found->second;
}

}  // namespace vkpulse
