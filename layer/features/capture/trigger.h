// Sees every submit of a process that allows captures, and has the tool capture the one that a controller asked for.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "common/mutex.h"
#include "control/capture_request.h"
#include "core/queue.h"
#include "features/capture/chooser.h"
#include "features/capture/stopwatch.h"
#include "features/capture/tool.h"

namespace vkpulse {

class Trigger final : public ProcessFeature {
  public:
    Trigger(std::unique_ptr<Tool> tool, std::string folder, CaptureRequest& capture_request);

    void instance_created(const loader::InstanceLink& below) override;
    PFN_vkGetDeviceProcAddr interpose(VkDevice device, PFN_vkGetDeviceProcAddr lookup,
                                      const Capabilities& granted) override {
        return tool_->interpose(device, lookup, granted);
    }
    void remove_device(const Device& device);
    void program_exits() override;

    template <typename Info>
    VkResult submit(Queue& queue, Queue::Command<Info> command, std::span<const Info> batches, VkFence fence);
    void presented(const Device& device);
    void waited(const Device& device);

    void begin_label(const Queue& queue, const char* text);
    void end_label(const Queue& queue);

    // Labels the work that is recorded next. Returns the number in the label, or 0 where the driver takes none.
    uint32_t mark(Recording& recording, const Kernel& kernel);

    [[nodiscard]] bool lifts() const { return tool_->extent() == Extent::Dispatches; }
    // These two come inside the down-call of `submit`.
    [[nodiscard]] bool wants_lifted(const Execution& execution) const {
        return to_lift_.contains({execution.batch, execution.step});
    }
    void lifted(const Execution& execution, const std::string& file, std::string_view refusal);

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
        std::set<uint64_t> seen;                   // Kernels, by identity.
        std::map<uint64_t, uint64_t> of_kernels;   // Executions that count, for an order about each kernel.
        std::map<uint32_t, uint64_t> of_variants;  // The same for those that are counted apart.
    };

    // Whether to wait for the submit's batches, up to this one, may deadlock.
    using WouldBlock = std::function<bool(uint32_t batch)>;

    bool begin_if_chosen(Queue& queue, const Contents& contents, const WouldBlock& would_block);
    bool choose_of_each_kernel(Queue& queue, const Listing& listing, const Order& order, const WouldBlock& would_block);
    std::optional<std::vector<uint32_t>> find_meant(const Listing& listing, const Order& order);
    std::optional<uint32_t> find_target(Queue& queue, const Listing& listing, const Order& order);
    bool begin(Queue& queue, const Order& order, uint32_t marker);
    void end(const Device* device, Moment moment);

    const std::unique_ptr<Tool> tool_;
    const std::string folder_;
    CaptureRequest& request_;
    std::atomic<uint32_t> markers_ = 0;
    std::atomic<bool> is_open_ = false;

    // Held across every submit, so that no other thread's work gets into a capture.
    Mutex mutex_;
    std::map<const Queue*, QueueLabels> labels_;
    Chooser chooser_;
    Search search_;
    std::optional<Open> open_;
    std::set<std::pair<uint32_t, uint32_t>> to_lift_;  // Batches and steps of the current submit.
};

}  // namespace vkpulse
