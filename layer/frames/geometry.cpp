#include "frames/geometry.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/system.h"
#include "timing/queue.h"

namespace vkpulse {
namespace {

constexpr uint32_t kValues = StatisticsPool::kValuesPerQuery;
constexpr uint64_t kLongestWaitForCopies = 100'000'000;
constexpr uint64_t kLongestWaitToReset = 5'000'000'000;

VkResult submit(const Queue& queue, VkCommandBuffer buffer, VkFence fence) {
    const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = buffer != VK_NULL_HANDLE ? 1U : 0U,
                             .pCommandBuffers = &buffer};
    return queue.device.next.QueueSubmit(queue.handle, 1, &batch, fence);
}

uint32_t values_of(const PassSketch& pass) {
    uint32_t count = 0;
    for (const auto& block : pass.blocks) count += block->used * kValues;
    return count;
}

// A buffer that runs again in the same call overwrites its queries before the layer can copy them.
void disown_overwritten(std::vector<PassSketch>& passes) {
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
    for (const Errand& errand : errands_) {
        device_.next.DestroyFence(device_.handle, errand.fence, device_.next.allocator);
        device_.next.DestroyCommandPool(device_.handle, errand.pool, device_.next.allocator);
    }
}

bool Geometry::before_submit(const Queue& queue, std::span<const Sketch* const> sketches, Errand*& errand) {
    const int64_t now = now_ns();
    std::vector<PassSketch> passes;
    QueryBlocks unreset;
    QueryBlocks held;
    for (const Sketch* sketch : sketches) {
        std::ranges::copy_if(sketch->unreset(), std::back_inserter(unreset), [](const auto& b) { return b->used > 0; });
        for (const PassSketch& pass : sketch->passes()) {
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
    errand = take_errand(queue);
    if (errand == nullptr) {
        note_no_resources();
        write(passes, nullptr);
        return false;
    }
    errand->passes = std::move(passes);
    errand->held = std::move(held);
    if (!record_copies(*errand)) {
        errand->results.reset();
        note_no_resources();
    }
    if (unreset.empty()) return true;

    const VkResult result = record(*errand, errand->resets, [&](VkCommandBuffer buffer) {
        for (const auto& block : unreset)
            device_.next.CmdResetQueryPool(buffer, block->pool, block->first, block->used);
    });
    lock.unlock();
    return result == VK_SUCCESS && submit(queue, errand->resets, VK_NULL_HANDLE) == VK_SUCCESS;
}

// Such a secondary is never pending twice, so only a copy of the layer's can still be using its queries.
bool Geometry::reset_on_host(const QueryBlocks& blocks) {
    const DeviceTable& next = device_.next;
    const std::scoped_lock lock(mutex_);
    for (const auto& block : blocks) {
        if (block->used == 0 || device_.lost()) continue;
        for (const Errand& earlier : errands_) {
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

void Geometry::after_submit(Errand& errand, bool accepted) {
    // Copying would wait for ever for queries that never ran.
    VkCommandBuffer copies = accepted && errand.results ? errand.copies : VK_NULL_HANDLE;
    const bool fence_submitted = submit(*errand.queue, copies, errand.fence) == VK_SUCCESS;
    const std::scoped_lock lock(mutex_);
    errand.fence_submitted = fence_submitted;
    if (!accepted) errand.passes.clear();
    if (fence_submitted) return;
    // The driver has none of its buffers, unless the one that resets: nothing will say when that has ended.
    errand.results.reset();
    errand.held.clear();
    errand.under_way = errand.resets != VK_NULL_HANDLE;
    if (accepted) note_no_resources();
    write(errand.passes, nullptr);
}

// A buffer that has ended may go to another queue, and reset its queries there just before our copy of them runs.
void Geometry::await_other_queues(const Queue& queue, const QueryBlocks& blocks) const {
    const auto reused = [&](const auto& block) { return std::ranges::binary_search(blocks, block); };
    for (const Errand& earlier : errands_) {
        if (earlier.queue == &queue || !earlier.fence_submitted || std::ranges::none_of(earlier.held, reused)) continue;
        device_.next.WaitForFences(device_.handle, 1, &earlier.fence, VK_TRUE, kLongestWaitForCopies);
    }
}

Geometry::Errand* Geometry::take_errand(const Queue& queue) {
    auto errand = std::ranges::find_if(errands_, [&](const Errand& e) { return !e.under_way && e.queue == &queue; });
    if (errand == errands_.end()) {
        const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        errand = errands_.insert(errands_.end(), {.queue = &queue});
        if (device_.next.CreateFence(device_.handle, &info, device_.next.allocator, &errand->fence) != VK_SUCCESS) {
            errands_.pop_back();
            return nullptr;
        }
    }
    errand->under_way = true;
    return &*errand;
}

template <typename Record>
VkResult Geometry::record(Errand& errand, VkCommandBuffer& buffer, const Record& commands) const {
    const DeviceTable& next = device_.next;
    if (errand.pool == VK_NULL_HANDLE) {
        const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                           VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                           errand.queue->family_index()};
        VkCommandPool pool = VK_NULL_HANDLE;
        if (const VkResult result = next.CreateCommandPool(device_.handle, &info, next.allocator, &pool)) return result;
        errand.pool = pool;
    }
    if (buffer == VK_NULL_HANDLE)
        buffer = device_.allocate_command_buffer(errand.pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    if (buffer == VK_NULL_HANDLE) return VK_ERROR_OUT_OF_HOST_MEMORY;

    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                         VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (const VkResult result = next.BeginCommandBuffer(buffer, &begin)) return result;
    commands(buffer);
    return next.EndCommandBuffer(buffer);
}

bool Geometry::record_copies(Errand& errand) const {
    uint32_t count = 0;
    for (const PassSketch& pass : errand.passes) count += values_of(pass);
    if (count == 0) return true;
    errand.results = device_.results.lease(count);
    if (!errand.results) return false;
    const auto copy = [&](VkCommandBuffer buffer) {
        VkDeviceSize value = errand.results->first;
        for (const PassSketch& pass : errand.passes) {
            for (const auto& block : pass.blocks) {
                if (block->used == 0) continue;
                device_.next.CmdCopyQueryPoolResults(buffer, block->pool, block->first, block->used,
                                                     errand.results->slab->buffer, value * sizeof(uint64_t),
                                                     kValues * sizeof(uint64_t),
                                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
                value += VkDeviceSize{block->used} * kValues;
            }
        }
        device_.next.barrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
                             VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                             VK_ACCESS_HOST_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    };
    return record(errand, errand.copies, copy) == VK_SUCCESS;
}

// `values` is null where there are no results.
void Geometry::write(std::vector<PassSketch>& passes, const uint64_t* values) const {
    // Taken first, so that a failure on the way cannot have any written twice.
    for (PassSketch& pass : std::exchange(passes, {})) {
        const uint32_t count = values_of(pass);
        if (values == nullptr && count > 0) pass.record.measured = 0;
        if (values != nullptr) {
            if (pass.record.measured != 0) StatisticsPool::add_results({values, count}, pass.record);
            values += count;
        }
        device_.stream.write(pass.record);
    }
}

void Geometry::harvest() {
    const std::scoped_lock lock(mutex_);
    harvest_locked();
}

void Geometry::harvest_locked() {
    const DeviceTable& next = device_.next;
    for (Errand& errand : errands_) {
        if (!errand.fence_submitted || next.GetFenceStatus(device_.handle, errand.fence) != VK_SUCCESS) continue;
        const bool believed = errand.results && !device_.lost();
        write(errand.passes, believed ? errand.results->slab->values + errand.results->first : nullptr);
        errand.held.clear();
        errand.results.reset();
        errand.fence_submitted = false;
        errand.under_way = next.ResetFences(device_.handle, 1, &errand.fence) != VK_SUCCESS;
    }
}

void Geometry::finish() {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::any_of(errands_, &Errand::under_way)) device_.next.DeviceWaitIdle(device_.handle);
    harvest_locked();
    // A lost device signals no fence, and asking about one can fail.
    for (Errand& errand : errands_) {
        if (!errand.passes.empty() && !device_.lost()) note_no_resources();
        write(errand.passes, nullptr);
    }
}

void Geometry::program_exits() {
    const std::scoped_lock lock(mutex_);
    for (Errand& errand : errands_) write(errand.passes, nullptr);
}

}  // namespace vkpulse
