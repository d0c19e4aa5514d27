#include "core/recording.h"

#include <algorithm>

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

Recording::Recording(CommandPool& owner, VkCommandBuffer command_buffer, VkCommandBufferLevel level)
    : device(owner.device),
      handle_(command_buffer),
      lookups_until_probe_(1 + static_cast<int32_t>(random_fraction() * kCommandsPerProbe)),
      shadow_commands_until_probe_(lookups_until_probe_),
      shadows_(owner.shadows, level),
      versions_(owner, shadows_, command_buffer, level),
      tag_(combine(handle_bits(command_buffer), now_ns())),
      pool(owner) {
    device.features.each([this](DeviceFeature& feature) { feature.command_buffer_created(*this); });
    by_handle->set(command_buffer, this);
}

Recording::~Recording() {
    versions_.conclude(ran_shaders_, command_list_.steps());
    by_handle->take(handle_);
}

VkResult Recording::begin(const VkCommandBufferBeginInfo& info) {
    const Probe probe(device.upkeep);
    drop_if_unfinished();
    versions_.conclude(ran_shaders_, command_list_.steps());
    shadows_.clear();
    const VkResult result = versions_.begin(info);

    command_list_.clear();
    secondaries_.clear();
    compute_ = ray_tracing_ = {};
    bound_ = {};
    graphics = {};
    repetition_.end();
    final_at_.reset();
    open_scopes_ = 0;
    own_at_rest_ = false;
    unfinished_ = true;
    const VkCommandBufferInheritanceInfo* inherited = versions_.is_primary() ? nullptr : info.pInheritanceInfo;
    inherits_statistics_ = inherited != nullptr && inherited->pipelineStatistics != 0;
    std::fill_n(pushed_.begin(), std::exchange(pushed_words_, 0), 0);
    ran_shaders_ = suspending_ = has_passes_ = starts_by_resuming_ = pass_began_elsewhere_ = false;
    in_pass_ = versions_.continues_pass();
    instrumented_ = std::ranges::any_of(versions_.all(), &TimedVersion::timed);
    watched_ = false;
    features.each([&](RecordingFeature& feature) {
        guarded([&] { watched_ |= feature.recording_begun(info, result == VK_SUCCESS); });
    });
    has_shadows_ = !shadows_.all().empty();
    set_conditional(inherits_condition(inherited));
    ++tag_;

    least_bracketed_ = kBracketsNothing;
    const Budget& budget = device.session.budget;
    if (budget.samples() && (instrumented_ || versions_.bracketing() != nullptr)) {
        const int64_t bracket = device.costs.stamps(3) + device.costs.lost_overlap(2) + device.costs.timed_batch;
        affordable_brackets_ = versions_.brackets_may_stay() ? 0 : budget.credit(SampleKind::Rare) / bracket;
        least_bracketed_ = static_cast<uint8_t>(affordable_brackets_ > 0 ? Priority::IfAffordable : Priority::Always);
    }
    return result;
}

VkResult Recording::end() {
    const Probe probe(device.upkeep);
    unfinished_ = false;
    guarded([this] { command_list_.flush_draws(); });
    command_list_hash_ = hash_bytes(command_list_.ops().data(), command_list_.ops().size_bytes());
    unreported_cost_ += command_list_.steps() * Costs::kCountedStep;
    // No sample pays for recording timestamps that wait to be picked.
    if (versions_.offers_choice()) {
        for (const TimedVersion& shadow : versions_.shadows())
            unreported_cost_ += shadow.queries ? shadow.queries->stamps.size() * device.costs.shadow_command : 0;
    }
    features.tell(&RecordingFeature::recording_ended);
    return versions_.end(command_list_.steps(), in_pass_, ends_with_final_command());
}

void Recording::drop_if_unfinished() {
    if (std::exchange(unfinished_, false)) shadows_.free_unfinished();
}

VkResult Recording::reset(VkCommandBufferResetFlags flags) {
    drop_if_unfinished();
    if (!shadows_.reset(flags)) free_shadows();
    features.tell(&RecordingFeature::recording_discarded);
    return device.next.ResetCommandBuffer(handle_, flags);
}

void Recording::free_shadows() {
    drop_if_unfinished();
    shadows_.free();
    versions_.forget_shadows();
    features.tell(&RecordingFeature::recording_discarded);
}

// A conditional dispatch is a variant of its own, which only the long way looks up.
void Recording::set_conditional(bool conditional) {
    conditional_ = conditional;
    only_counts_ = !instrumented_ && !has_shadows_ && !watched_ && !conditional;
    repetition_.end();
}

VkCommandBuffer Recording::only_command_buffer() {
    end_invocation_queries();
    return versions_.only().handle;
}

Recording::Work Recording::command(std::string_view title, schema::KernelKind kind, uint64_t bytes) {
    bool timed = false;
    guarded([&] {
        const Grid size{static_cast<uint32_t>(bytes), static_cast<uint32_t>(bytes >> 32)};
        timed = add_work(Op::Work, device.catalog.command(title, kind).variant(size));
        if (bytes > 0) command_list_.bytes(bytes);
    });
    return Work(timed ? this : nullptr);
}

Variant& Recording::new_variant(Kernel& kernel, const Grid& grid, std::span<const uint32_t> pushed) {
    const Probe probe(device.upkeep);
    return kernel.variant(grid, pushed);
}

void Recording::end_probe(int64_t took, Price& price, int32_t& until_probe) {
    const int64_t before = now_ns();
    const int64_t reading_clock = now_ns() - before;
    price.learn(took - reading_clock);
    unreported_cost_ += kCommandsPerProbe * price;
    until_probe = kCommandsPerProbe;
}

void Recording::before_work(Variant& variant, bool wanted, bool skippable) {
    // A variant needs only one bracket in each recording.
    wanted = wanted && variant.bracketed_in.load(std::memory_order_relaxed) != tag_;
    if (wanted) {
        variant.bracketed_in.store(tag_, std::memory_order_relaxed);
        if (--affordable_brackets_ <= 0) least_bracketed_ = static_cast<uint8_t>(Priority::Always);
    }
    // Two statistics queries cannot be active together, and a command that the layer does not know may begin one.
    skippable &=
        device.capabilities.frames.statistics && open_scopes_ == 0 && !inherits_statistics_ && device.shadows_allowed;
    skippable &= !conditional_ || device.capabilities.statistics_follow_conditions;
    const TimedVersion* bracketing = versions_.bracketing();
    for (TimedVersion& version : versions_.all()) {
        version.before_work(command_list_.steps(), variant,
                            wanted && (&version == bracketing || version.choice.level == Level::Each), skippable);
    }
}

void Recording::end_invocation_queries() {
    for (TimedVersion& version : versions_.all()) version.end_invocation_query();
}

void Recording::reset_queries_before_pass(VkQueryPool pool, uint32_t first, uint32_t count) {
    guarded([this] { boundary(); });
    forward(&DeviceTable::CmdResetQueryPool, pool, first, count);
    guarded([this] {
        for (TimedVersion& version : versions_.all()) version.after_reset(command_list_.steps());
    });
}

void Recording::after_work() {
    if (watched_) features.tell(&RecordingFeature::after_dispatch);
    guarded([this] {
        for (TimedVersion& version : versions_.all()) version.after_work(command_list_.steps());
    });
}

void Recording::announce_work(const Variant& variant) {
    features.each([&](RecordingFeature& feature) { feature.before_work(variant, in_pass_); });
}

void Recording::announce_dispatch(const Variant& variant, const Grid& grid) {
    features.tell(&RecordingFeature::before_dispatch, variant, grid);
}

void Recording::boundary() {
    for (TimedVersion& version : versions_.all()) version.boundary(command_list_.steps());
}

void Recording::after_event_wait() {
    if (in_pass_) return;
    guarded([this] {
        for (TimedVersion& version : versions_.all()) version.after_event_wait(command_list_.steps());
    });
}

void Recording::begin_pass(const Attachments& attachments, VkExtent2D extent, VkRenderingFlags flags) {
    if ((flags & VK_RENDERING_RESUMING_BIT) == 0) {
        guarded([&] { enter_pass(device.catalog.pass(attachments, extent, command_list_.label())); });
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
        command_list_.flush_draws();
        if (in_pass_) return;
        const bool resumed = std::exchange(pass_began_elsewhere_, false);
        for (TimedVersion& version : versions_.all()) {
            resumed ? version.after_resumed_pass(command_list_.steps()) : version.after_work(command_list_.steps());
        }
        boundary();
    });
}

void Recording::begin_label(const char* text) {
    guarded([&] { command_list_.begin_label(text != nullptr ? text : ""); });
}

void Recording::end_label() {
    guarded([this] { command_list_.end_label(); });
}

// One call for each secondary, so that its timestamps can be copied before it runs again.
void Recording::execute(std::span<const VkCommandBuffer> secondaries) {
    end_invocation_queries();
    for (VkCommandBuffer secondary : secondaries) execute(of(secondary));
}

bool Recording::has_open_scope() const {
    return open_scopes_ > 0 || conditional_ || (!versions_.is_primary() && command_list_.has_open_label());
}

// The program's own lacks a secondary, which may have resumed or suspended a pass, and later commands would not fit.
// Unlike a shadow it has to be ended, so it goes on to the end of what is open in it.
void Recording::rest_own_if_given_up() {
    if (own_at_rest_ || versions_.own().usable || has_open_scope()) return;
    own_at_rest_ = true;
    if (in_pass_) return;
    // It may never be ended, and will miss the program's barriers: see Shadows::free_unfinished.
    device.next.barrier(handle_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                        VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
}

void Recording::execute(Recording& secondary) {
    const std::array<TimedVersion*, 3> pairs = versions_.pair_with(secondary.versions_, has_open_scope());
    const bool inside_pass = secondary.versions_.continues_pass();
    if (!inside_pass) rest_own_if_given_up();
    const bool open_before = !inside_pass && !in_pass_ && !secondary.starts_by_resuming_;
    if (secondary.has_passes_) {
        starts_by_resuming_ |= !has_passes_ && secondary.starts_by_resuming_;
        has_passes_ = true;
        in_pass_ = pass_began_elsewhere_ = secondary.in_pass_;
    }
    const bool ends_outside = !inside_pass && !in_pass_ && (has_passes_ || secondary.command_list_.steps() > 0);
    const bool open_after = ends_outside && !secondary.ends_with_final_command();
    const uint32_t before = command_list_.steps();
    guarded([&] {
        command_list_.append(secondary.command_list_);
        if (secondaries_.empty() || secondaries_.back() != &secondary) secondaries_.push_back(&secondary);
    });
    ran_shaders_ |= secondary.ran_shaders_;
    if (secondary.ends_with_final_command()) may_be_final();
    features.tell(&RecordingFeature::secondary_executed, secondary);

    for (size_t i = 0; i < versions_.all().size(); ++i) {
        TimedVersion& ours = versions_.all()[i];
        const TimedVersion* theirs = pairs[i];
        if (theirs == nullptr) continue;
        if (open_before && secondary.command_list_.steps() > 0 && theirs->choice.level != Level::Each) {
            guarded([&] { ours.before_untimed_secondary(before); });
        }
        device.next.CmdExecuteCommands(ours.handle, 1, &theirs->handle);
        guarded([&] {
            if (theirs->queries) ours.adopt(*theirs, before, secondary.versions_.repeatable(), open_after);
            if (!theirs->queries && command_list_.steps() > before) ours.note_untimed_work(command_list_.steps());
            if (ends_outside) ours.after_secondary(command_list_.steps(), open_after);
        });
    }
}

void Recording::count_use() {  // NOLINT(misc-no-recursion): secondaries nest.
    versions_.count_use();
    device.upkeep.add_to_call(std::exchange(unreported_cost_, 0));
    for (Recording* secondary : secondaries_) secondary->count_use();
}

}  // namespace vkpulse
