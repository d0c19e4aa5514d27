#include "core/timing/timed_versions.h"

#include <algorithm>

#include "common/system.h"
#include "core/device.h"

namespace vkpulse {
namespace {

// Two shadows triple the cost of recording, and a recording that runs so few times is seldom sampled.
constexpr uint32_t kFewUses = 8;
constexpr uint32_t kBriefRecordingsThatConvince = 32;

}  // namespace

TimedVersions::TimedVersions(CommandPool& pool, Shadows& shadows, VkCommandBuffer own, VkCommandBufferLevel level)
    : pool_(pool), shadows_(shadows), own_(own), level_(level) {
    versions_[0].start(pool.device, pool.readback, own, {});
}

VkResult TimedVersions::begin(const VkCommandBufferBeginInfo& info) {
    for (TimedVersion& version : all()) {
        if (is_primary()) version.recycle_queries();
        version.queries.reset();
    }
    count_ = 1;
    own().start(pool_.device, pool_.readback, own_, {});
    const VkResult result = Probe::leaving_out([&] { return pool_.device.next.BeginCommandBuffer(own_, &info); });
    if (result != VK_SUCCESS) return result;

    const bool secondary = level_ == VK_COMMAND_BUFFER_LEVEL_SECONDARY;
    one_time_ = (info.flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0;
    simultaneous_ = (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0;
    continues_pass_ = secondary && (info.flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) != 0;
    can_race_ = simultaneous_ && !continues_pass_ && queries_can_meet();
    recorded_ = true;
    chosen_ = false;
    const uint32_t earlier_uses = std::exchange(uses_, 0);
    sampled_use_ = 0;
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
    choose_versions(info);
    // The first of several executions may be unlike the others.
    if (expected_uses_ > 1 && has_shadows() && all().back().choice.level != Level::None)
        sampled_use_ = static_cast<uint32_t>(random_fraction() * earlier_uses);
    return VK_SUCCESS;
}

void TimedVersions::choose_versions(const VkCommandBufferBeginInfo& info) {
    Device& device = pool_.device;
    const bool shadows_allowed = device.shadows_allowed;
    const Budget& budget = device.session.budget;
    const bool brief = brief_in_a_row_ >= kBriefRecordingsThatConvince && !one_time_ && is_primary() &&
                       budget.samples() && !budget.is_opening();
    expected_uses_ = brief ? kFewUses : 1;
    const bool single_use = one_time_ || brief || device.reuse.expects_single_use(history_);
    if (!single_use && shadows_allowed) {
        add_shadow(info, {Level::Each});
        add_shadow(info, {Level::Barriers});
        chosen_ = count_ < versions_.size();
        return;
    }
    if (continues_pass_ || !device.stream.active()) return;
    chosen_ = true;
    const Choice choice = single_use || !budget.samples() ? budget.choose() : Choice{};
    // The program's own command buffer may be captured, where timestamps would only be in the way.
    const bool capturable = device.keeps_originals_clean && shadows_allowed;
    if (choice.level == Level::None && !capturable) return;

    // A forecast can be wrong, and timestamps in a command buffer that is kept would cost for ever.
    const bool needs_clean_copy =
        capturable || can_race_ || (!one_time_ && budget.samples()) || device.has_racing_secondaries;
    if (needs_clean_copy && shadows_allowed) {
        add_shadow(info, choice);
    } else if (!can_race_) {
        own().choice = choice;
    }
}

void TimedVersions::add_shadow(const VkCommandBufferBeginInfo& info, Choice choice) {
    TimedVersion& shadow = versions_[count_];
    shadow.start(pool_.device, pool_.readback, VK_NULL_HANDLE, choice);
    shadow.budgeted = true;
    if (!shadows_.begin(shadow, info)) return pool_.device.note_no_resources();
    ++count_;
}

VkResult TimedVersions::end(uint32_t steps, bool suspended, bool ends_with_final_command) {
    Device& device = pool_.device;
    // Once its event is set, the program may submit it again while the layer's command buffers behind it still wait.
    if (ends_with_final_command && is_primary() && has_shadows() && !one_time_) can_race_ |= queries_can_meet();
    const bool delivers = one_time_ && is_primary() && !suspended && !ends_with_final_command;
    for (TimedVersion& version : all()) guarded([&] { version.finish(steps, delivers && &version == &all().back()); });
    VkResult result = Probe::leaving_out([&] { return device.next.EndCommandBuffer(own_); });
    for (TimedVersion& shadow : shadows()) {
        const VkResult ended = shadows_.end(shadow);
        if (ended == VK_SUCCESS) continue;
        if (!own().usable) result = ended;
        device.note_no_resources();
    }
    // Paid now, since many command buffers may be recorded before the first is submitted.
    if (const TimedVersion* version = bracketing();
        version != nullptr && version->usable && version->timed() && is_primary()) {
        const bool opening = version->choice.sample_kind == SampleKind::Opening;
        prepaid = version->price() + (opening ? device.costs.opening_batch() : device.costs.timed_batch);
        device.session.budget.charge(version->choice.sample_kind, prepaid);
    }
    return result;
}

void TimedVersions::forget_shadows() {
    for (TimedVersion& shadow : shadows()) shadow.queries.reset();
    count_ = 1;
}

void TimedVersions::conclude(bool ran_shaders, uint32_t steps) {
    if (!std::exchange(recorded_, false) || one_time_) return;
    if (uses_ <= 1) pool_.device.reuse.used_once(history_, ran_shaders, steps);
    const bool brief = uses_ <= kFewUses && (uses_ > 1 || brief_in_a_row_ > 0);
    brief_in_a_row_ = brief ? std::min(brief_in_a_row_ + 1, kBriefRecordingsThatConvince) : 0;
    history_ = uses_ <= 1 ? History::UsedOnce : History::Reused;
}

TimedVersion* TimedVersions::bracketing() {
    if (!chosen_ || (can_race_ && count_ == 1)) return nullptr;
    return &versions_[count_ - 1];
}

TimedVersion* TimedVersions::find(Level level) {
    const auto found = std::ranges::find_if(
        all(), [level](const TimedVersion& version) { return version.usable && version.choice.level == level; });
    return found != all().end() ? &*found : nullptr;
}

TimedVersion& TimedVersions::first_usable() {
    const auto found = std::ranges::find_if(all(), &TimedVersion::usable);
    return found != all().end() ? *found : own();
}

TimedVersion& TimedVersions::only() {
    TimedVersion& kept = first_usable();
    shadows_.abandon();
    own().usable = false;
    kept.usable = true;
    return kept;
}

// The version to keep if only one can be: the one that the first submit would pick, where there will be no second.
TimedVersion& TimedVersions::keeper(const TimedVersions& secondary) {
    if (can_race_) return first_usable();
    TimedVersion* kept = nullptr;
    const Budget& budget = pool_.device.session.budget;
    if (chosen_) {
        kept = &versions_[count_ - 1];
    } else if (secondary.one_time_ || !budget.samples()) {
        kept = find(budget.choose().level);
    }
    return kept != nullptr && kept->usable ? *kept : first_usable();
}

// Whether a kernel in this reusable command buffer is owed a sample, or is due one that the budget can spare.
bool TimedVersions::wanted_alone() const {
    const Budget& budget = pool_.device.session.budget;
    if (!offers_choice() || !budget.samples() || !versions_[1].queries) return false;
    Priority most = Priority::No;
    for (const auto& [variant, count] : versions_[1].queries->timed_alone)
        most = std::max<Priority>(most, variant->priority);
    return most == Priority::Always ||
           (most == Priority::IfAffordable && budget.credit(SampleKind::Rare) > prices().each);
}

std::array<TimedVersion*, 3> TimedVersions::pair_with(TimedVersions& secondary, bool keeps_own) {
    std::array<TimedVersion*, 3> pairs{};
    const auto pair = [&](TimedVersion& ours) {
        const bool has_clean_copy = &ours != &own() && own().usable;
        TimedVersion* match = secondary.find(ours.choice.level);
        if (secondary.chosen_ && chosen_ && &ours == &versions_[count_ - 1])
            match = &secondary.versions_[secondary.count_ - 1];
        if (&ours == bracketing() && !brackets_may_stay() && secondary.wanted_alone())
            match = secondary.find(Level::Each);
        if (!pool_.device.shadows_allowed || (secondary.can_race_ && !has_clean_copy)) match = nullptr;
        for (TimedVersion* candidate : {match, &secondary.first_usable()}) {
            if (candidate == nullptr || !candidate->usable) continue;
            if (!secondary.simultaneous_ && std::ranges::find(pairs, candidate) != pairs.end()) continue;
            pairs[&ours - versions_.data()] = candidate;
            can_race_ |= secondary.can_race_ && candidate->queries != nullptr;
            return;
        }
        ours.usable = false;
    };
    TimedVersion& first = count_ > 1 && !keeps_own ? keeper(secondary) : first_usable();
    pair(first);
    for (TimedVersion& ours : all()) {
        if (&ours != &first && ours.usable) pair(ours);
    }
    return paired_ = pairs;
}

Prices TimedVersions::prices() const {
    return {.barriers = versions_[2].price(), .each = versions_[1].price()};
}

TimedVersion& TimedVersions::pick(Choice choice, const Queue* queue) {
    Device& device = pool_.device;
    if (uses_ == expected_uses_ && chosen_ && !one_time_) {
        device.reuse.reused_unexpectedly(history_);
        if (count_ == 1 && own().choice.level == Level::None && device.session.budget.samples()) {
            device.stream.notice(
                "The program kept a command buffer that it had seemed to record anew each time. Its submits are timed "
                "whole, and their time is divided by what other samples say of its kernels.");
        }
    }

    TimedVersion* wished = chosen_ && uses_ == sampled_use_ ? &versions_[count_ - 1] : find(choice.level);
    if (wished == nullptr || !wished->usable || !device.shadows_allowed) return first_usable();
    const Queue* sharing = pool_.readback == Readback::Host ? nullptr : queue;
    if (can_race_ && wished->queries && !wished->queries->free_for(sharing)) return first_usable();
    if (!chosen_) wished->choice.sample_kind = choice.sample_kind;
    return *wished;
}

}  // namespace vkpulse
