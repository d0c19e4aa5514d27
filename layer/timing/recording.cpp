#include "timing/recording.h"

#include <algorithm>

#include "capture/trigger.h"
#include "common/system.h"

namespace vkpulse {

using schema::Op;

namespace {

bool inherits_condition(const VkCommandBufferInheritanceInfo* info) {
    if (info == nullptr) return false;
    const auto* inherited = find_in_chain<VkCommandBufferInheritanceConditionalRenderingInfoEXT>(
        info->pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_CONDITIONAL_RENDERING_INFO_EXT);
    return inherited != nullptr && inherited->conditionalRenderingEnable == VK_TRUE;
}

}  // namespace

constinit Immortal<HandleMap<Recording*, 14>> Recording::by_handle;

Recording::Recording(CommandPool& pool, VkCommandBuffer buffer, VkCommandBufferLevel level)
    : device(pool.device), handle_(buffer), tracks_(pool, buffer, level), tag_(combine(handle_bits(buffer), now_ns())) {
    const bool dispatches = (pool.family.flags & VK_QUEUE_COMPUTE_BIT) != 0;
    if (device.swaps && dispatches && !pool.left_alone) swap_twins_ = std::make_unique<SwapTwins>(pool, level);
    by_handle->set(buffer, this);
}

Recording::~Recording() {
    tracks_.conclude(ran_shaders_, script_.steps());
    by_handle->take(handle_);
}

VkResult Recording::begin(const VkCommandBufferBeginInfo& info) {
    drop_if_unfinished();
    tracks_.conclude(ran_shaders_, script_.steps());
    const VkResult result = tracks_.begin(info);

    script_.clear();
    secondaries_.clear();
    markers_.clear();
    compute_ = ray_tracing_ = {};
    bound_ = {};
    repetition_.end();
    final_at_.reset();
    open_scopes_ = 0;
    own_at_rest_ = false;
    unfinished_ = true;
    const VkCommandBufferInheritanceInfo* inherited = tracks_.is_primary() ? nullptr : info.pInheritanceInfo;
    inherits_statistics_ = inherited != nullptr && inherited->pipelineStatistics != 0;
    std::fill_n(pushed_.begin(), std::exchange(pushed_words_, 0), 0);
    ran_shaders_ = suspending_ = has_passes_ = starts_by_resuming_ = pass_began_elsewhere_ = false;
    in_pass_ = tracks_.continues_pass();
    instrumented_ = std::ranges::any_of(tracks_.all(), &Track::timed);
    if (swap_twins_) {
        guarded([&] { swap_twins_->begin(info, result == VK_SUCCESS ? device.session.swap_desk.current() : nullptr); });
    }
    has_twins_ = tracks_.has_twins() || (swap_twins_ && !swap_twins_->all().empty());
    set_conditional(inherits_condition(inherited));
    ++tag_;

    least_want_answered_ = kAnswersNoWant;
    const Budget& budget = device.session.budget;
    if (budget.samples() && (instrumented_ || tracks_.bracketing() != nullptr)) {
        const int64_t bracket = device.costs.stamps(3) + device.costs.lost_overlap(2) + device.costs.timed_batch;
        affordable_brackets_ = tracks_.brackets_may_stay() ? 0 : budget.credit(Purse::Rare) / bracket;
        least_want_answered_ = static_cast<uint8_t>(affordable_brackets_ > 0 ? Want::IfAffordable : Want::Always);
    }
    return result;
}

VkResult Recording::end() {
    unfinished_ = false;
    guarded([this] { script_.flush_draws(); });
    script_hash_ = hash_bytes(script_.ops().data(), script_.ops().size_bytes());
    unreported_cost_ +=
        (script_.steps() * Costs::kCountedStep) + (std::exchange(twin_commands_, 0) * Costs::kTwinCommand);
    if (swap_twins_) swap_twins_->end();
    return tracks_.end(script_.steps(), in_pass_, ends_with_final_command());
}

void Recording::drop_if_unfinished() {
    if (!std::exchange(unfinished_, false)) return;
    if (swap_twins_) swap_twins_->free_unfinished();
    tracks_.free_unfinished_twins();
}

VkResult Recording::reset(VkCommandBufferResetFlags flags) {
    drop_if_unfinished();
    if (swap_twins_) swap_twins_->free();
    return tracks_.reset(flags);
}

void Recording::free_twins() {
    drop_if_unfinished();
    if (swap_twins_) swap_twins_->free();
    tracks_.free_twins();
}

// A conditional dispatch is a variant of its own, which only the long way looks up.
void Recording::set_conditional(bool conditional) {
    conditional_ = conditional;
    only_counts_ = !instrumented_ && !has_twins_ && !marks_work_ && !conditional;
    repetition_.end();
}

VkCommandBuffer Recording::only_buffer() {
    end_invocation_queries();
    if (swap_twins_) swap_twins_->abandon();
    return tracks_.only().handle;
}

Recording::Work Recording::command(std::string_view title, schema::KernelKind kind, uint64_t bytes) {
    bool timed = false;
    guarded([&] {
        const Grid size{static_cast<uint32_t>(bytes), static_cast<uint32_t>(bytes >> 32)};
        timed = add_work(Op::Work, device.catalog.command(title, kind).variant(size));
        if (bytes > 0) script_.bytes(bytes);
    });
    return Work(timed ? this : nullptr);
}

void Recording::before_work(Variant& variant, bool wanted, bool skippable) {
    // One answer for each recording is enough.
    wanted = wanted && variant.bracketed_in.load(std::memory_order_relaxed) != tag_;
    if (wanted) {
        variant.bracketed_in.store(tag_, std::memory_order_relaxed);
        if (--affordable_brackets_ <= 0) least_want_answered_ = static_cast<uint8_t>(Want::Always);
    }
    // Two statistics queries cannot be active together, and a command that the layer does not know may begin one.
    skippable &=
        device.capabilities.frames.statistics && open_scopes_ == 0 && !inherits_statistics_ && device.twins_allowed;
    const Track* bracketing = tracks_.bracketing();
    for (Track& track : tracks_.all()) {
        track.before_work(script_.steps(), variant,
                          wanted && (&track == bracketing || track.choice.level == Level::Each), skippable);
    }
}

void Recording::end_invocation_queries() {
    for (Track& track : tracks_.all()) track.end_invocation_query();
}

void Recording::reset_queries_before_pass(VkQueryPool pool, uint32_t first, uint32_t count) {
    guarded([this] { boundary(); });
    forward(&DeviceTable::CmdResetQueryPool, pool, first, count);
    guarded([this] {
        for (Track& track : tracks_.all()) track.after_reset(script_.steps());
    });
}

void Recording::after_work() {
    if (swap_twins_) swap_twins_->after_dispatch();
    guarded([this] {
        for (Track& track : tracks_.all()) track.after_work(script_.steps());
    });
}

void Recording::mark(const Variant& variant) {
    markers_.push_back(in_pass_ ? 0 : device.trigger->mark(*this, *variant.kernel));
}

void Recording::boundary() {
    for (Track& track : tracks_.all()) track.boundary(script_.steps());
}

void Recording::after_event_wait() {
    if (in_pass_) return;
    guarded([this] {
        for (Track& track : tracks_.all()) track.after_event_wait(script_.steps());
    });
}

void Recording::begin_pass(const Attachments& attachments, VkExtent2D extent, VkRenderingFlags flags) {
    if ((flags & VK_RENDERING_RESUMING_BIT) == 0) {
        guarded([&] { enter_pass(device.catalog.pass(attachments, extent, script_.label())); });
        end_invocation_queries();
    } else if (!has_passes_) {
        starts_by_resuming_ = pass_began_elsewhere_ = true;
    }
    suspending_ = (flags & VK_RENDERING_SUSPENDING_BIT) != 0;
    has_passes_ = in_pass_ = true;
}

// Like a render pass, it allows no query reset inside.
void Recording::begin_video_coding() {
    guarded([this] { enter_pass(device.catalog.command("video coding", schema::KernelKind::Other)); });
    end_invocation_queries();
    suspending_ = false;
    has_passes_ = in_pass_ = true;
}

void Recording::enter_pass(Kernel& kernel) {
    ran_shaders_ = true;
    boundary();
    add_work(Op::Pass, kernel.variant(Grid{}));
}

void Recording::after_pass() {
    in_pass_ = suspending_;
    rest_own_if_given_up();
    guarded([this] {
        script_.flush_draws();
        if (in_pass_) return;
        const bool resumed = std::exchange(pass_began_elsewhere_, false);
        for (Track& track : tracks_.all()) {
            resumed ? track.after_resumed_pass(script_.steps()) : track.after_work(script_.steps());
        }
        boundary();
    });
}

void Recording::begin_label(const char* text) {
    guarded([&] { script_.begin_label(text != nullptr ? text : ""); });
}

void Recording::end_label() {
    guarded([this] { script_.end_label(); });
}

// One call for each secondary, so that its timestamps can be copied before it runs again.
void Recording::execute(std::span<const VkCommandBuffer> secondaries) {
    end_invocation_queries();
    for (VkCommandBuffer secondary : secondaries) execute(of(secondary));
}

bool Recording::has_open_scope() const {
    return open_scopes_ > 0 || conditional_ || (!tracks_.is_primary() && script_.has_open_label());
}

// The secondary that it lacks may have resumed or suspended a pass, and later commands would not fit.
// Unlike a twin it has to be ended, so it goes on to the end of what is open in it.
void Recording::rest_own_if_given_up() {
    if (own_at_rest_ || tracks_.own().usable || has_open_scope()) return;
    own_at_rest_ = true;
    if (in_pass_) return;
    // It may never be ended, and will miss the program's barriers: see CommandPool::free_unfinished_twin.
    device.next.barrier(handle_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                        VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
}

void Recording::execute(Recording& secondary) {
    const std::array<Track*, 3> pairs = tracks_.pair_with(secondary.tracks_, has_open_scope());
    const bool inside_pass = secondary.tracks_.continues_pass();
    if (!inside_pass) rest_own_if_given_up();
    const bool open_before = !inside_pass && !in_pass_ && !secondary.starts_by_resuming_;
    if (secondary.has_passes_) {
        starts_by_resuming_ |= !has_passes_ && secondary.starts_by_resuming_;
        has_passes_ = true;
        in_pass_ = pass_began_elsewhere_ = secondary.in_pass_;
    }
    const bool ends_outside = !inside_pass && !in_pass_ && (has_passes_ || secondary.script_.steps() > 0);
    const bool open_after = ends_outside && !secondary.ends_with_final_command();
    const uint32_t before = script_.steps();
    guarded([&] {
        script_.append(secondary.script_);
        markers_.insert(markers_.end(), secondary.markers_.begin(), secondary.markers_.end());
        if (secondaries_.empty() || secondaries_.back() != &secondary) secondaries_.push_back(&secondary);
    });
    ran_shaders_ |= secondary.ran_shaders_;
    if (secondary.ends_with_final_command()) may_be_final();
    if (swap_twins_ && !secondary.swap_twins_) swap_twins_->abandon();
    if (swap_twins_ && secondary.swap_twins_) {
        const Track& plain = secondary.tracks_.own();
        const bool shares = secondary.tracks_.repeatable() && plain.usable && !plain.timed();
        if (!guarded([&] { swap_twins_->execute(*secondary.swap_twins_, shares ? plain.handle : nullptr); }))
            swap_twins_->abandon();
    }

    for (size_t i = 0; i < tracks_.all().size(); ++i) {
        Track& ours = tracks_.all()[i];
        const Track* theirs = pairs[i];
        if (theirs == nullptr) continue;
        if (open_before && secondary.script_.steps() > 0 && theirs->choice.level != Level::Each) {
            guarded([&] { ours.before_untimed_secondary(before); });
        }
        device.next.CmdExecuteCommands(ours.handle, 1, &theirs->handle);
        guarded([&] {
            if (theirs->probes) ours.adopt(*theirs, before, secondary.tracks_.repeatable(), open_after);
            if (!theirs->probes && script_.steps() > before) ours.note_untimed_work(script_.steps());
            if (ends_outside) ours.after_secondary(script_.steps(), open_after);
        });
    }
}

void Recording::count_use() {  // NOLINT(misc-no-recursion): secondaries nest.
    tracks_.count_use();
    device.costs.upkeep_of_call += std::exchange(unreported_cost_, 0);
    for (Recording* secondary : secondaries_) secondary->count_use();
}

}  // namespace vkpulse
