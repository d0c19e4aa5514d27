#include "features/replace/replacements.h"

#include <algorithm>
#include <numeric>

#include "common/system.h"
#include "core/tracking.h"

namespace vkpulse {
namespace {

constexpr size_t kMostGrids = 4096;
constexpr std::string_view kOnlyReplayed = ", so no edit can be timed beside it";
// Each GPU would write the results, and mark them as done, on its own.
constexpr const char* kSpansGpus = "it runs on a group of GPUs";
constexpr const char* kOtherStage = "its substitute is for a stage that it does not have";
constexpr const char* kNotCompiled = "the driver refused to compile its substitute";

}  // namespace

uint32_t Turns::next(uint32_t count) {
    if (left_.empty()) {
        left_.resize(count);
        std::iota(left_.rbegin(), left_.rend(), 0);
        for (size_t i = count; shuffles_ && i > 1; --i) {
            std::swap(left_[i - 1], left_[static_cast<size_t>(random_fraction() * static_cast<double>(i))]);
        }
        shuffles_ = true;
    }
    const uint32_t turn = left_.back();
    left_.pop_back();
    return turn;
}

template <typename Build>
const std::vector<Replacement>& Replacements::built_for(OfKernel& known, const std::shared_ptr<const void>& owner,
                                                        const Build& build) {
    if (!known.built.contains(owner)) {
        if (owner) std::erase_if(known.built, [](const auto& entry) { return entry.first.expired(); });
        known.built[owner] = build();
    }
    return known.built[owner];
}

Replacements::Assignment Replacements::assign(const std::shared_ptr<ReplaceOrder>& order, const Variant& variant,
                                              const Grid& grid, Bindable bound, std::string_view label,
                                              bool skippable) {
    const std::scoped_lock lock(mutex_);
    if (!order->open) return {};
    if (order_ != order) start(order);

    OfKernel& known = kernels_[variant.kernel->identity];
    const std::shared_ptr saved = create_infos_.of(bound);
    protocol::ReplaceQuestion question = device_.capabilities.shaders;
    if (saved && saved->subgroup_size) question.subgroup_size = saved->subgroup_size->requiredSubgroupSize;
    if (!is_meant(known, variant, question, label)) return {};
    order->in_dispatches = true;
    // A dispatch that the GPU may skip is counted but not tried: it would pass for a very fast one.
    if (skippable) return {.meant = true};

    // Also without substitutes: an edit that cannot be timed here still gets its verdict.
    std::shared_ptr shape = order->checked ? checks.shape_of(variant, grid) : nullptr;
    const bool refused = order->checked && (!shape || shape->clearance == protocol::Clearance::Refused);
    if (refused || known.substitutes.empty()) return {.meant = true};

    const auto& built = built_for(known, saved, [&] { return build(known, *variant.kernel, saved.get()); });
    Assignment assignment{.meant = true, .replacements = built, .shape = std::move(shape)};
    if (order->applied) return assignment;
    if (assignment.replacements.empty() || (known.grids.size() == kMostGrids && !known.grids.contains(grid))) {
        return {.meant = true};
    }
    auto& [grid_trials, turns] = known.grids[grid];
    if (!grid_trials) grid_trials = std::make_shared<GridTrials>();
    assignment.grid_trials = grid_trials;
    std::ranges::rotate(assignment.replacements,
                        assignment.replacements.begin() + turns.next(assignment.replacements.size()));
    return assignment;
}

Replacements::Assignment Replacements::assign(const std::shared_ptr<ReplaceOrder>& order, Kernel& kernel,
                                              const BoundGraphics& bound, bool alpha_to_coverage,
                                              std::string_view label) {
    const std::scoped_lock lock(mutex_);
    if (!order->open) return {};
    if (order_ != order) start(order);

    OfKernel& known = kernels_[key_of(kernel, alpha_to_coverage)];
    protocol::ReplaceQuestion question = device_.capabilities.shaders;
    if (alpha_to_coverage) question.abilities |= protocol::ReplaceQuestion::kAlphaToCoverage;
    if (!is_meant(known, kernel.variant(Grid{}), question, label)) return {};
    order->in_draws = true;
    if (known.substitutes.empty()) return {.meant = true};
    return {true, built_for(known, graphics.owner_of(bound), [&] { return build(known, kernel, bound); })};
}

void Replacements::poll() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !order_) return;
    if (order_ == device_.session.replace_request.current()) return checks.report_applied(false);
    start(nullptr);
}

void Replacements::start(std::shared_ptr<ReplaceOrder> order) {
    order_ = std::move(order);
    kernels_.clear();
    noted_.clear();
    copies.clear();
    checks.start(order_);
}

void Replacements::note_once(const Kernel& kernel, std::string_view obstacle) {
    const std::scoped_lock lock(mutex_);
    if (order_ && noted_.emplace(kernel.id, obstacle).second) note_obstacle(kernel, obstacle);
}

void Replacements::note_untimed(const Kernel& kernel, std::string_view obstacle) {
    note_once(kernel, std::string(obstacle).append(kOnlyReplayed));
}

bool Replacements::is_meant(OfKernel& known, const Variant& variant, protocol::ReplaceQuestion question,
                            std::string_view label) {
    const auto [verdict, is_new] = known.verdicts.try_emplace(order_->by_shape ? variant.id : 0, false);
    if (!is_new) return verdict->second;
    question.variant = variant.id;
    question.needs_code = known.answered ? 0 : 1;
    std::optional answer = device_.session.replace_request.ask(*order_, fields({bytes_of(question), label}));
    if (!answer || !answer->meant) return false;
    verdict->second = true;
    if (std::exchange(known.answered, true)) return true;
    if (!answer->obstacle.empty()) note_obstacle(*variant.kernel, answer->obstacle);
    adopt(known, *variant.kernel, std::move(answer->substitutes));
    return true;
}

void Replacements::adopt(OfKernel& known, const Kernel& kernel, std::vector<Substitute> substitutes) {
    for (Substitute& substitute : substitutes) {
        auto& counters = known.counters.emplace_back();
        if (substitute.counter_bytes == 0) continue;
        counters = OwnBuffer::with_address(device_, substitute.counter_bytes);
        if (!counters) return note_obstacle(kernel, "the driver could not spare the memory for its counters");
        substitute.code[substitute.address_low] = static_cast<uint32_t>(counters->address);
        substitute.code[substitute.address_high] = static_cast<uint32_t>(counters->address >> 32);
    }
    for (Substitute& substitute : substitutes) {
        substitute.id = device_.stream.new_id();
        device_.stream.write(schema::Substitute{order_->id, substitute.id, kernel.id}, substitute.notes);
    }
    known.substitutes = std::move(substitutes);
}

std::vector<Replacement> Replacements::build(const OfKernel& known, const Kernel& kernel,
                                             const SavedCreateInfo* saved) {
    if (device_.capabilities.spans_gpus) {
        note_obstacle(kernel, kSpansGpus);
        return {};
    }
    if (saved == nullptr || !saved->obstacle.empty()) {
        note_obstacle(kernel, saved != nullptr ? saved->obstacle : "the layer does not know how it was made");
        return {};
    }
    std::vector<Replacement> replacements;
    for (size_t i = 0; i < known.substitutes.size(); ++i) {
        const Substitute& substitute = known.substitutes[i];
        if (substitute.stage != 0) {
            note_obstacle(kernel, kOtherStage);
            return {};
        }
        const bool on_copies = !substitute.outputs.empty();
        if (const char* untracked = on_copies ? Tracking::of(device_).obstacle : nullptr) {
            note_obstacle(kernel, untracked);
            return {};
        }
        const SavedCreateInfo info =
            on_copies ? copies.extend(*saved, substitute.output_set, substitute.outputs.size()) : *saved;
        if (!info.obstacle.empty()) {
            note_obstacle(kernel, std::string(info.obstacle).append(kOnlyReplayed));
            return {};
        }
        Shared<Bindable> bindable = create_infos_.build(info, substitute.code, substitute.entry_point);
        if (!bindable) {
            note_obstacle(kernel, kNotCompiled);
            return {};
        }
        replacements.push_back({substitute.id, known.counters[i], std::move(bindable)});
        if (!on_copies) continue;
        replacements.back().on_copies =
            std::make_shared<OutputLayout>(OutputLayout{info.layout, substitute.output_set, substitute.outputs});
    }
    return replacements;
}

std::vector<Replacement> Replacements::build(const OfKernel& known, const Kernel& kernel, const BoundGraphics& bound) {
    std::string obstacle = device_.capabilities.spans_gpus ? kSpansGpus : graphics.traits_of(bound).obstacle;
    std::vector<Replacement> replacements;
    for (size_t i = 0; i < known.substitutes.size() && obstacle.empty(); ++i) {
        const Substitute& substitute = known.substitutes[i];
        if (device_.pipelines.parts_of(kernel).find(static_cast<VkShaderStageFlagBits>(substitute.stage)) == nullptr) {
            obstacle = kOtherStage;
            break;
        }
        replacements.push_back({.substitute = substitute.id,
                                .counters = known.counters[i],
                                .graphics = graphics.build(bound, substitute),
                                .before_original = substitute.before_original,
                                .only_on_copies = substitute.only_on_copies});
        if (!replacements.back().graphics) obstacle = kNotCompiled;
    }
    if (obstacle.empty()) return replacements;
    note_obstacle(kernel, obstacle);
    return {};
}

void Replacements::note_obstacle(const Kernel& kernel, std::string_view obstacle) const {
    device_.stream.write(schema::Obstacle{order_->id, kernel.id}, obstacle);
}

}  // namespace vkpulse
