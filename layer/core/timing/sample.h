// One timed execution of a batch: the command buffers that the layer adds to it, and the memory that receives its
// results. Samples are reused, so that a batch like the last one needs no new recording.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/recording.h"

namespace vkpulse {

// A command buffer to submit, and which of the program's it is or stands for.
struct Planned {
    VkCommandBuffer handle;
    std::optional<uint32_t> original;
};

struct Picked {
    Recording* recording;
    TimedVersion* version;
};

class Sample {
  public:
    Sample(Device& device, const Family& family, VkCommandPool pool) : device_(device), family_(family), pool_(pool) {}
    ~Sample() { let_go(); }
    Sample(const Sample&) = delete;
    Sample& operator=(const Sample&) = delete;

    // Lists what to submit. False if the driver has no resources for it.
    bool plan(std::span<const Picked> command_buffers, const Queue* queue, std::vector<Planned>& planned);

    // Never waits. `ended` says that the program has seen the batch end.
    bool results_arrived(bool ended);

    // Writes the record, learns from it and settles with the budget.
    void report(uint32_t queue, int64_t now, std::string& scratch);

    // Frees the recordings' queries for others.
    void let_go();
    [[nodiscard]] bool holds_until_ended() const;

    [[nodiscard]] uint32_t stamps() const { return stamps_.size(); }

    uint32_t serial = 0;
    uint64_t key = 0;  // What Durations knows the batch by.
    SampleKind sample_kind = SampleKind::Free;
    int64_t prepaid = 0;
    int64_t planning_time = 0;

  private:
    // A command buffer of the layer's, and what it was last recorded to do.
    struct Helper {
        VkCommandBuffer handle = VK_NULL_HANDLE;
        struct Task {
            uint32_t resets = 0;  // Of the two queries for the batch's ends, counted from the last.
            std::optional<uint32_t> stamp;
            std::vector<Source> copies;
            const Range* destination = nullptr;

            bool operator==(const Task&) const = default;
        };
        std::optional<Task> task;
    };

    bool add_helper(Helper::Task task, std::vector<Planned>& planned);
    bool add_copies(Helper::Task task, std::vector<Planned>& planned);
    bool record(VkCommandBuffer command_buffer, const Helper::Task& task) const;

    template <typename Visit>
    uint64_t for_each_span(const Visit& visit) const;
    void report_outcomes(uint32_t queue, std::string& scratch) const;
    // Returns what is to be charged.
    [[nodiscard]] int64_t learn_lost_overlap() const;
    void report_work_times(uint32_t queue) const;

    Device& device_;
    const Family& family_;
    VkCommandPool pool_;
    Lease ends_;
    Lease results_;
    std::vector<uint64_t> host_results_;
    uint64_t* values_ = nullptr;  // One for each timestamp.
    std::vector<Helper> helpers_;
    size_t helpers_used_ = 0;

    Stamps stamps_;
    size_t sources_copied_ = 0;
    bool weighs_overlap_ = false;
    std::vector<uint32_t> boundaries_;
    std::vector<std::shared_ptr<RecordedQueries>> held_;
};

}  // namespace vkpulse
