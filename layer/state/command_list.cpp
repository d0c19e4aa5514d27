#include "state/command_list.h"

#include <cstring>

namespace vkpulse {
using schema::Op;

void CommandList::clear() {
    ops_.clear();
    open_labels_.clear();
    steps_ = 0;
    draws_ = 0;
}

void CommandList::bytes(uint64_t count) {
    ops_.insert(ops_.end(),
                {schema::make_op(Op::Bytes), static_cast<uint32_t>(count), static_cast<uint32_t>(count >> 32)});
}

void CommandList::flush_draws() {
    if (draws_ > 0) ops_.push_back(schema::make_op(Op::Draws, std::exchange(draws_, 0)));
}

void CommandList::begin_label(std::string_view text) {
    text = text.substr(0, kLongestLabel);
    const uint32_t op = schema::make_op(Op::LabelBegin, static_cast<uint32_t>(text.size()));
    const size_t at = ops_.size();
    ops_.resize(at + schema::op_words(op));
    ops_[at] = op;
    std::memcpy(ops_.data() + at + 1, text.data(), text.size());
    open_labels_.push_back(at);
}

void CommandList::end_label() {
    ops_.push_back(schema::make_op(Op::LabelEnd));
    if (!open_labels_.empty()) open_labels_.pop_back();
}

void CommandList::append(const CommandList& secondary) {
    flush_draws();
    ops_.insert(ops_.end(), secondary.ops_.begin(), secondary.ops_.end());
    steps_ += secondary.steps_;
}

std::string_view CommandList::label() const {
    if (open_labels_.empty()) return {};
    const uint32_t* op = &ops_[open_labels_.back()];
    return {reinterpret_cast<const char*>(op + 1), schema::op_value(*op)};
}

void CommandList::list_boundaries(uint32_t steps_before, std::vector<uint32_t>& positions) const {
    uint32_t position = steps_before;
    for (size_t i = 0; i < ops_.size(); i += schema::op_words(ops_[i])) {
        const Op code = schema::op_code(ops_[i]);
        if (code == Op::Pass) positions.push_back(position);
        if (code == Op::Pass || code == Op::Barrier || code == Op::Work) ++position;
        if (code == Op::Pass || code == Op::Barrier) positions.push_back(position);
    }
}

}  // namespace vkpulse
