// A device's passes under --geometry and --draws, from their submit until their queries are read.
//
// The program's batches stay as they are. A submit of the layer's before them resets the queries that a pass cannot,
// and one after them copies the results to host memory: some drivers answer vkGetQueryPoolResults only once they are
// idle.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "core/device.h"
#include "core/queue.h"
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

    // One submit call of the program's. Once the driver has it, its command buffers are no longer ours to look at.
    struct Call {
        struct Candidate {
            std::shared_ptr<DrawRuns> runs;
            size_t first_version;  // Its command buffer's, in `versions`.
            VersionMask mask;
        };

        const Queue& queue;
        std::vector<PassGeometry> passes;
        QueryBlocks held;
        std::vector<Queue::Watched> versions;
        std::vector<Candidate> candidates;
        CopyJob* job = nullptr;
        bool has_counted_draws = false;
    };

    explicit Geometry(Device& device);
    ~Geometry() override;

    // Null, with a notice, if the driver has none left.
    std::shared_ptr<QueryBlock> lease(QueryKind kind, uint32_t count);

    // False if some queries have yet to be reset.
    bool before_submit(Call& call, std::span<const DrawTracker* const> trackers);
    // This needs no resources. False means that the command buffer cannot be submitted.
    bool reset_on_host(const DrawTracker& tracker);
    void after_submit(Call& call, bool accepted);
    void count_draws(Call& call, bool withdraws) const;

    void poll() override;
    void device_closed() override;
    // The driver may be gone, so what is left is written without statistics.
    void program_exits() override;

    const bool by_runs = Settings::wants_draws();
    std::atomic<bool> primary_sampled = true;
    HandleMap<VertexInput, 10> pipelines;
    HandleMap<std::optional<QueryKind>, 6> program_pools;

  private:
    static void add_command_buffer(Call& call, const DrawTracker& tracker, QueryBlocks& unreset);
    void keep_samples_that_ran(Call& call) const;
    void ask_for_missing_samples(const std::vector<PassGeometry>& passes);
    bool reset_on_host(const QueryBlocks& blocks);
    void note_no_resources() const;
    CopyJob* take_job(const Queue& queue);
    template <typename Record>
    VkResult record(CopyJob& job, VkCommandBuffer& command_buffer, const Record& commands) const;
    bool record_copies(CopyJob& job) const;
    void await_other_queues(const Queue& queue, const QueryBlocks& blocks) const;
    void write(std::vector<PassGeometry>& passes, const uint64_t* values) const;
    void harvest_locked();

    Device& device_;
    const bool whole_passes_ = Settings::wants_geometry();
    SlabPool statistics_;
    SlabPool occlusion_;
    Mutex mutex_;
    std::deque<CopyJob> jobs_;
    std::unordered_set<uint32_t> sampled_pipelines_;  // By their kernels' ids.
    int calls_to_hasten_ = 0;
};

}  // namespace vkpulse
