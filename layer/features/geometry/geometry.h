// A device's passes under --geometry, from their submit until their statistics are read.
//
// The program's batches stay as they are. A submit of the layer's before them resets the queries of secondaries, and
// one after them copies the results to host memory: some drivers answer vkGetQueryPoolResults only once they are idle.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/device.h"
#include "features/geometry/draw_tracker.h"
#include "state/slabs.h"

namespace vkpulse {

class Geometry final : public DeviceFeature {
  public:
    static Geometry& of(const Device& device) { return *device.features.find<Geometry>(); }

    // The layer's submits around one submit call of the program's.
    struct CopyJob {
        const Queue* queue = nullptr;
        VkFence fence = VK_NULL_HANDLE;
        VkCommandPool pool = VK_NULL_HANDLE;
        VkCommandBuffer resets = VK_NULL_HANDLE;
        VkCommandBuffer copies = VK_NULL_HANDLE;
        bool under_way = false;
        bool fence_submitted = false;

        std::vector<PassGeometry> passes;
        QueryBlocks held;  // In the order of their addresses.
        Lease results;
    };

    explicit Geometry(Device& device);
    ~Geometry() override;

    // False if the queries of secondaries have yet to be reset. The job stays null if there is nothing to copy.
    bool before_submit(const Queue& queue, std::span<const DrawTracker* const> trackers, CopyJob*& job);
    // This needs no resources. False means that command buffers with these queries cannot be submitted.
    bool reset_on_host(const QueryBlocks& blocks);
    void note_no_resources() const;
    void after_submit(CopyJob& job, bool accepted);

    void poll() override;
    void device_closed() override;
    // The driver may be gone, so what is left is written without statistics.
    void program_exits() override;

    StatisticsPool queries;
    HandleMap<VertexInput, 10> pipelines;
    HandleMap<bool, 6> statistics_pools;  // The program's.

  private:
    CopyJob* take_job(const Queue& queue);
    template <typename Record>
    VkResult record(CopyJob& job, VkCommandBuffer& command_buffer, const Record& commands) const;
    bool record_copies(CopyJob& job) const;
    void await_other_queues(const Queue& queue, const QueryBlocks& blocks) const;
    void write(std::vector<PassGeometry>& passes, const uint64_t* values) const;
    void harvest_locked();

    Device& device_;
    Mutex mutex_;
    std::deque<CopyJob> jobs_;
};

}  // namespace vkpulse
