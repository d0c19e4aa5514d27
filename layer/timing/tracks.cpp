#include "timing/tracks.h"

#include <algorithm>

#include "tracking/device.h"

namespace vkpulse {

Tracks::Tracks(CommandPool& pool, VkCommandBuffer own, VkCommandBufferLevel level)
    : pool_(pool), own_(own), level_(level) {
    tracks_[0].start(pool.device, pool.readback, own, {});
}

VkResult Tracks::begin(const VkCommandBufferBeginInfo& info) {
    for (Track& track : all()) {
        if (is_primary()) track.recycle_probes();
        track.probes.reset();
    }
    count_ = 1;
    own().start(pool_.device, pool_.readback, own_, {});
    const VkResult result = pool_.device.next.BeginCommandBuffer(own_, &info);
    if (result != VK_SUCCESS) return result;

    const bool secondary = level_ == VK_COMMAND_BUFFER_LEVEL_SECONDARY;
    one_time_ = (info.flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0;
    simultaneous_ = (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0;
    continues_pass_ = secondary && (info.flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) != 0;
    can_race_ = simultaneous_ && !continues_pass_ && queries_can_meet();
    recorded_ = true;
    chosen_ = false;
    uses_ = 0;
    prepaid = 0;
    if (secondary && can_race_) pool_.device.has_racing_secondaries = true;

    // Without copy commands, a secondary's queries cannot be saved between two of its executions.
    const bool untimeable = pool_.readback == Readback::None || !pool_.device.knows_all_passes ||
                            (pool_.readback == Readback::Host && secondary && simultaneous_);
    if (untimeable || (continues_pass_ && simultaneous_)) return VK_SUCCESS;
    // It aborts the program when a secondary with queries is pending twice, by taking that secondary's lock twice.
    if (secondary && simultaneous_ && pool_.device.capabilities.old_validation) {
        pool_.device.stream.notice(
            "A validation layer older than 1.3.284 is loaded, which aborts on timestamps in a SIMULTANEOUS_USE "
            "secondary, so these are only timed whole. Update it, or run without it.");
        return VK_SUCCESS;
    }
    choose_tracks(info);
    return VK_SUCCESS;
}

void Tracks::choose_tracks(const VkCommandBufferBeginInfo& info) {
    Device& device = pool_.device;
    const bool twins_allowed = device.twins_allowed;
    const bool single_use = one_time_ || device.reuse.expects_single_use(history_);
    if (!single_use && twins_allowed) {
        add_twin(info, {Level::Each});
        add_twin(info, {Level::Barriers});
        chosen_ = count_ < tracks_.size();
        return;
    }
    if (continues_pass_ || !device.stream.active()) return;
    chosen_ = true;
    const Budget& budget = device.session.budget;
    const Choice choice = single_use || !budget.samples() ? budget.choose() : Choice{};
    // The program's own buffer may be captured, where timestamps would only be in the way.
    const bool capturable = device.trigger != nullptr && twins_allowed;
    if (choice.level == Level::None && !capturable) return;

    // A forecast can be wrong, and timestamps in a buffer that is kept would cost for ever.
    const bool needs_clean_copy =
        capturable || can_race_ || (!one_time_ && budget.samples()) || device.has_racing_secondaries;
    if (needs_clean_copy && twins_allowed) {
        add_twin(info, choice);
    } else if (!can_race_) {
        own().choice = choice;
    }
}

void Tracks::add_twin(const VkCommandBufferBeginInfo& info, Choice choice) {
    Device& device = pool_.device;
    VkCommandBuffer& twin = twin_handles_[count_ - 1];
    if (twin == VK_NULL_HANDLE) twin = pool_.allocate_twin(level_);
    if (twin != VK_NULL_HANDLE && device.next.BeginCommandBuffer(twin, &info) == VK_SUCCESS) {
        tracks_[count_++].start(device, pool_.readback, twin, choice);
        return;
    }
    pool_.free_twins({&twin, 1});
    twin = VK_NULL_HANDLE;
    device.note_no_resources();
}

VkResult Tracks::end(uint32_t steps, bool suspended, bool ends_with_final_command) {
    Device& device = pool_.device;
    // Once its event is set, the program may submit it again while the layer's buffers behind it still wait.
    if (ends_with_final_command && is_primary() && has_twins() && !one_time_) can_race_ |= queries_can_meet();
    const bool delivers = one_time_ && is_primary() && !suspended && !ends_with_final_command;
    for (Track& track : all()) guarded([&] { track.finish(steps, delivers && &track == &all().back()); });
    VkResult result = device.next.EndCommandBuffer(own_);
    for (Track& twin : twins()) {
        if (!twin.usable) {
            free_unfinished(twin);
            continue;
        }
        const VkResult ended = device.next.EndCommandBuffer(twin.handle);
        if (ended == VK_SUCCESS) continue;
        if (!own().usable) result = ended;
        twin.usable = false;
        device.note_no_resources();
    }
    // Paid now, since many buffers may be recorded before the first is submitted.
    if (const Track* track = bracketing(); track != nullptr && track->usable && track->timed() && is_primary()) {
        prepaid = track->price() + device.costs.timed_batch;
        device.session.budget.charge(track->choice.purse, prepaid);
    }
    return result;
}

void Tracks::free_unfinished(Track& twin) {
    pool_.free_unfinished_twin(twin.handle);
    twin.handle = twin_handles_[&twin - twins().data()] = VK_NULL_HANDLE;
    twin.usable = false;
}

void Tracks::free_unfinished_twins() {
    for (Track& twin : twins()) free_unfinished(twin);
}

VkResult Tracks::reset(VkCommandBufferResetFlags flags) {
    const DeviceTable& next = pool_.device.next;
    const bool twins_reset = std::ranges::all_of(twins(), [&](const Track& twin) {
        return twin.handle == VK_NULL_HANDLE || next.ResetCommandBuffer(twin.handle, flags) == VK_SUCCESS;
    });
    if (!twins_reset) free_twins();
    return next.ResetCommandBuffer(own_, flags);
}

void Tracks::free_twins() {
    if (twin_handles_ != decltype(twin_handles_){}) pool_.free_twins(twin_handles_);
    twin_handles_ = {};
    for (Track& twin : twins()) twin.probes.reset();
    count_ = 1;
}

void Tracks::conclude(bool ran_shaders, uint32_t steps) {
    if (!std::exchange(recorded_, false) || one_time_) return;
    if (uses_ <= 1) pool_.device.reuse.used_once(history_, ran_shaders, steps);
    history_ = uses_ <= 1 ? History::UsedOnce : History::Reused;
}

Track* Tracks::bracketing() {
    if (!chosen_ || (can_race_ && count_ == 1)) return nullptr;
    return &tracks_[count_ - 1];
}

Track* Tracks::find(Level level) {
    const auto found = std::ranges::find_if(
        all(), [level](const Track& track) { return track.usable && track.choice.level == level; });
    return found != all().end() ? &*found : nullptr;
}

Track& Tracks::first_usable() {
    const auto found = std::ranges::find_if(all(), &Track::usable);
    return found != all().end() ? *found : own();
}

Track& Tracks::only() {
    Track& kept = first_usable();
    for (Track& track : all()) track.usable = &track == &kept;
    return kept;
}

// The track to keep if only one can be: the one that the first submit would pick, where there will be no second.
Track& Tracks::keeper(const Tracks& secondary) {
    if (can_race_) return first_usable();
    Track* kept = nullptr;
    const Budget& budget = pool_.device.session.budget;
    if (chosen_) {
        kept = &tracks_[count_ - 1];
    } else if (secondary.one_time_ || !budget.samples()) {
        kept = find(budget.choose().level);
    }
    return kept != nullptr && kept->usable ? *kept : first_usable();
}

// Whether a kernel in this reusable buffer is owed a sample, or is due one that the budget can spare.
bool Tracks::wanted_alone() const {
    const Budget& budget = pool_.device.session.budget;
    if (!offers_choice() || !budget.samples() || !tracks_[1].probes) return false;
    Want most = Want::No;
    for (const auto& [variant, count] : tracks_[1].probes->timed_alone) most = std::max<Want>(most, variant->want);
    return most == Want::Always || (most == Want::IfAffordable && budget.credit(Purse::Rare) > prices().each);
}

std::array<Track*, 3> Tracks::pair_with(Tracks& secondary, bool keeps_own) {
    std::array<Track*, 3> pairs{};
    const auto pair = [&](Track& ours) {
        const bool has_clean_copy = &ours != &own() && own().usable;
        Track* match = secondary.find(ours.choice.level);
        if (secondary.chosen_ && chosen_ && &ours == &tracks_[count_ - 1])
            match = &secondary.tracks_[secondary.count_ - 1];
        if (&ours == bracketing() && !brackets_may_stay() && secondary.wanted_alone())
            match = secondary.find(Level::Each);
        if (!pool_.device.twins_allowed || (secondary.can_race_ && !has_clean_copy)) match = nullptr;
        for (Track* candidate : {match, &secondary.first_usable()}) {
            if (candidate == nullptr || !candidate->usable) continue;
            if (!secondary.simultaneous_ && std::ranges::find(pairs, candidate) != pairs.end()) continue;
            pairs[&ours - tracks_.data()] = candidate;
            can_race_ |= secondary.can_race_ && candidate->probes != nullptr;
            return;
        }
        ours.usable = false;
    };
    Track& first = count_ > 1 && !keeps_own ? keeper(secondary) : first_usable();
    pair(first);
    for (Track& ours : all()) {
        if (&ours != &first && ours.usable) pair(ours);
    }
    return pairs;
}

Prices Tracks::prices() const {
    return {.barriers = tracks_[2].price(), .each = tracks_[1].price()};
}

Track& Tracks::pick(Choice choice, const Queue* queue) {
    Device& device = pool_.device;
    if (uses_ == 1 && chosen_ && !one_time_) {
        device.reuse.reused_unexpectedly(history_);
        if (count_ == 1 && own().choice.level == Level::None && device.session.budget.samples()) {
            device.stream.notice(
                "The program kept a command buffer that it had seemed to record anew each time. Its submits are timed "
                "whole, and their time is divided by what other samples say of its kernels.");
        }
    }

    Track* wished = chosen_ && uses_ == 0 ? &tracks_[count_ - 1] : find(choice.level);
    if (wished == nullptr || !wished->usable || !device.twins_allowed) return first_usable();
    const Queue* sharing = pool_.readback == Readback::Host ? nullptr : queue;
    if (can_race_ && wished->probes && !wished->probes->free_for(sharing)) return first_usable();
    if (!chosen_) wished->choice.purse = choice.purse;
    return *wished;
}

}  // namespace vkpulse
