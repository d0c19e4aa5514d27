// Lists the work in a submit, and finds out which of it the controller means. Only the controller knows names.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "control/capture_request.h"
#include "state/kernel.h"

namespace vkpulse {

class Recording;

// The recordings of each batch of a submit call.
using Contents = std::vector<std::vector<Recording*>>;

// Programs may never close their labels, so a repeat is only counted, and the depth is bounded, as in reports.
class OpenLabels {
  public:
    void push(std::string_view text);
    void pop();

    // Outermost first, each ended by a zero byte.
    [[nodiscard]] std::string path() const;

  private:
    std::vector<std::pair<std::string, uint32_t>> open_;
    uint32_t replaced_ = 0;  // Labels too deep to keep. Their ends must not close the outer ones.
};

struct QueueLabels {
    OpenLabels of_queue;
    OpenLabels of_command_buffers;
};

struct Listing {
    struct Work {
        const Variant* variant;
        uint64_t identity;  // Of its kernel, read once: another thread may rename it.
        uint32_t batch;
        uint32_t step;  // Of its batch.
        uint32_t marker;
        uint32_t path;
    };

    // Brings the labels up to date.
    Listing(const Contents& contents, QueueLabels& labels);

    std::vector<Work> works;
    std::vector<std::string> paths;
};

class Chooser {
  public:
    // The indices of the works that the order is about; nothing if the controller did not say.
    std::optional<std::vector<uint32_t>> choose(const Listing& listing, const Order& order,
                                                CaptureRequest& capture_request);

    // Whether the controller wants this variant's executions counted apart from the rest of its kernel's.
    [[nodiscard]] bool counts_apart(const Variant& variant) const { return counted_apart_.contains(variant.id); }

    void forget() {
        verdicts_.clear();
        counted_apart_.clear();
    }

  private:
    // A kernel's identity; the variant, if shapes matter; and the labels, if they do.
    using Place = std::tuple<uint64_t, uint32_t, std::string>;

    std::map<Place, bool> verdicts_;
    std::set<uint32_t> counted_apart_;
};

}  // namespace vkpulse
