#include "features/geometry/geometry.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/system.h"
#include "core/queue.h"

namespace vkpulse {
namespace {

constexpr uint32_t kValues = StatisticsPool::kValuesPerQuery;
constexpr uint64_t kLongestWaitForCopies = 100'000'000;
constexpr uint64_t kLongestWaitToReset = 5'000'000'000;

VkResult submit(const Queue& queue, VkCommandBuffer command_buffer, VkFence fence) {
    const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = command_buffer != VK_NULL_HANDLE ? 1U : 0U,
                             .pCommandBuffers = &command_buffer};
    const std::shared_lock use(queue.device.queue_use);
    return queue.device.next.QueueSubmit(queue.handle, 1, &batch, fence);
}

uint32_t values_of(const PassGeometry& pass) {
    uint32_t count = 0;
    for (const auto& block : pass.blocks) count += block->used * kValues;
    return count;
}

// A command buffer that runs again in the same call overwrites its queries before the layer can copy them.
void disown_overwritten(std::vector<PassGeometry>& passes) {
    std::set<const QueryBlock*> later;
    for (size_t i = passes.size(); i-- > 0;) {
        for (const auto& block : passes[i].blocks) {
            if (block->used > 0 && !later.insert(block.get()).second) passes[i].record.measured = 0;
        }
    }
}

}  // namespace

Geometry::Geometry(Device& device) : queries(device.handle, device.next), device_(device) {}

Geometry::~Geometry() {
    for (const CopyJob& job : jobs_) {
        device_.next.DestroyFence(device_.handle, job.fence, device_.next.allocator);
        device_.next.DestroyCommandPool(device_.handle, job.pool, device_.next.allocator);
    }
}

bool Geometry::before_submit(const Queue& queue, std::span<const DrawTracker* const> trackers, CopyJob*& job) {
    const int64_t now = now_ns();
    std::vector<PassGeometry> passes;
    QueryBlocks unreset;
    QueryBlocks held;
    for (const DrawTracker* tracker : trackers) {
        std::ranges::copy_if(tracker->unreset(), std::back_inserter(unreset),
                             [](const auto& b) { return b->used > 0; });
        for (const PassGeometry& pass : tracker->passes()) {
            held.insert(held.end(), pass.blocks.begin(), pass.blocks.end());
            if (!pass.continues) {
                passes.emplace_back(pass).record.time = now;
            } else if (!passes.empty()) {
                passes.back().absorb(pass);
            }
        }
    }
    std::ranges::sort(held);
    if (std::ranges::adjacent_find(held) != held.end()) disown_overwritten(passes);

    std::unique_lock lock(mutex_);
    harvest_locked();
    if (held.empty()) {
        write(passes, nullptr);
        return true;
    }
    await_other_queues(queue, held);
    job = take_job(queue);
    if (job == nullptr) {
        note_no_resources();
        write(passes, nullptr);
        return false;
    }
    job->passes = std::move(passes);
    job->held = std::move(held);
    if (!record_copies(*job)) {
        job->results.reset();
        note_no_resources();
    }
    if (unreset.empty()) return true;

    const VkResult result = record(*job, job->resets, [&](VkCommandBuffer command_buffer) {
        for (const auto& block : unreset)
            device_.next.CmdResetQueryPool(command_buffer, block->pool, block->first, block->used);
    });
    lock.unlock();
    return result == VK_SUCCESS && submit(queue, job->resets, VK_NULL_HANDLE) == VK_SUCCESS;
}

// Such a secondary is never pending twice, so only a copy of the layer's can still be using its queries.
bool Geometry::reset_on_host(const QueryBlocks& blocks) {
    const DeviceTable& next = device_.next;
    const std::scoped_lock lock(mutex_);
    for (const auto& block : blocks) {
        if (block->used == 0 || device_.lost()) continue;
        for (const CopyJob& earlier : jobs_) {
            if (!earlier.fence_submitted || !std::ranges::binary_search(earlier.held, block)) continue;
            if (next.WaitForFences(device_.handle, 1, &earlier.fence, VK_TRUE, kLongestWaitToReset) == VK_TIMEOUT)
                return false;
        }
        next.ResetQueryPool(device_.handle, block->pool, block->first, block->used);
    }
    return true;
}

void Geometry::note_no_resources() const {
    device_.stream.notice("The driver could not spare the resources for some passes' statistics.");
}

void Geometry::after_submit(CopyJob& job, bool accepted) {
    // Copying would wait for ever for queries that never ran.
    VkCommandBuffer copies = accepted && job.results ? job.copies : VK_NULL_HANDLE;
    const bool fence_submitted = submit(*job.queue, copies, job.fence) == VK_SUCCESS;
    const std::scoped_lock lock(mutex_);
    job.fence_submitted = fence_submitted;
    if (!accepted) job.passes.clear();
    if (fence_submitted) return;
    // The driver has none of its command buffers, unless the one that resets: nothing will say when that has ended.
    job.results.reset();
    job.held.clear();
    job.under_way = job.resets != VK_NULL_HANDLE;
    if (accepted) note_no_resources();
    write(job.passes, nullptr);
}

// A command buffer that has ended may go to another queue, and reset its queries there just before our copy of them
// runs.
void Geometry::await_other_queues(const Queue& queue, const QueryBlocks& blocks) const {
    const auto reused = [&](const auto& block) { return std::ranges::binary_search(blocks, block); };
    for (const CopyJob& earlier : jobs_) {
        if (earlier.queue == &queue || !earlier.fence_submitted || std::ranges::none_of(earlier.held, reused)) continue;
        device_.next.WaitForFences(device_.handle, 1, &earlier.fence, VK_TRUE, kLongestWaitForCopies);
    }
}

Geometry::CopyJob* Geometry::take_job(const Queue& queue) {
    auto job = std::ranges::find_if(jobs_, [&](const CopyJob& e) { return !e.under_way && e.queue == &queue; });
    if (job == jobs_.end()) {
        const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        job = jobs_.insert(jobs_.end(), {.queue = &queue});
        if (device_.next.CreateFence(device_.handle, &info, device_.next.allocator, &job->fence) != VK_SUCCESS) {
            jobs_.pop_back();
            return nullptr;
        }
    }
    job->under_way = true;
    return &*job;
}

template <typename Record>
VkResult Geometry::record(CopyJob& job, VkCommandBuffer& command_buffer, const Record& commands) const {
    const DeviceTable& next = device_.next;
    if (job.pool == VK_NULL_HANDLE) {
        const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                           VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, job.queue->family_index()};
        VkCommandPool pool = VK_NULL_HANDLE;
        if (const VkResult result = next.CreateCommandPool(device_.handle, &info, next.allocator, &pool)) return result;
        job.pool = pool;
    }
    if (command_buffer == VK_NULL_HANDLE)
        command_buffer = allocate_command_buffer(next, device_.handle, job.pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    if (command_buffer == VK_NULL_HANDLE) return VK_ERROR_OUT_OF_HOST_MEMORY;

    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (const VkResult result = next.BeginCommandBuffer(command_buffer, &begin)) return result;
    commands(command_buffer);
    return next.EndCommandBuffer(command_buffer);
}

bool Geometry::record_copies(CopyJob& job) const {
    uint32_t count = 0;
    for (const PassGeometry& pass : job.passes) count += values_of(pass);
    if (count == 0) return true;
    job.results = device_.results.lease(count);
    if (!job.results) return false;
    const auto copy = [&](VkCommandBuffer command_buffer) {
        VkDeviceSize value = job.results->first;
        for (const PassGeometry& pass : job.passes) {
            for (const auto& block : pass.blocks) {
                if (block->used == 0) continue;
                device_.next.CmdCopyQueryPoolResults(command_buffer, block->pool, block->first, block->used,
                                                     job.results->slab->buffer, value * sizeof(uint64_t),
                                                     kValues * sizeof(uint64_t),
                                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
                value += VkDeviceSize{block->used} * kValues;
            }
        }
        device_.next.barrier(command_buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
                             VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                             VK_ACCESS_HOST_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    };
    return record(job, job.copies, copy) == VK_SUCCESS;
}

// `values` is null where there are no results.
void Geometry::write(std::vector<PassGeometry>& passes, const uint64_t* values) const {
    // Taken first, so that a failure on the way cannot have any written twice.
    for (PassGeometry& pass : std::exchange(passes, {})) {
        const uint32_t count = values_of(pass);
        if (values == nullptr && count > 0) pass.record.measured = 0;
        if (values != nullptr) {
            if (pass.record.measured != 0) StatisticsPool::add_results({values, count}, pass.record);
            values += count;
        }
        device_.stream.write(pass.record);
    }
}

void Geometry::poll() {
    const std::scoped_lock lock(mutex_);
    harvest_locked();
}

void Geometry::harvest_locked() {
    const DeviceTable& next = device_.next;
    for (CopyJob& job : jobs_) {
        if (!job.fence_submitted || next.GetFenceStatus(device_.handle, job.fence) != VK_SUCCESS) continue;
        const bool believed = job.results && !device_.lost();
        write(job.passes, believed ? job.results->slab->values + job.results->first : nullptr);
        job.held.clear();
        job.results.reset();
        job.fence_submitted = false;
        job.under_way = next.ResetFences(device_.handle, 1, &job.fence) != VK_SUCCESS;
    }
}

void Geometry::device_closed() {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::any_of(jobs_, &CopyJob::under_way)) device_.next.DeviceWaitIdle(device_.handle);
    harvest_locked();
    // A lost device signals no fence, and asking about one can fail.
    for (CopyJob& job : jobs_) {
        if (!job.passes.empty() && !device_.lost()) note_no_resources();
        write(job.passes, nullptr);
    }
}

void Geometry::program_exits() {
    const std::scoped_lock lock(mutex_);
    for (CopyJob& job : jobs_) write(job.passes, nullptr);
}

}  // namespace vkpulse
