#include "features/geometry/geometry.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/system.h"
#include "core/recording.h"

namespace vkpulse {
namespace {

constexpr size_t kMostVersions = 3;
constexpr int kHastenedCalls = 16;
constexpr size_t kMostRemembered = 16384;
constexpr uint64_t kLongestWaitForCopies = 100'000'000;
constexpr uint64_t kLongestWaitToReset = 5'000'000'000;

VkResult submit(const Queue& queue, VkCommandBuffer command_buffer, VkFence fence) {
    const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = command_buffer != VK_NULL_HANDLE ? 1U : 0U,
                             .pCommandBuffers = &command_buffer};
    const std::shared_lock use(queue.device.queue_use);
    return queue.device.next.QueueSubmit(queue.handle, 1, &batch, fence);
}

void append(QueryBlocks& blocks, const QueryBlocks& more) {
    std::ranges::copy_if(more, std::back_inserter(blocks), [](const auto& block) { return block->used > 0; });
}

void append(QueryBlocks& blocks, const DrawRuns& runs) {
    for (const QueryBlocks& of_kind : runs.blocks) append(blocks, of_kind);
}

bool has_samples(const DrawTracker& tracker) {
    return std::ranges::any_of(tracker.passes(), [](const PassGeometry& pass) { return !pass.sampled.empty(); });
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

Geometry::Geometry(Device& device)
    : device_(device),
      statistics_(device.handle, device.next, VK_QUERY_TYPE_PIPELINE_STATISTICS, kStatistics),
      occlusion_(device.handle, device.next, VK_QUERY_TYPE_OCCLUSION) {}

Geometry::~Geometry() {
    for (const CopyJob& job : jobs_) {
        device_.next.DestroyFence(device_.handle, job.fence, device_.next.allocator);
        device_.next.DestroyCommandPool(device_.handle, job.pool, device_.next.allocator);
    }
}

std::shared_ptr<QueryBlock> Geometry::lease(QueryKind kind, uint32_t count) {
    Lease range = std::array{&statistics_, &occlusion_, &device_.queries}[kind]->lease(count);
    if (range) return std::make_shared<QueryBlock>(QueryBlock{std::move(range), kind});
    note_no_resources();
    return nullptr;
}

void Geometry::add_command_buffer(Call& call, const DrawTracker& tracker, QueryBlocks& unreset) {
    append(unreset, tracker.unreset());
    const size_t first_version = call.versions.size();
    if (has_samples(tracker)) {
        for (const TimedVersion& version : tracker.recording().versions().all())
            call.versions.push_back({version.handle});
        call.versions.resize(first_version + kMostVersions);
    }
    for (const PassGeometry& pass : tracker.passes()) {
        call.held.insert(call.held.end(), pass.blocks.begin(), pass.blocks.end());
        for (const PassGeometry::Sampled& each : pass.sampled) {
            call.candidates.push_back({each.runs, first_version, each.versions});
            if (!each.runs->is_reset.exchange(false)) append(unreset, *each.runs);
        }
        if (!pass.continues) {
            call.passes.push_back(pass);
        } else if (!call.passes.empty()) {
            call.passes.back().absorb(pass);
        }
    }
}

bool Geometry::before_submit(Call& call, std::span<const DrawTracker* const> trackers) {
    QueryBlocks unreset;
    const int64_t now = now_ns();
    for (const DrawTracker* tracker : trackers) add_command_buffer(call, *tracker, unreset);
    for (PassGeometry& pass : call.passes) pass.record.time = now;
    std::ranges::sort(call.held);
    if (std::ranges::adjacent_find(call.held) != call.held.end()) disown_overwritten(call.passes);
    if (by_runs) {
        if (!call.passes.empty()) count_draws(call, false);
        call.held = unreset;
        std::ranges::sort(call.held);
    }

    std::unique_lock lock(mutex_);
    harvest_locked();
    await_other_queues(call.queue, call.held);
    if (unreset.empty()) return true;
    call.job = take_job(call.queue);
    if (call.job == nullptr) return false;
    const VkResult result = record(*call.job, call.job->resets, [&](VkCommandBuffer command_buffer) {
        for (const auto& block : unreset)
            device_.next.CmdResetQueryPool(command_buffer, block->pool(), block->first(), block->used);
    });
    lock.unlock();
    return result == VK_SUCCESS && submit(call.queue, call.job->resets, VK_NULL_HANDLE) == VK_SUCCESS;
}

bool Geometry::reset_on_host(const DrawTracker& tracker) {
    bool all = reset_on_host(tracker.unreset());
    for (const PassGeometry& pass : tracker.passes()) {
        for (const PassGeometry::Sampled& each : pass.sampled) {
            each.runs->is_reset = false;
            for (const QueryBlocks& blocks : each.runs->blocks) all = all && reset_on_host(blocks);
        }
    }
    return all;
}

// Whatever still uses the queries comes before the fence of a job that holds them.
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
        next.ResetQueryPool(device_.handle, block->pool(), block->first(), block->used);
    }
    return true;
}

void Geometry::note_no_resources() const {
    device_.stream.notice("The driver could not spare the resources for some passes' statistics.");
}

// The device's totals stay exact for a controller that missed some records. Once the driver has accepted the call,
// its pipelines may be destroyed, so they are counted before and taken back after a refusal.
void Geometry::count_draws(Call& call, bool withdraws) const {
    const auto for_each_site = [&](const auto& visit) {
        for (const PassGeometry& pass : call.passes) std::ranges::for_each(pass.sites, visit);
    };
    const std::scoped_lock planning(device_.planning_mutex);
    for_each_site([&](const DrawSite& site) { device_.totals.note_use(*site.kernel, call.queue.id, 0); });
    for_each_site([&](const DrawSite& site) {
        Totals::add(*site.kernel, withdraws ? -uint64_t{site.count.draws} : site.count.draws);
        call.has_counted_draws = true;
    });
}

// A feature's shadow, in the place of every version, leaves unknown which queries of secondaries ran.
void Geometry::keep_samples_that_ran(Call& call) const {
    std::set<const DrawRuns*> ran;
    for (const Call::Candidate& candidate : call.candidates) {
        const std::span versions = std::span(call.versions).subspan(candidate.first_version, kMostVersions);
        const auto version = std::ranges::find_if(versions, &Queue::Watched::submitted) - versions.begin();
        DrawRuns& runs = *candidate.runs;
        if (version != kMostVersions && ((candidate.mask >> version) & 1) == 0) {
            runs.is_reset = !runs.in_original;
            continue;
        }
        append(call.held, runs);
        if (version == kMostVersions) continue;
        ran.insert(&runs);
        const Budget& budget = device_.session.budget;
        const bool opening = budget.is_opening();
        const size_t queries = runs.runs.size() * kQueryKinds;
        const int64_t price = opening ? device_.costs.opening_stamps(queries) : device_.costs.stamps(queries);
        // A routine sample is saved for, so without credit for one this was a sample of a rare pass.
        const SampleKind later = budget.credit(SampleKind::Each) > 0 ? SampleKind::Each : SampleKind::Rare;
        if (budget.samples()) device_.session.budget.charge(opening ? SampleKind::Opening : later, price);
    }
    std::ranges::sort(call.held);
    for (PassGeometry& pass : call.passes)
        std::erase_if(pass.sampled, [&](const auto& each) { return !ran.contains(each.runs.get()); });
}

// A pass cannot be divided while one of its pipelines has no sample. A frame may take several calls.
void Geometry::ask_for_missing_samples(const std::vector<PassGeometry>& passes) {
    const std::scoped_lock lock(mutex_);
    if (sampled_pipelines_.size() > kMostRemembered) sampled_pipelines_.clear();
    calls_to_hasten_ = std::max(calls_to_hasten_ - 1, 0);
    for (const PassGeometry& pass : passes) {
        for (const DrawSite& site : pass.sites) {
            if (!pass.sampled.empty()) sampled_pipelines_.insert(site.count.kernel);
            if (!sampled_pipelines_.contains(site.count.kernel)) calls_to_hasten_ = kHastenedCalls;
        }
    }
    device_.session.budget.hasten_each(calls_to_hasten_ > 0);
}

void Geometry::after_submit(Call& call, bool accepted) {
    const bool is_ready = guarded([&] {
        if (!accepted) return;
        if (call.has_counted_draws) {
            Chunk counts;
            for (const PassGeometry& pass : call.passes) pass.add_counts(counts);
            device_.stream.write(counts, now_ns());
        }
        keep_samples_that_ran(call);
        if (by_runs) ask_for_missing_samples(call.passes);
    });
    if (!accepted || !is_ready) call.passes.clear();

    std::unique_lock lock(mutex_);
    if (call.job == nullptr && !call.held.empty()) {
        call.job = take_job(call.queue);
        if (call.job == nullptr) note_no_resources();
    }
    if (call.job == nullptr) return write(call.passes, nullptr);
    CopyJob& job = *call.job;
    job.passes = std::move(call.passes);
    job.held = std::move(call.held);
    bool has_copies = false;
    guarded([&] { has_copies = record_copies(job); });
    if (!has_copies) {
        job.results.reset();
        note_no_resources();
    }
    lock.unlock();
    const bool fence_submitted = submit(*job.queue, job.results ? job.copies : VK_NULL_HANDLE, job.fence) == VK_SUCCESS;
    lock.lock();
    job.fence_submitted = fence_submitted;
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

// Another queue may reset the queries of runs and then not run them, so a copy that waited for those could never end.
bool Geometry::record_copies(CopyJob& job) const {
    QueryBlocks blocks;
    for (const PassGeometry& pass : job.passes) {
        append(blocks, pass.blocks);
        for (const PassGeometry::Sampled& each : pass.sampled) append(blocks, *each.runs);
    }
    const uint32_t count = values_of(blocks);
    if (count == 0) return true;
    job.results = device_.results.lease(count);
    if (!job.results) return false;
    std::fill_n(job.results->slab->values + job.results->first, count, DrawRuns::kMissing);
    const auto copy = [&](VkCommandBuffer command_buffer) {
        if (by_runs) {
            device_.next.barrier(command_buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                                 VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT);
        }
        VkDeviceSize value = job.results->first;
        for (const auto& block : blocks) {
            device_.next.CmdCopyQueryPoolResults(command_buffer, block->pool(), block->first(), block->used,
                                                 job.results->slab->buffer, value * sizeof(uint64_t),
                                                 values_per_query(block->kind) * sizeof(uint64_t),
                                                 VK_QUERY_RESULT_64_BIT | (by_runs ? 0 : VK_QUERY_RESULT_WAIT_BIT));
            value += block->values();
        }
        device_.next.barrier(command_buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
                             VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                             VK_ACCESS_HOST_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    };
    return record(job, job.copies, copy) == VK_SUCCESS;
}

// `values` is null where there are no results.
void Geometry::write(std::vector<PassGeometry>& passes, const uint64_t* values) const {
    if (passes.empty() || (values == nullptr && !whole_passes_)) return passes.clear();
    Chunk chunk;
    // Taken first, so that a failure on the way cannot have any written twice.
    for (PassGeometry& pass : std::exchange(passes, {})) {
        const uint32_t count = values_of(pass.blocks);
        if (values == nullptr && count > 0) pass.record.measured = 0;
        if (values != nullptr) {
            if (pass.record.measured != 0) add_statistics({values, count}, pass.record);
            values += count;
            if (by_runs) values = pass.add_samples(values, device_.capabilities, chunk);
        }
        if (whole_passes_) chunk.add(pass.record);
    }
    // An empty chunk would read as damage.
    if (whole_passes_ || chunk.sealed().size() > sizeof(schema::ChunkHeader)) device_.stream.write(chunk, now_ns());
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
