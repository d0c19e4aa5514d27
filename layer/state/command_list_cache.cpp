#include "state/command_list_cache.h"

#include <algorithm>

namespace vkpulse {
using schema::Op;

CachedCommandList& CommandListCache::intern(const CommandList& writer, uint64_t hash, Chunk& chunk) {
    if (const uint32_t generation = stream_.list_generation(); std::exchange(generation_, generation) != generation)
        forget();
    CachedCommandList& command_list = command_lists_[hash % command_lists_.size()];
    if (command_list.id != 0 && command_list.hash == hash) return command_list;

    if (command_list.untallied != 0) tally(command_list);
    command_list.id = 0;
    command_list.tallied = 0;
    command_list.draws = 0;
    command_list.executions.clear();
    const std::span<const uint32_t> ops = writer.ops();
    for (size_t i = 0; i < ops.size(); i += schema::op_words(ops[i])) {
        const Op code = schema::op_code(ops[i]);
        if (code == Op::Draws) command_list.draws += schema::op_value(ops[i]);
        if (code != Op::Work && code != Op::Pass) continue;
        Variant* variant = catalog_.variant(schema::op_value(ops[i]));
        if (variant == nullptr) continue;
        if (variant->tally >= command_list.executions.size() ||
            command_list.executions[variant->tally].first != variant) {
            variant->tally = static_cast<uint32_t>(command_list.executions.size());
            command_list.executions.emplace_back(variant, 0);
        }
        ++command_list.executions[variant->tally].second;
    }
    const uint32_t id = stream_.new_command_list_id();
    chunk.add(schema::CommandList{id}, bytes_in(ops));
    command_list.hash = hash;
    command_list.id = id;
    return command_list;
}

// A tally visits every variant, which takes microseconds. Samples fall due as counts double, so it can wait.
void CommandListCache::count_submit(CachedCommandList& command_list, uint32_t queue, uint32_t serial) {
    constexpr uint64_t kLagDivisor = 8;
    if (command_list.tallied == 0) {
        for (const auto& [variant, count] : command_list.executions) totals_.note_use(*variant->kernel, queue, serial);
    }
    ++command_list.untallied;
    if (command_list.untallied * kLagDivisor > command_list.tallied || command_list.priority == Priority::Always ||
        command_list.samples_known != samples_) {
        tally(command_list);
    }
}

void CommandListCache::withdraw(const CachedCommandList& command_list) {
    totals_.add_draws(-command_list.draws);
    for (const auto& [variant, count] : command_list.executions) Totals::add(*variant->kernel, -uint64_t{count});
}

void CommandListCache::tally(CachedCommandList& command_list) {
    const uint64_t submits = std::exchange(command_list.untallied, 0);
    command_list.tallied += submits;
    command_list.samples_known = samples_;
    command_list.priority = Priority::No;
    totals_.add_draws(submits * command_list.draws);
    for (const auto& [variant, count] : command_list.executions) {
        Totals::add(*variant->kernel, submits * count);
        variant->submitted(submits * count, 0);
        command_list.priority = std::max<Priority>(command_list.priority, variant->priority);
    }
}

void CommandListCache::forget() {
    for (CachedCommandList& command_list : command_lists_) {
        if (command_list.untallied != 0) tally(command_list);
        command_list.id = 0;
    }
}

}  // namespace vkpulse
