#include "core/queue.h"

#include <algorithm>
#include <array>

#include "common/system.h"
#include "core/submitted.h"

namespace vkpulse {
namespace {

constexpr size_t kMaxSamplesInFlight = 16384;
constexpr size_t kUnseenSamplesPerFence = 64;

// After these two, the driver has left everything as it was.
bool lacks_memory(VkResult result) {
    return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

constexpr auto kCommandBuffersOf = [](const auto& batch) {
    if constexpr (requires { batch.pCommandBuffers; }) {
        return batch.pCommandBuffers;
    } else {
        return batch.pCommandBufferInfos;
    }
};

}  // namespace

constinit Immortal<HandleMap<Queue*, 8>> Queue::by_handle;

Queue::Queue(Device& owner, VkQueue queue, uint32_t family, uint32_t index)
    : device(owner),
      handle(queue),
      id(owner.stream.new_id()),
      in_flight(owner, id),
      family_(owner.capabilities.families.at(family)),
      family_index_(family) {
    const uint32_t bits = family_.readback == Readback::None ? 0 : family_.timestamp_bits;
    device.stream.write(schema::Queue{id, device.id, family, index, family_.flags, bits});
    by_handle->set(queue, this);
}

Queue::~Queue() {
    by_handle->take(handle);
    device.next.DestroyCommandPool(device.handle, pool_, device.next.allocator);
    device.next.DestroyFence(device.handle, own_fence_, device.next.allocator);
}

template <typename Info>
VkResult Queue::submit(Command<Info> command, std::span<const Info> batches, VkFence fence) {
    const std::scoped_lock lock(mutex_);
    std::array<std::byte, 2048> stack;
    Arena arena(stack.data(), stack.size());
    const uint32_t before = serial_;
    const std::span<const Info> given = batches;
    Info only{};
    const auto copy_and_prepare = [&] {
        // What follows the driver's call overlaps the GPU's work.
        const Probe probe(device.upkeep);
        const std::span copies = given.size() == 1 ? std::span(&only, 1) : allocate<Info>(arena, given.size());
        std::ranges::copy(given, copies.begin());
        prepare(copies, fence, arena);
        batches = copies;
    };
    if (!guarded(copy_and_prepare)) {
        guarded([&] { withdraw_after(before); });
        std::unique_lock planning(device.planning_mutex);
        device.command_lists.forget();
        planning.unlock();
        if (!essential([&] { batches = without_additions(given, arena); })) return VK_ERROR_OUT_OF_HOST_MEMORY;
    }

    VkResult result = command(handle, static_cast<uint32_t>(batches.size()), batches.data(), fence);
    // What the driver has no room for may be just what the layer added.
    if (lacks_memory(result) && !std::ranges::equal(batches, given, {}, kCommandBuffersOf, kCommandBuffersOf))
        [[unlikely]] {
        guarded([&] { withdraw_additions_after(before); });
        if (essential([&] { batches = without_additions(given, arena); })) {
            result = command(handle, static_cast<uint32_t>(batches.size()), batches.data(), fence);
            if (result == VK_SUCCESS) device.note_no_resources();
        }
    }
    if (device.capabilities.frames.allows_queries_in_passes) {
        for (Watched& each : watched) {
            for_each_command_buffer(batches, [&](VkCommandBuffer sent) { each.submitted |= sent == each.handle; });
        }
    }
    guarded([&] {
        const int64_t now = now_ns();
        device.stream.write_at(now, schema::Returned{now, id, result});
        // The call that first tells of a lost device may have run its work.
        if (result != VK_SUCCESS && (result != VK_ERROR_DEVICE_LOST || device.lost())) {
            withdraw_after(before);
            uncount(given, arena);
            return;
        }
        accepted_ = serial_;
        if (const int64_t underpriced = submit_times_.learn(call_, now, device.costs))
            device.upkeep.unreported += underpriced;
        if (result == VK_SUCCESS && !untouched) retire_unseen();
    });
    return device.noting_loss(result);
}

template VkResult Queue::submit(Command<VkSubmitInfo>, std::span<const VkSubmitInfo>, VkFence);
template VkResult Queue::submit(Command<VkSubmitInfo2>, std::span<const VkSubmitInfo2>, VkFence);

template <typename Info>
void Queue::prepare(std::span<Info> copies, VkFence fence, Arena& arena) {
    device.harvest(Driver::Present);

    // Held until the chunk is written: another queue's record must not name a command list before it is defined.
    const std::scoped_lock planning(device.planning_mutex);
    chunk_.clear();
    uint32_t flags = schema::Submit::kFirstOfCall;
    int64_t now = now_ns();
    device.session.budget.earn(now, device.upkeep.unpaid);
    call_ = {.began = now, .comparable = !untouched};
    for (Info& copy : copies) {
        ++serial_;
        batch_.read(copy, arena);
        if (plan_batch(now)) {
            batch_.set_command_buffers(copy, planned_, arena);
            now = now_ns();
        }
        if (in_flight.unretired() > 0 || device.pending_results > 0) Batch::widen_signals(copy, arena);
        for (const Signal& signal : batch_.signals) in_flight.add(signal, serial_);
        flags |= (batch_.waits ? schema::Submit::kWaits : 0) | (altered_ ? schema::Submit::kAltered : 0);
        chunk_.add(schema::Submit{now, id, serial_, thread_id(), std::exchange(flags, 0)}, bytes_in(command_list_ids_));
    }
    if (copies.empty()) chunk_.add(schema::Submit{now, id, ++serial_, thread_id(), flags});
    call_.serial = serial_;
    in_flight.add(call_, fence);
    device.totals.add_call(std::max<size_t>(copies.size(), 1));
    device.stream.write(chunk_, now);
    device.upkeep.end_call();
}

// The program's batches, but for a shadow in the place of a command buffer that lacks some of its commands.
template <typename Info>
std::span<const Info> Queue::without_additions(std::span<const Info> batches, Arena& arena) {
    bool needs_shadows = false;
    for_each_recording(batches, [&](Recording& recording) {
        needs_shadows |= !recording.versions().own().usable;
        reset_on_host(recording.versions().first_usable());
    });
    if (!needs_shadows) return batches;

    const std::span copies = allocate<Info>(arena, batches.size());
    std::ranges::copy(batches, copies.begin());
    for (Info& copy : copies) {
        batch_.read(copy, arena);
        planned_.clear();
        for (Recording* recording : batch_.recordings)
            planned_.push_back({recording->versions().first_usable().handle, planned_.size()});
        batch_.set_command_buffers(copy, planned_, arena);
    }
    return copies;
}

template <typename Info>
void Queue::uncount(std::span<const Info> batches, Arena& arena) {
    const std::scoped_lock planning(device.planning_mutex);
    for (Info copy : batches) {
        batch_.read(copy, arena);
        for (Recording* recording : batch_.recordings) {
            device.command_lists.withdraw(
                device.command_lists.intern(recording->command_list(), recording->command_list_hash(), chunk_));
        }
    }
    device.command_lists.forget();
}

// Returns whether planned_ differs from what the program passed.
bool Queue::plan_batch(int64_t now) {
    command_list_ids_.clear();
    owed_.clear();
    Priority priority = Priority::No;
    bool has_steps = false;
    bool watched = false;
    bool plain = true;
    batch_key_ = 0;
    for (Recording* recording : batch_.recordings) {
        CachedCommandList& command_list =
            device.command_lists.intern(recording->command_list(), recording->command_list_hash(), chunk_);
        command_list_ids_.push_back(command_list.id);
        device.command_lists.count_submit(command_list, id, serial_);
        has_steps |= recording->command_list().steps() > 0;
        watched |= recording->watched();
        plain &= !recording->versions().has_shadows() && !recording->versions().own().timed() &&
                 !recording->versions().brackets_may_stay();
        batch_key_ = chained(batch_key_, recording->command_list_hash());
        if (!recording->versions().offers_choice()) continue;
        priority = std::max(priority, command_list.priority);
        if (command_list.priority != Priority::Always) continue;
        for (const auto& [variant, count] : command_list.executions) {
            if (variant->priority == Priority::Always) owed_.push_back(variant);
        }
    }

    call_.key = chained(call_.key, batch_key_);
    call_.comparable &= !watched;
    altered_ = watched && plan_feature_shadows();
    if (altered_) return true;

    const bool may_time = has_steps && !untouched && batch_.takes_command_buffers &&
                          family_.readback != Readback::None && device.stream.active();
    const float weight = device.durations.weight(batch_key_);
    // The usual case: there is nothing to pick from, and the batch is only counted.
    if (plain) {
        SampleKind sample_kind{};
        if (may_time && device.session.budget.time_whole(sample_kind, weight)) {
            pick_versions({});
            return plan_sample(sample_kind, now);
        }
        for (Recording* recording : batch_.recordings) recording->count_use();
        return false;
    }

    const Choice choice = may_time ? choose_shadows(priority) : Choice{};
    for (Variant* variant : owed_) variant->attempts += choice.level == Level::Each ? 1 : 0;
    pick_versions(choice);

    const auto instrumented = std::ranges::max_element(picked_, {}, [](const Picked& picked) {
        return std::pair(picked.version->timed(), picked.version->choice.level);
    });
    if (may_time) {
        SampleKind sample_kind = instrumented->version->choice.sample_kind;
        // Timestamps that a kept command buffer got for its first submit are read again only within the budget.
        const bool chosen =
            instrumented->version->choice.level != Level::None ||
            (instrumented->version->timed() && !instrumented->recording->versions().outlived_forecast());
        if ((chosen || device.session.budget.time_whole(sample_kind, weight)) && plan_sample(sample_kind, now))
            return true;
    }
    planned_.clear();
    for (uint32_t i = 0; i < picked_.size(); ++i) planned_.push_back({picked_[i].version->handle, i});
    return std::ranges::any_of(
        picked_, [](const Picked& picked) { return picked.version != &picked.recording->versions().own(); });
}

// Such a batch is not timed as the program's work: a feature's shadow takes another time.
bool Queue::plan_feature_shadows() {
    planned_.clear();
    bool replaced = false;
    for (Recording* recording : batch_.recordings) {
        VkCommandBuffer shadow = VK_NULL_HANDLE;
        recording->features.each([&](RecordingFeature& feature) {
            if (shadow == VK_NULL_HANDLE) shadow = feature.submitted(*this, serial_);
        });
        replaced |= shadow != VK_NULL_HANDLE;
        planned_.push_back(
            {shadow != VK_NULL_HANDLE ? shadow : recording->versions().first_usable().handle, planned_.size()});
    }
    if (!replaced) return false;
    for (Recording* recording : batch_.recordings) recording->count_use();
    device.stream.notice(
        "Submits in which a shader was replaced, or a barrier left out, are counted, but not timed as the program's "
        "work.");
    return true;
}

void Queue::withdraw_after(uint32_t serial) {
    in_flight.withdraw_signals_after(serial);
    withdraw_additions_after(serial);
}

void Queue::withdraw_additions_after(uint32_t serial) {
    device.features.tell(&DeviceFeature::batches_withdrawn, id, serial);
    in_flight.withdraw_samples_after(serial);
}

// One choice serves the whole batch, so that its sample has no holes.
Choice Queue::choose_shadows(Priority priority) const {
    const Budget& budget = device.session.budget;
    std::optional<Prices> total;
    for (Recording* recording : batch_.recordings) {
        if (!recording->versions().offers_choice()) continue;
        if (!total) total = {device.costs.timed_batch, device.costs.timed_batch};
        total->barriers += recording->versions().prices().barriers;
        total->each += recording->versions().prices().each;
    }
    if (!total) return budget.samples() ? Choice{} : budget.choose();
    const Choice choice = budget.choose(*total);
    if (!budget.samples() || choice.level == Level::Each) return choice;
    const bool owed = priority == Priority::Always ||
                      (priority == Priority::IfAffordable && budget.credit(SampleKind::Rare) > total->each);
    return owed ? Choice{Level::Each, SampleKind::Rare} : choice;
}

void Queue::pick_versions(Choice choice) {
    picked_.clear();
    for (Recording* recording : batch_.recordings) {
        const bool repeated_on_host = family_.readback == Readback::Host &&
                                      std::ranges::find(picked_, recording, &Picked::recording) != picked_.end();
        TimedVersions& versions = recording->versions();
        TimedVersion& version =
            untouched ? versions.first_usable() : versions.pick(repeated_on_host ? Choice{} : choice, this);
        recording->count_use();
        picked_.push_back({recording, &version});
        if (family_.readback == Readback::Host) reset_on_host(version);
    }
}

void Queue::reset_on_host(const TimedVersion& version) const {
    if (!version.queries || family_.readback != Readback::Host) return;
    for (const Source& source : version.queries->stamps.sources) {
        device.next.ResetQueryPool(device.handle, source.slab->queries, source.first, source.count);
    }
}

bool Queue::plan_sample(SampleKind sample_kind, int64_t now) {
    planned_.clear();
    std::unique_ptr<Sample> sample = take_sample();
    if (!sample || !sample->plan(picked_, this, planned_)) {
        device.note_no_resources();
        // Without a sample, nothing would keep another queue out of a shadow's queries.
        for (Picked& picked : picked_) picked.version = &picked.recording->versions().first_usable();
        if (sample) in_flight.give_back(std::move(sample));
        return false;
    }

    int64_t paid = 0;
    int64_t price = sample_kind == SampleKind::Opening ? device.costs.opening_batch() : device.costs.timed_batch;
    for (const auto& [recording, version] : picked_) {
        paid += std::exchange(recording->versions().prepaid, 0);
        price += version->price();
        if (!version->queries) continue;
        call_.comparable &= version->queries->overlappable == 0;
        for (const auto& [variant, count] : version->queries->timed_alone) variant->submitted(0, count);
        if (!version->queries->timed_alone.empty()) device.command_lists.note_sample();
    }
    // Many batches may be submitted before the first result shows their true cost.
    device.session.budget.charge(sample_kind, price - paid);
    sample->serial = serial_;
    sample->sample_kind = sample_kind;
    sample->prepaid = price;
    sample->key = batch_key_;
    sample->planning_time = now_ns() - now;
    Probe::leave_out(sample->planning_time);
    ++call_.samples;
    call_.stamps += sample->stamps();
    call_.planning_time += sample->planning_time;
    in_flight.add(std::move(sample));
    return true;
}

std::unique_ptr<Sample> Queue::take_sample() {
    if (std::unique_ptr<Sample> sample = in_flight.reusable()) return sample;
    if (in_flight.unretired() >= kMaxSamplesInFlight) return nullptr;
    if (pool_ == VK_NULL_HANDLE) {
        const VkCommandPoolCreateInfo info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                           VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family_index_};
        VkCommandPool pool = VK_NULL_HANDLE;
        if (device.next.CreateCommandPool(device.handle, &info, device.next.allocator, &pool) != VK_SUCCESS)
            return nullptr;
        pool_ = pool;
    }
    return std::make_unique<Sample>(device, family_, pool_);
}

// Samples become reusable when the program waits for this queue. Where it does not, a fence of ours stands in.
void Queue::retire_unseen() {
    const DeviceTable& next = device.next;
    if (own_fence_after_) {
        if (next.GetFenceStatus(device.handle, own_fence_) != VK_SUCCESS) return;
        in_flight.retire(*own_fence_after_);
        if (next.ResetFences(device.handle, 1, &own_fence_) != VK_SUCCESS) return;
        own_fence_after_.reset();
    }
    if (in_flight.unretired() < in_flight.unharvested() + kUnseenSamplesPerFence) return;
    if (own_fence_ == VK_NULL_HANDLE) {
        const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
        VkFence fence = VK_NULL_HANDLE;
        if (next.CreateFence(device.handle, &info, next.allocator, &fence) != VK_SUCCESS) return;
        own_fence_ = fence;
    }
    const VkSubmitInfo empty{VK_STRUCTURE_TYPE_SUBMIT_INFO};
    if (next.QueueSubmit(handle, 1, &empty, own_fence_) == VK_SUCCESS) own_fence_after_ = serial_;
}

void Queue::begin_label(const char* text) {
    device.stream.write(schema::QueueLabel{id, 1},
                        std::string_view(text != nullptr ? text : "").substr(0, kLongestLabel));
}

void Queue::end_label() {
    device.stream.write(schema::QueueLabel{id, 0});
}

}  // namespace vkpulse
