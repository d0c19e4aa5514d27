// A device's passes under --geometry, from their submit until their statistics are read.
//
// The program's batches stay as they are. A submit of the layer's before them resets the queries of secondaries, and
// one after them copies the results to host memory: some drivers answer vkGetQueryPoolResults only once they are idle.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "frames/sketch.h"
#include "timing/slabs.h"

namespace vkpulse {

class Device;
class Queue;

class Geometry {
  public:
    // What one submit call borrows.
    struct Errand {
        const Queue* queue = nullptr;
        VkFence fence = VK_NULL_HANDLE;
        VkCommandPool pool = VK_NULL_HANDLE;
        VkCommandBuffer resets = VK_NULL_HANDLE;
        VkCommandBuffer copies = VK_NULL_HANDLE;
        bool under_way = false;
        bool fence_submitted = false;

        std::vector<PassSketch> passes;
        QueryBlocks held;  // In the order of their addresses.
        Lease results;
    };

    explicit Geometry(Device& device);
    ~Geometry();
    Geometry(const Geometry&) = delete;
    Geometry& operator=(const Geometry&) = delete;

    // False if the queries of secondaries have yet to be reset. The errand stays null if there is nothing to copy.
    bool before_submit(const Queue& queue, std::span<const Sketch* const> sketches, Errand*& errand);
    // This needs no resources. False means that buffers with these queries cannot be submitted.
    bool reset_on_host(const QueryBlocks& blocks);
    void note_no_resources() const;
    void after_submit(Errand& errand, bool accepted);

    // Never waits.
    void harvest();
    // Before the device is destroyed.
    void finish();
    // The driver may be gone, so what is left is written without statistics.
    void program_exits();

    StatisticsPool queries;
    HandleMap<VertexInput, 10> pipelines;
    HandleMap<bool, 6> statistics_pools;  // The program's.
    HandleMap<bool, 6> protected_pools;

  private:
    Errand* take_errand(const Queue& queue);
    template <typename Record>
    VkResult record(Errand& errand, VkCommandBuffer& buffer, const Record& commands) const;
    bool record_copies(Errand& errand) const;
    void await_other_queues(const Queue& queue, const QueryBlocks& blocks) const;
    void write(std::vector<PassSketch>& passes, const uint64_t* values) const;
    void harvest_locked();

    Device& device_;
    Mutex mutex_;
    std::deque<Errand> errands_;
};

}  // namespace vkpulse
