#include "features/capture/chooser.h"

#include <algorithm>

#include "core/recording.h"
#include "features/capture/states.h"

namespace vkpulse {
namespace {

using schema::Op;

constexpr size_t kDeepest = 32;
constexpr uint32_t kMostRepeats = 16;
constexpr uint32_t kMostReplaced = 224;
constexpr size_t kMostVerdicts = 65536;
constexpr size_t kPlacesPerQuestion = 256;
constexpr char kMeantApart = 2;  // A verdict.

}  // namespace

void OpenLabels::push(std::string_view text) {
    if (!open_.empty() && open_.back().first == text) {
        open_.back().second = std::min(open_.back().second + 1, kMostRepeats);
        return;
    }
    if (open_.size() == kDeepest) {
        replaced_ = std::min(replaced_ + open_.back().second, kMostReplaced);
        open_.pop_back();
    }
    open_.emplace_back(text.substr(0, kLongestLabel), 1);
}

void OpenLabels::pop() {
    if (open_.size() < kDeepest && replaced_ > 0) {
        --replaced_;
    } else if (!open_.empty() && --open_.back().second == 0) {
        open_.pop_back();
    }
}

std::string OpenLabels::path() const {
    std::string path;
    for (const auto& [text, repeats] : open_) path.append(text).push_back('\0');
    return path;
}

Listing::Listing(const Contents& contents, QueueLabels& labels) {
    bool labels_changed = true;
    for (uint32_t batch = 0; batch < contents.size(); ++batch) {
        uint32_t step = 0;
        for (const Recording* recording : contents[batch]) {
            const std::span ops = recording->command_list().ops();
            const std::span markers = recording->features.find<Markers>()->numbers;
            for (size_t i = 0, index = 0; i < ops.size(); i += schema::op_words(ops[i])) {
                const Op code = schema::op_code(ops[i]);
                const uint32_t value = schema::op_value(ops[i]);
                if (code == Op::LabelBegin)
                    labels.of_command_buffers.push({reinterpret_cast<const char*>(&ops[i] + 1), value});
                if (code == Op::LabelEnd) labels.of_command_buffers.pop();
                labels_changed |= code == Op::LabelBegin || code == Op::LabelEnd;
                if (code == Op::Barrier) ++step;
                if (code != Op::Work && code != Op::Pass) continue;

                if (std::exchange(labels_changed, false))
                    paths.push_back(labels.of_queue.path() + labels.of_command_buffers.path());
                const uint32_t marker = index < markers.size() ? markers[index] : 0;
                if (const Variant* variant = recording->device.catalog.variant(value)) {
                    works.push_back({variant, variant->kernel->identity, batch, step, marker,
                                     static_cast<uint32_t>(paths.size() - 1)});
                }
                ++step;
                ++index;
            }
        }
    }
}

std::optional<std::vector<uint32_t>> Chooser::choose(const Listing& listing, const Order& order,
                                                     CaptureRequest& capture_request) {
    if (verdicts_.size() > kMostVerdicts) forget();
    const auto place_of = [&](const Listing::Work& work) {
        return Place{work.identity, (order.flags & protocol::Watch::kByShape) != 0 ? work.variant->id : 0,
                     (order.flags & protocol::Watch::kByLabel) != 0 ? listing.paths[work.path] : ""};
    };

    std::vector<const Listing::Work*> unknown;
    for (const Listing::Work& work : listing.works) {
        if (verdicts_.try_emplace(place_of(work)).second) unknown.push_back(&work);
    }
    for (std::span rest(unknown); !rest.empty();) {
        const std::span asked = rest.first(std::min(rest.size(), kPlacesPerQuestion));
        rest = rest.subspan(asked.size());
        std::string question;
        for (const Listing::Work* work : asked) {
            question += fields({bytes_of(work->variant->id), listing.paths[work->path]});
        }
        const std::optional answer = capture_request.ask(order.id, std::move(question), asked.size());
        if (!answer) return std::nullopt;
        for (size_t i = 0; i < asked.size(); ++i) {
            verdicts_[place_of(*asked[i])] = (*answer)[i] != 0;
            if ((*answer)[i] == kMeantApart) counted_apart_.insert(asked[i]->variant->id);
        }
    }

    std::vector<uint32_t> chosen;
    for (uint32_t i = 0; i < listing.works.size(); ++i) {
        if (verdicts_.at(place_of(listing.works[i]))) chosen.push_back(i);
    }
    return chosen;
}

}  // namespace vkpulse
