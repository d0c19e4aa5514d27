#include "features/barriers/trials.h"

#include <set>

#include "common/system.h"
#include "control/confirm_request.h"
#include "core/tracking.h"
#include "features/lift/command_log.h"

namespace vkpulse {
namespace {

using schema::AccessCommand;

constexpr size_t kMostPlans = 1 << 16;
constexpr uint32_t kMostQuestions = 256;
constexpr size_t kLargestQuestion = protocol::kLargestReply / 2;
constexpr uint32_t kMostTrials = 400;

// Of every five submits, one stays as it is, to be timed as the program's work.
enum class Turn : uint8_t { Original, WithAll, Without };
constexpr std::array kTurns{Turn::Original, Turn::WithAll, Turn::Without, Turn::Without, Turn::WithAll};

// The 64-bit values of a shadow's results.
enum Result : uint8_t { kStarted, kEnded, kArrived, kResults };

template <typename Visit>
void for_each_command(std::span<const AccessRun> runs, const Visit& visit) {
    for (const auto& [list, first, count] : runs) {
        for (uint32_t i = first; i < first + count; ++i) visit(*list, i, list->commands[i].kind);
    }
}

bool is_barrier(const LoggedCommand& command) {
    return command.name != nullptr && std::string_view(command.name).starts_with("vkCmdPipelineBarrier");
}

void order_everything(const DeviceTable& next, VkCommandBuffer command_buffer) {
    constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT;
    constexpr VkAccessFlags kWrites = VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_WRITE_BIT;
    next.barrier(command_buffer, kStages, kWrites, kStages,
                 kWrites | VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_HOST_READ_BIT);
}

}  // namespace

// Its recording drops it only once the program knows that its submits have ended.
struct TrialShadow {
    TrialShadow(BarrierTrials& trials, uint32_t queue_family) : owner(trials), family(queue_family) {}
    ~TrialShadow() {
        const std::scoped_lock lock(owner.pools_mutex_);
        if (handle != VK_NULL_HANDLE) guarded([this] { owner.pools_[family].spare.push_back(handle); });
    }
    TrialShadow(const TrialShadow&) = delete;
    TrialShadow& operator=(const TrialShadow&) = delete;

    [[nodiscard]] uint64_t* values() const { return results->slab->values + results->first; }

    BarrierTrials& owner;
    uint32_t family;
    VkCommandBuffer handle = VK_NULL_HANDLE;
    Lease queries;
    Lease results;
    BarrierTrials::Plan* plan = nullptr;
    schema::BarrierTrial record{};

    // Under the owner's lock. The batch is the one that it is prepared for, or pending in.
    uint32_t queue = 0;
    uint32_t serial = 0;
    bool pending = false;
};

BarrierTrials::~BarrierTrials() {
    pending_.clear();
    for (const auto& [family, pool] : pools_)
        device_.next.DestroyCommandPool(device_.handle, pool.handle, device_.next.allocator);
}

bool BarrierTrials::wanted() const {
    ConfirmRequest* const request = device_.session.confirmations();
    return request != nullptr && request->stands() && device_.shadows_allowed && !device_.capabilities.spans_gpus;
}

void BarrierTrials::prepare(Recording& recording, TrialShadows& shadows, const Submitted& submitted) {
    const auto& [queue, serial, hash, runs] = submitted;
    if (recording.pool.readback != Readback::Copy || !wanted()) return;
    std::unique_lock lock(mutex_);
    if (plans_.size() == kMostPlans && !plans_.contains(hash)) return;
    Plan& plan = plans_[hash];
    // What runs only once or twice could get no verdict.
    if (++plan.submits < 3) return;
    if (!std::exchange(plan.asked, true)) ask(plan, queue, runs, lock);
    const Turn turn = kTurns[(plan.submits - 2) % kTurns.size()];
    if (plan.keeps.empty() || plan.trials >= kMostTrials || turn == Turn::Original) return;

    std::shared_ptr<TrialShadow>& shadow = shadows[turn == Turn::Without ? 1 : 0];
    if (!shadow) shadow = record(recording, queue, plan, turn == Turn::Without);
    // With other descriptors than it was made for, it may need other barriers.
    if (!shadow || shadow->plan != &plan || shadow->pending) return;
    shadow->record.command_buffer = hash;
    shadow->queue = queue.id;
    shadow->serial = serial;
}

void BarrierTrials::ask(Plan& plan, const Queue& queue, std::span<const AccessRun> runs,
                        std::unique_lock<Mutex>& lock) {
    bool has_barriers = false;
    bool can_be_enclosed = true;
    // Nothing may come between a suspended pass and the next, and an event may be set or awaited outside.
    for_each_command(runs, [&](const AccessList&, uint32_t, uint32_t kind) {
        has_barriers |= kind == AccessCommand::kBarrier;
        can_be_enclosed &= kind != AccessCommand::kPass && kind != AccessCommand::kResumedPass &&
                           kind != AccessCommand::kWaitEvents && kind != AccessCommand::kSetEvent &&
                           kind != AccessCommand::kResetEvent;
    });
    if (!has_barriers) return;
    if (!can_be_enclosed)
        return device_.stream.notice("--confirm leaves command buffers with render passes or events as they are.");
    if (questions_ == kMostQuestions)
        return device_.stream.notice("--confirm tries only the first 256 command buffers that run again and again.");
    ++questions_;
    lock.unlock();

    Chunk question(schema::SyncEvent{.kind = schema::SyncEvent::kBatch, .device = device_.id, .queue = queue.id}, {});
    std::set<const AccessList*> described;
    std::vector<uint64_t> barriers;  // As the answer names them.
    std::unique_lock lists(lists_mutex_);
    for (const AccessRun& run : runs) {
        question.add(run.event());
        if (!described.insert(run.list).second) continue;
        const uint32_t own = run.list->record.id;
        question.add(schema::AccessList{device_.id, own, own}, run.list->describe(Tracking::of(device_).descriptors));
    }
    for_each_command(runs, [&](const AccessList& list, uint32_t index, uint32_t kind) {
        if (kind == AccessCommand::kBarrier) barriers.push_back(list.record.id | (uint64_t{index} << 32));
    });
    lists.unlock();
    const std::string_view bytes = question.sealed();
    std::optional<std::string> answer;
    if (bytes.size() <= kLargestQuestion) {
        answer = device_.session.confirmations()->ask(std::string(bytes));
    } else {
        device_.stream.notice("A command buffer is too long for --confirm, and was left as it is.");
    }

    std::set<uint64_t> left_out;
    for (std::string_view rest = answer ? *answer : std::string_view(); rest.size() >= 8; rest.remove_prefix(8))
        left_out.insert(read_as<uint64_t>(rest));
    lock.lock();
    if (!answer || left_out.empty()) return;
    for (const uint64_t barrier : barriers) plan.keeps.push_back(!left_out.contains(barrier));
    plan.unreported = std::move(*answer);
}

VkCommandBuffer BarrierTrials::allocate(uint32_t family) {
    const std::scoped_lock lock(pools_mutex_);
    Pool& pool = pools_[family];
    if (!pool.spare.empty()) {
        VkCommandBuffer spare = pool.spare.back();
        pool.spare.pop_back();
        return spare;
    }
    if (VkCommandPool created = VK_NULL_HANDLE; pool.handle == VK_NULL_HANDLE) {
        const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                           VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family};
        if (device_.next.CreateCommandPool(device_.handle, &info, device_.next.allocator, &created) != VK_SUCCESS)
            return VK_NULL_HANDLE;
        pool.handle = created;
    }
    return allocate_command_buffer(device_.next, device_.handle, pool.handle, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
}

std::shared_ptr<TrialShadow> BarrierTrials::record(Recording& recording, const Queue& queue, Plan& plan,
                                                   bool leaves_out) {
    const auto log = log_of(recording);
    if (!log || !log->obstacle.empty() || std::ranges::count_if(log->commands, is_barrier) != std::ssize(plan.keeps)) {
        device_.stream.notice("--confirm could not record a command buffer again, and left it as it is.");
        return nullptr;
    }

    const DeviceTable& next = device_.next;
    auto shadow = std::make_shared<TrialShadow>(*this, queue.family_index());
    shadow->plan = &plan;
    shadow->record = {.device = device_.id, .leaves_out = leaves_out};
    shadow->queries = device_.queries.lease(2);
    shadow->results = device_.results.lease(kResults);
    VkCommandBuffer handle = shadow->handle = allocate(shadow->family);
    const VkCommandBufferUsageFlags usage =
        recording.versions().repeatable() ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT : 0;
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage};
    if (!shadow->queries || !shadow->results || handle == VK_NULL_HANDLE ||
        next.BeginCommandBuffer(handle, &info) != VK_SUCCESS) {
        device_.note_no_resources();
        return nullptr;
    }

    VkQueryPool queries = shadow->queries->slab->queries;
    const uint32_t first = shadow->queries->first;
    next.CmdResetQueryPool(handle, queries, first, 2);
    order_everything(next, handle);
    device_.write_timestamp(handle, queries, first + kStarted);
    auto keeps = plan.keeps.begin();
    for (const LoggedCommand& command : log->commands) {
        if (!is_barrier(command) || *keeps++ || !leaves_out) command.record(command.arguments, next, handle);
    }
    device_.write_timestamp(handle, queries, first + kEnded);
    VkBuffer results = shadow->results->slab->buffer;
    const VkDeviceSize offset = VkDeviceSize{shadow->results->first} * sizeof(uint64_t);
    next.CmdCopyQueryPoolResults(handle, queries, first, 2, results, offset, sizeof(uint64_t),
                                 VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    // The mark comes last, so whoever sees it may read the rest.
    order_everything(next, handle);
    next.CmdFillBuffer(handle, results, offset + (kArrived * sizeof(uint64_t)), sizeof(uint32_t), 1);
    order_everything(next, handle);
    if (next.EndCommandBuffer(handle) == VK_SUCCESS) return shadow;
    device_.note_no_resources();
    return nullptr;
}

VkCommandBuffer BarrierTrials::take(TrialShadows& shadows, const Queue& queue, uint32_t serial) {
    if (device_.session.confirmations() == nullptr || queue.untouched) return VK_NULL_HANDLE;
    const std::scoped_lock lock(mutex_);
    for (const auto& shadow : shadows) {
        if (!shadow || shadow->pending || shadow->queue != queue.id || shadow->serial != serial) continue;
        if (!guarded([&] { pending_.push_back(shadow); })) break;
        ++device_.pending_results;
        ++shadow->plan->trials;
        shadow->values()[kArrived] = 0;
        shadow->pending = true;
        return shadow->handle;
    }
    return VK_NULL_HANDLE;
}

void BarrierTrials::withdraw(uint32_t queue, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    device_.pending_results -= std::erase_if(pending_, [&](const auto& shadow) {
        if (shadow->queue != queue || static_cast<int32_t>(shadow->serial - serial) <= 0) return false;
        shadow->pending = false;
        shadow->queue = 0;
        return true;
    });
}

void BarrierTrials::collect() {
    const std::scoped_lock lock(mutex_);
    device_.pending_results -= std::erase_if(pending_, [&](const auto& shadow) {
        uint64_t* const values = shadow->values();
        if (std::atomic_ref(values[kArrived]).load(std::memory_order_acquire) == 0) return false;
        const uint64_t mask = tick_mask(device_.capabilities.families[shadow->family].timestamp_bits);
        shadow->record.duration = device_.capabilities.nanoseconds((values[kEnded] - values[kStarted]) & mask);
        guarded([&] { device_.stream.write(shadow->record, std::exchange(shadow->plan->unreported, {})); });
        shadow->pending = false;
        shadow->queue = 0;
        return true;
    });
}

}  // namespace vkpulse
