// Sees every submit of a process that allows captures, and has the tool capture the one that a controller asked for.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "capture/chooser.h"
#include "capture/desk.h"
#include "capture/stopwatch.h"
#include "capture/tool.h"
#include "common/mutex.h"
#include "timing/queue.h"

namespace vkpulse {

class Trigger {
  public:
    // Null, after a warning if the setting is nonsense, where captures are not allowed.
    static std::unique_ptr<Trigger> create(const Settings& settings, Desk& desk);

    Trigger(std::unique_ptr<Tool> tool, std::string folder, Desk& desk);

    void add_instance(const loader::InstanceLink& below);
    PFN_vkGetDeviceProcAddr interpose(VkDevice device, PFN_vkGetDeviceProcAddr lookup, const Capabilities& granted) {
        return tool_->interpose(device, lookup, granted);
    }
    void remove_device(const Device& device);
    void program_exits();

    template <typename Info>
    VkResult submit(Queue& queue, Queue::Command<Info> command, std::span<const Info> batches, VkFence fence);
    VkResult present(Queue& queue, const VkPresentInfoKHR* info);
    void waited(const Device& device);

    void begin_label(const Queue& queue, const char* text);
    void end_label(const Queue& queue);

    // Labels the work that is recorded next. Returns the number in the label, or 0 where the driver takes none.
    uint32_t mark(Recording& recording, const Kernel& kernel);

    Stopwatch stopwatch;

  private:
    struct Open {
        uint64_t order;
        Site site;
        std::string folder;
    };

    // How far the current order has come.
    struct Search {
        uint64_t order = 0;
        uint64_t counted = 0;
        std::set<uint64_t> seen;  // Kernels, by identity.
    };

    bool begin_if_chosen(Queue& queue, const Contents& contents);
    std::optional<uint32_t> find_target(Queue& queue, const Listing& listing, const Order& order);
    bool begin(Queue& queue, const Order& order, uint32_t marker);
    void end(const Device* device, Moment moment);

    const std::unique_ptr<Tool> tool_;
    const std::string folder_;
    Desk& desk_;
    std::atomic<uint32_t> markers_ = 0;
    std::atomic<bool> is_open_ = false;

    // Held across every submit, so that no other thread's work gets into a capture.
    Mutex mutex_;
    std::map<const Queue*, QueueLabels> labels_;
    Chooser chooser_;
    Search search_;
    std::optional<Open> open_;
};

}  // namespace vkpulse
