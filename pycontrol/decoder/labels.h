// The program's labels as a tree. They may span command buffers, and may never be closed.
#pragma once

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "decoder/tables.h"

namespace vkpulse {

class LabelStack {
  public:
    // A label inside one of the same name is most likely its successor, after a missing end.
    void push(std::string_view text) {
        text = text.substr(0, kLongestText);
        if (!open_.empty() && open_.back().text == text) {
            open_.back().repeats = std::min(open_.back().repeats + 1, kMostRepeats);
            return;
        }
        if (open_.size() == kDeepest) {
            replaced_ = std::min(replaced_ + open_.back().repeats, kMostReplaced);
            open_.pop_back();
        }
        open_.push_back({text, hash_text(text), 1});
    }

    void pop() {
        if (open_.size() < kDeepest && replaced_ > 0) {
            --replaced_;
        } else if (!open_.empty() && --open_.back().repeats == 0) {
            open_.pop_back();
        }
    }

    [[nodiscard]] uint64_t hash() const {
        uint64_t hash = replaced_;
        for (const Open& label : open_) hash = combine(hash, label.hash + label.repeats);
        return hash;
    }

  private:
    friend class LabelTree;
    static constexpr size_t kDeepest = 32;
    static constexpr size_t kLongestText = 1024;
    static constexpr uint32_t kMostRepeats = 16;
    static constexpr uint32_t kMostReplaced = 224;

    struct Open {
        std::string_view text;
        uint64_t hash;
        uint32_t repeats;
    };
    std::vector<Open> open_;
    uint32_t replaced_ = 0;  // Labels too deep to keep. Their ends must not close the outer ones.
};

class LabelTree {
  public:
    explicit LabelTree(decoded::Tables& tables) : tables_(tables) {}

    int32_t descend(int32_t node, const LabelStack& stack) {
        for (const LabelStack::Open& label : stack.open_) {
            const auto [child, added] =
                children_.try_emplace({node, label.text}, static_cast<int32_t>(tables_.label_texts.size()));
            tables_.take_steps(added ? kStepsForLabel + (label.text.size() / 4) : 1);
            if (added) {
                tables_.label_parents.push_back(node);
                tables_.label_texts.push_back(label.text);
            }
            node = child->second;
        }
        return node;
    }

  private:
    static constexpr size_t kStepsForLabel = 16;

    decoded::Tables& tables_;
    std::map<std::pair<int32_t, std::string_view>, int32_t> children_;
};

}  // namespace vkpulse
