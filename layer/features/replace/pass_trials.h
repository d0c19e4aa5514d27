// Decides what the passes of a submitted command buffer do about their chosen pipelines, and records that.
//
// A substitute runs in a pass of its own, on copies of the attachments, ahead of the program's pass. Only probes may
// run in the program's pass where that is impossible, and an edit that has been checked and is to be applied.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "features/replace/rerecording.h"

namespace vkpulse {

class PassTrials {
  public:
    PassTrials(Device& device, Replacements& replacements)
        : device_(device), replacements_(replacements), copies_(device) {}

    // In the program's submit, with no lock held: it may wait for the controller. Null if there is nothing to do.
    std::shared_ptr<Rerecording> prepare(DrawShadows& recorded, uint32_t family);

    // Lets go of an order that has ended. Never waits.
    void poll();

  private:
    // Of one pipeline, in passes of one size.
    struct Progress {
        uint32_t submits = 0;  // With trials.
        Turns turns;
        std::vector<uint64_t> executions;  // By the pass's place among those of a command buffer.
    };

    // Within one submit.
    struct Seen {
        uint32_t passes = 0;
        std::optional<uint32_t> turn;
    };

    struct Run {
        Rerecording::Placed placed;
        uint64_t key = 0;
        size_t turn = 0;
    };

    struct Plan {
        const LoggedPass* pass = nullptr;
        std::shared_ptr<const AttachmentSet> copies;
        std::vector<Run> on_copies;
        Rerecording::Placed in_place;  // Its trial may be null.
        Rerecording::Chosen chosen;    // In the program's own pass.
    };

    struct Target {
        const DrawShadows& recorded;
        const DrawNote& draw;
        const Variant& variant;
        Progress& progress;
        Seen& seen;
        uint64_t execution;
    };

    void plan_check(const Target& target, Plan& plan, Rerecording& shadow);
    void plan_trial(const Target& target, Plan& plan);
    // Says why there are none, if so.
    std::string_view find_copies(Plan& plan);
    bool find_buffer(const std::shared_ptr<PictureCheck>& check);
    static void record(const CommandLog& log, const std::vector<Plan>& plans, Rerecording& shadow);

    Device& device_;
    Replacements& replacements_;
    Mutex mutex_;
    std::shared_ptr<ReplaceOrder> order_;
    AttachmentCopies copies_;
    std::vector<std::weak_ptr<PictureCheck>> checks_;             // The latest to use each buffer.
    std::map<std::pair<uint64_t, uint32_t>, Progress> progress_;  // By key and variant.
    size_t runs_ = 0;                                             // In the present submit.
};

}  // namespace vkpulse
