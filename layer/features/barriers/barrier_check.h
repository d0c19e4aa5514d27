// Writes a device's records for the barrier check: each submit with its access lists, and what the host does between.
#pragma once

#include <unordered_map>

#include "core/queue.h"
#include "features/barriers/access_list.h"
#include "features/barriers/trials.h"

namespace vkpulse {

class BarrierCheck final : public DeviceFeature {
  public:
    static BarrierCheck& of(const Device& device) { return *device.features.find<BarrierCheck>(); }

    explicit BarrierCheck(Device& device) : trials(device, mutex_), device_(device) {}

    void command_buffer_created(Recording& recording) override;
    bool expects_lifts() override { return trials.wanted(); }
    void batches_withdrawn(uint32_t queue, uint32_t serial) override { trials.withdraw(queue, serial); }
    void collect_results() override { trials.collect(); }

    // Before the driver gets them, so that no wait for them comes first in the trace.
    template <typename Info>
    void submit(const Queue& queue, std::span<const Info> batches, VkFence fence);
    void note(schema::SyncEvent event) const noexcept;

    std::atomic<bool> polls_events = false;

  private:
    Mutex mutex_;  // For the lists of recordings that have ended, which any thread may submit.

  public:
    BarrierTrials trials;

  private:
    void add(Chunk& chunk, schema::SyncEvent event) const;
    void add_batch(Chunk& chunk, const Queue& queue, uint32_t serial, const VkSubmitInfo& batch);
    void add_batch(Chunk& chunk, const Queue& queue, uint32_t serial, const VkSubmitInfo2& batch);
    void add_command_buffer(Chunk& chunk, const Queue& queue, uint32_t serial, VkCommandBuffer command_buffer);
    void add_runs(Chunk& chunk, AccessList& list, std::vector<AccessRun>& runs);

    Device& device_;
    std::unordered_map<uint64_t, uint32_t> ids_;  // By the hash of what a list holds.
    uint32_t last_id_ = 0;
};

}  // namespace vkpulse
