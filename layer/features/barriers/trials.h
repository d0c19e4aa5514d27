// --confirm: two shadows of a command buffer take turns in its place, one with all its barriers and one without those
// that the controller finds unneeded. Both begin and end with a barrier for everything. So nothing that runs before or
// after them can depend on a barrier inside, and the controller needs to see only the command buffer itself.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/queue.h"
#include "features/barriers/access_list.h"

namespace vkpulse {

struct TrialShadow;
using TrialShadows = std::array<std::shared_ptr<TrialShadow>, 2>;  // With all barriers, and without.

class BarrierTrials {
  public:
    BarrierTrials(Device& device, Mutex& lists_mutex) : device_(device), lists_mutex_(lists_mutex) {}
    ~BarrierTrials();
    BarrierTrials(const BarrierTrials&) = delete;
    BarrierTrials& operator=(const BarrierTrials&) = delete;

    [[nodiscard]] bool wanted() const;

    struct Submitted {
        const Queue& queue;
        uint32_t serial;
        uint64_t hash;  // Of the runs.
        std::span<const AccessRun> runs;
    };

    // In the program's submit, with no lock held: it may wait for the controller.
    void prepare(Recording& recording, TrialShadows& shadows, const Submitted& submitted);
    // The shadow that was prepared for this batch, or null.
    VkCommandBuffer take(TrialShadows& shadows, const Queue& queue, uint32_t serial);

    void withdraw(uint32_t queue, uint32_t serial);
    void collect();

  private:
    friend TrialShadow;

    // For all command buffers that do the same.
    struct Plan {
        uint32_t submits = 0;
        uint32_t trials = 0;
        bool asked = false;
        std::vector<bool> keeps;  // For each barrier, in the order in which they run. Empty if all stay.
        std::string unreported;   // The controller's answer, until a trial has been written with it.
    };

    struct Pool {
        VkCommandPool handle = VK_NULL_HANDLE;
        std::vector<VkCommandBuffer> spare;
    };

    void ask(Plan& plan, const Queue& queue, std::span<const AccessRun> runs, std::unique_lock<Mutex>& lock);
    std::shared_ptr<TrialShadow> record(Recording& recording, const Queue& queue, Plan& plan, bool leaves_out);
    VkCommandBuffer allocate(uint32_t family);

    Device& device_;
    Mutex& lists_mutex_;
    Mutex pools_mutex_;
    std::map<uint32_t, Pool> pools_;  // By family.

    Mutex mutex_;
    std::unordered_map<uint64_t, Plan> plans_;  // By the hash of the runs.
    uint32_t questions_ = 0;
    std::vector<std::shared_ptr<TrialShadow>> pending_;
};

}  // namespace vkpulse
