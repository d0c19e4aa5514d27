#include "timing/script.h"

#include <cstring>

namespace vkpulse {
using schema::Op;

void ScriptWriter::clear() {
    ops_.clear();
    open_labels_.clear();
    steps_ = 0;
    draws_ = 0;
}

void ScriptWriter::bytes(uint64_t count) {
    ops_.insert(ops_.end(),
                {schema::make_op(Op::Bytes), static_cast<uint32_t>(count), static_cast<uint32_t>(count >> 32)});
}

void ScriptWriter::flush_draws() {
    if (draws_ > 0) ops_.push_back(schema::make_op(Op::Draws, std::exchange(draws_, 0)));
}

void ScriptWriter::begin_label(std::string_view text) {
    text = text.substr(0, kLongestLabel);
    const uint32_t op = schema::make_op(Op::LabelBegin, static_cast<uint32_t>(text.size()));
    const size_t at = ops_.size();
    ops_.resize(at + schema::op_words(op));
    ops_[at] = op;
    std::memcpy(ops_.data() + at + 1, text.data(), text.size());
    open_labels_.push_back(at);
}

void ScriptWriter::end_label() {
    ops_.push_back(schema::make_op(Op::LabelEnd));
    if (!open_labels_.empty()) open_labels_.pop_back();
}

void ScriptWriter::append(const ScriptWriter& secondary) {
    flush_draws();
    ops_.insert(ops_.end(), secondary.ops_.begin(), secondary.ops_.end());
    steps_ += secondary.steps_;
}

std::string_view ScriptWriter::label() const {
    if (open_labels_.empty()) return {};
    const uint32_t* op = &ops_[open_labels_.back()];
    return {reinterpret_cast<const char*>(op + 1), schema::op_value(*op)};
}

void ScriptWriter::list_boundaries(uint32_t steps_before, std::vector<uint32_t>& positions) const {
    uint32_t position = steps_before;
    for (size_t i = 0; i < ops_.size(); i += schema::op_words(ops_[i])) {
        const Op code = schema::op_code(ops_[i]);
        if (code == Op::Pass) positions.push_back(position);
        if (code == Op::Pass || code == Op::Barrier || code == Op::Work) ++position;
        if (code == Op::Pass || code == Op::Barrier) positions.push_back(position);
    }
}

const Script& ScriptCache::intern(const ScriptWriter& writer, uint64_t hash, Chunk& chunk) {
    Script& script = scripts_[hash % scripts_.size()];
    if (script.id != 0 && script.hash == hash) return script;

    script.id = 0;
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

void ScriptCache::forget() {
    for (Script& script : scripts_) script.id = 0;
}

}  // namespace vkpulse
