#include "features/replace/pass_trials.h"

#include <algorithm>
#include <bit>

#include "core/device.h"

namespace vkpulse {
namespace {

constexpr size_t kMostRunsPerSubmit = 16;
constexpr uint32_t kMostCheckedPasses = 16;  // Of one size, in one command buffer.
// Of a command buffer that may be pending several times, none can be dropped before the program records it again.
constexpr size_t kMostKeptShadows = 256;
constexpr VkDeviceSize kMostPictureBytes = 512 << 20;

}  // namespace

void PassTrials::poll() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !order_ || order_->open) return;
    order_.reset();
    progress_.clear();
    copies_.clear();
}

std::shared_ptr<Rerecording> PassTrials::prepare(DrawShadows& recorded, uint32_t family) {
    const std::scoped_lock lock(mutex_);
    if (recorded.order != device_.session.replace_request.current() || !device_.shadows_allowed) return nullptr;
    if (std::exchange(order_, recorded.order) != recorded.order) progress_.clear();
    if (recorded.shadows.size() >= kMostKeptShadows) return nullptr;

    auto shadow = std::make_shared<Rerecording>(device_);
    std::vector<Plan> plans;
    std::map<const Progress*, Seen> seen;
    runs_ = 0;
    for (const LoggedPass& pass : recorded.passes) {
        Plan plan{.pass = &pass};
        for (const DrawNote* draw : pass.meant) {
            const uint64_t execution = ++order_->executions;
            if (draw->replacements.empty()) continue;
            if (!pass.obstacle.empty()) {
                replacements_.note_once(*draw->kernel, pass.obstacle);
                continue;
            }
            const VkExtent2D size = pass.note->rendering.renderArea.extent;
            if (size.width == 0 || size.height == 0) continue;
            const Variant& variant = draw->kernel->variant({size.width, size.height, 1});
            Progress& progress = progress_[{draw->key, variant.id}];
            const Target target{recorded, *draw, variant, progress, seen[&progress], execution};
            if (order_->checked) plan_check(target, plan, *shadow);
            if (!order_->applied) plan_trial(target, plan);
        }
        if (!plan.on_copies.empty() || !plan.chosen.empty()) plans.push_back(std::move(plan));
    }
    if (plans.empty()) return nullptr;

    const auto is_alike = [&](const auto& earlier) {
        return earlier->trials.empty() && earlier->applied == shadow->applied;
    };
    if (runs_ == 0 && !recorded.shadows.empty() && is_alike(recorded.shadows.back())) return recorded.shadows.back();
    // Unless it is for simultaneous use, the program has seen its earlier submits end.
    if ((recorded.usage & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) == 0) recorded.shadows.clear();
    if (shadow->begin(family, recorded.usage)) {
        record(*log_of(recorded.recording), plans, *shadow);
        if (shadow->end()) return recorded.shadows.emplace_back(std::move(shadow));
    }
    device_.note_no_resources();
    return nullptr;
}

std::string_view PassTrials::find_copies(Plan& plan) {
    if (!plan.pass->no_copies.empty()) return plan.pass->no_copies;
    if (!plan.copies) plan.copies = copies_.set_for(*plan.pass->note);
    return plan.copies ? "" : "there is too little memory to spare for copies of its attachments";
}

// A buffer lasts as long as any shadow that names it, so one that has been read is used again.
bool PassTrials::find_buffer(const std::shared_ptr<PictureCheck>& check) {
    std::erase_if(checks_, [](const auto& earlier) { return earlier.expired(); });
    const VkDeviceSize bytes = check->pictures.bytes();
    VkDeviceSize total = bytes;
    for (std::weak_ptr<PictureCheck>& holder : checks_) {
        const std::shared_ptr earlier = holder.lock();
        if (!earlier) continue;
        total += earlier->pictures.buffer->bytes;
        if (!earlier->is_read || earlier->pictures.buffer->bytes < bytes) continue;
        check->pictures.buffer = earlier->pictures.buffer;
        holder = check;
        return true;
    }
    if (total <= kMostPictureBytes) check->pictures.buffer = OwnBuffer::mapped(device_, bytes);
    if (check->pictures.buffer) checks_.push_back(check);
    return check->pictures.buffer != nullptr;
}

// What a pipeline draws changes as the program goes on, so a pass is checked again each time its count has doubled.
void PassTrials::plan_check(const Target& target, Plan& plan, Rerecording& shadow) {
    const uint32_t place = target.seen.passes++;
    if (place >= kMostCheckedPasses) return;
    std::vector<uint64_t>& executions = target.progress.executions;
    executions.resize(std::max<size_t>(executions.size(), place + 1));
    const Grid grid{place, 0, static_cast<uint32_t>(std::bit_width(++executions[place]))};
    const std::shared_ptr shape = replacements_.checks.shape_of(target.variant, grid);
    const size_t edit = target.draw.replacements.size() - 1;
    if (shape && shape->passed() && order_->applied) {
        plan.chosen[target.draw.key] = edit;
        shadow.applied.push_back(shape);
    }
    if (!shape || !shape->unchecked() || shape->under_way || runs_ >= kMostRunsPerSubmit) return;

    std::string_view obstacle = find_copies(plan);
    std::shared_ptr<PictureCheck> check;
    if (obstacle.empty()) {
        check = std::make_shared<PictureCheck>(Pictures(device_, *plan.pass->note), target.variant, grid, shape);
        obstacle = check->pictures.obstacle;
    }
    if (obstacle.empty() && !find_buffer(check)) {
        // A later run of the pass can have the buffer of a check that is still open.
        if (!checks_.empty() && check->pictures.bytes() <= kMostPictureBytes) return;
        obstacle = "there is too little memory to spare for reading its attachments back";
    }
    if (!obstacle.empty()) return replacements_.checks.check(target.variant, grid, {}, obstacle);
    const std::shared_ptr trial = Trial::create(target.recorded.recording.pool, {}, nullptr, target.variant.id, {});
    if (!trial) return device_.note_no_resources();
    plan.on_copies.push_back({{trial, target.execution, check}, target.draw.key, edit});
    ++runs_;
}

// All passes of a submit have the same turn, so that a program with one frame has them all counted.
void PassTrials::plan_trial(const Target& target, Plan& plan) {
    std::optional<uint32_t>& turn = target.seen.turn;
    const bool is_wanted =
        order_->nth > 0 ? target.execution == order_->nth : turn || target.progress.submits < order_->trials_per_grid;
    if (!is_wanted || runs_ >= kMostRunsPerSubmit) return;

    const std::vector<Replacement>& replacements = target.draw.replacements;
    const std::string_view no_copies = find_copies(plan);
    if (!no_copies.empty()) {
        const Kernel& kernel = *target.draw.kernel;
        // The check gives the same reason.
        if (replacements.front().only_on_copies)
            return order_->checked ? void() : replacements_.note_once(kernel, no_copies);
        if (plan.in_place.trial) return;
        if (replacements.front().before_original && (plan.pass->has_query || target.draw.writes_memory)) {
            return replacements_.note_once(
                kernel, plan.pass->has_query
                            ? "it can discard, and a query of the program's would count its probes' draws"
                            : "it can discard, and its probes' draws would repeat another stage's writes to memory");
        }
    }
    if (!turn) {
        turn = target.progress.turns.next(replacements.size());
        ++target.progress.submits;
    }
    const std::shared_ptr trial =
        Trial::create(target.recorded.recording.pool, replacements[*turn], nullptr, target.variant.id, {});
    if (!trial) return device_.note_no_resources();
    ++runs_;
    if (no_copies.empty()) return plan.on_copies.push_back({{trial, target.execution}, target.draw.key, *turn});
    plan.in_place = {trial, target.execution};
    plan.chosen[target.draw.key] = *turn;
}

void PassTrials::record(const CommandLog& log, const std::vector<Plan>& plans, Rerecording& shadow) {
    const std::span commands(log.commands);
    size_t done = 0;
    for (const Plan& plan : plans) {
        const LoggedPass& pass = *plan.pass;
        const std::span inside = commands.subspan(pass.first, pass.end - pass.first);
        shadow.record(commands.subspan(done, pass.first - done));
        done = pass.end;
        if (plan.copies) shadow.attachments.push_back(plan.copies);

        for (const Run& run : plan.on_copies) {
            const Trial& trial = *shadow.trials.emplace_back(run.placed).trial;
            const auto on_copies = [&](const Rerecording::Chosen& chosen) {
                shadow.record(inside, chosen, plan.copies.get());
                shadow.record_state(commands.first(pass.first));
            };
            if (const auto& check = run.placed.check) {
                trial.record_before(shadow.handle);
                const std::array<Rerecording::Chosen, Pictures::kRuns> ways{
                    {{}, {{run.key, run.turn}}, {{run.key, Rerecording::kLeftOut}}}};
                for (size_t way = 0; way < ways.size(); ++way) {
                    plan.copies->fill(shadow.handle, *pass.note);
                    on_copies(ways[way]);
                    check->pictures.record_copy(shadow.handle, *plan.copies, static_cast<Pictures::Run>(way));
                }
            } else {
                plan.copies->fill(shadow.handle, *pass.note);
                trial.record_before(shadow.handle);
                on_copies({{run.key, run.turn}});
            }
            trial.record_after(shadow.handle);
        }

        if (plan.in_place.trial) shadow.trials.emplace_back(plan.in_place).trial->record_before(shadow.handle);
        shadow.record(inside, plan.chosen);
        if (plan.in_place.trial) plan.in_place.trial->record_after(shadow.handle);
    }
    shadow.record(commands.subspan(done));
}

}  // namespace vkpulse
