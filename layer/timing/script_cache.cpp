#include "timing/script_cache.h"

#include <algorithm>

namespace vkpulse {
using schema::Op;

Script& ScriptCache::intern(const ScriptWriter& writer, uint64_t hash, Chunk& chunk) {
    if (const uint32_t truncations = stream_.truncations(); std::exchange(truncations_, truncations) != truncations)
        forget();
    Script& script = scripts_[hash % scripts_.size()];
    if (script.id != 0 && script.hash == hash) return script;

    if (script.untallied != 0) tally(script);
    script.id = 0;
    script.tallied = 0;
    script.draws = 0;
    script.executions.clear();
    const std::span<const uint32_t> ops = writer.ops();
    for (size_t i = 0; i < ops.size(); i += schema::op_words(ops[i])) {
        const Op code = schema::op_code(ops[i]);
        if (code == Op::Draws) script.draws += schema::op_value(ops[i]);
        if (code != Op::Work && code != Op::Pass) continue;
        Variant* variant = catalog_.variant(schema::op_value(ops[i]));
        if (variant == nullptr) continue;
        if (variant->tally >= script.executions.size() || script.executions[variant->tally].first != variant) {
            variant->tally = static_cast<uint32_t>(script.executions.size());
            script.executions.emplace_back(variant, 0);
        }
        ++script.executions[variant->tally].second;
    }
    const uint32_t id = stream_.new_script_id();
    chunk.add(schema::Script{id}, bytes_in(ops));
    script.hash = hash;
    script.id = id;
    return script;
}

// A tally visits every variant, which takes microseconds. Samples fall due as counts double, so it can wait.
void ScriptCache::count_submit(Script& script, uint32_t queue, uint32_t serial) {
    constexpr uint64_t kLagDivisor = 8;
    if (script.tallied == 0) {
        for (const auto& [variant, count] : script.executions) totals_.note_use(*variant->kernel, queue, serial);
    }
    ++script.untallied;
    if (script.untallied * kLagDivisor > script.tallied || script.want == Want::Always ||
        script.samples_known != samples_) {
        tally(script);
    }
}

void ScriptCache::withdraw(const Script& script) {
    totals_.add_draws(-script.draws);
    for (const auto& [variant, count] : script.executions) Totals::add(*variant->kernel, -uint64_t{count});
}

void ScriptCache::tally(Script& script) {
    const uint64_t submits = std::exchange(script.untallied, 0);
    script.tallied += submits;
    script.samples_known = samples_;
    script.want = Want::No;
    totals_.add_draws(submits * script.draws);
    for (const auto& [variant, count] : script.executions) {
        Totals::add(*variant->kernel, submits * count);
        variant->submitted(submits * count, 0);
        script.want = std::max<Want>(script.want, variant->want);
    }
}

void ScriptCache::forget() {
    for (Script& script : scripts_) {
        if (script.untallied != 0) tally(script);
        script.id = 0;
    }
}

}  // namespace vkpulse
