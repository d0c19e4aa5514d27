#include "swap/cast.h"

#include <algorithm>
#include <numeric>

#include "common/system.h"
#include "tracking/device.h"

namespace vkpulse {
namespace {

constexpr size_t kMostGrids = 4096;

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

Cast::Role Cast::role(const std::shared_ptr<SwapOrder>& order, const Variant& variant, const Grid& grid, Bindable bound,
                      std::string_view label) {
    const std::scoped_lock lock(mutex_);
    if (!order->open) return {};
    if (std::exchange(order_, order) != order) parts_.clear();

    Part& part = parts_[variant.kernel->identity];
    const auto [verdict, is_new] = part.verdicts.try_emplace(order->by_shape ? variant.id : 0, false);
    if (!is_new && !verdict->second) return {};
    const std::shared_ptr recipe = recipes_.of(bound);
    if (is_new) verdict->second = ask(part, variant, recipe.get(), label);
    if (!verdict->second || part.substitutes.empty()) return {.meant = verdict->second};

    if (!part.built.contains(recipe)) {
        if (recipe) std::erase_if(part.built, [](const auto& entry) { return entry.first.expired(); });
        part.built[recipe] = build(part, *variant.kernel, recipe.get());
    }
    Role role{.meant = true, .stand_ins = part.built[recipe]};
    if (role.stand_ins.empty() || (part.subjects.size() == kMostGrids && !part.subjects.contains(grid))) {
        return {.meant = true};
    }
    auto& [subject, turns] = part.subjects[grid];
    if (!subject) subject = std::make_shared<Subject>();
    role.subject = subject;
    std::ranges::rotate(role.stand_ins, role.stand_ins.begin() + turns.next(role.stand_ins.size()));
    return role;
}

void Cast::tend() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !order_ || order_ == device_.session.swap_desk.current()) return;
    parts_.clear();
    order_.reset();
}

bool Cast::ask(Part& part, const Variant& variant, const Recipe* recipe, std::string_view label) {
    protocol::SwapQuestion question = device_.capabilities.shaders;
    question.variant = variant.id;
    question.needs_code = part.answered ? 0 : 1;
    if (recipe != nullptr && recipe->subgroup_size)
        question.subgroup_size = recipe->subgroup_size->requiredSubgroupSize;
    std::optional answer = device_.session.swap_desk.ask(*order_, fields({bytes_of(question), label}));
    if (!answer || !answer->meant) return false;
    if (std::exchange(part.answered, true)) return true;
    if (!answer->obstacle.empty()) note_obstacle(*variant.kernel, answer->obstacle);
    adopt(part, *variant.kernel, std::move(answer->substitutes));
    return true;
}

void Cast::adopt(Part& part, const Kernel& kernel, std::vector<Substitute> substitutes) {
    for (Substitute& substitute : substitutes) {
        auto& counters = part.counters.emplace_back();
        if (substitute.counter_bytes == 0) continue;
        counters = Counters::create(device_, substitute.counter_bytes);
        if (!counters) return note_obstacle(kernel, "the driver could not spare the memory for its counters");
        substitute.code[substitute.address_low] = static_cast<uint32_t>(counters->address);
        substitute.code[substitute.address_high] = static_cast<uint32_t>(counters->address >> 32);
    }
    for (Substitute& substitute : substitutes) {
        substitute.id = device_.stream.new_id();
        device_.stream.write(schema::Substitute{order_->id, substitute.id, kernel.id}, substitute.notes);
    }
    part.substitutes = std::move(substitutes);
}

std::vector<StandIn> Cast::build(const Part& part, const Kernel& kernel, const Recipe* recipe) {
    // Each GPU would write the results, and mark them as done, on its own.
    if (device_.capabilities.spans_gpus) {
        note_obstacle(kernel, "it runs on a group of GPUs");
        return {};
    }
    if (recipe == nullptr || !recipe->obstacle.empty()) {
        note_obstacle(kernel, recipe != nullptr ? recipe->obstacle : "the layer does not know how it was made");
        return {};
    }
    std::vector<StandIn> stand_ins;
    for (size_t i = 0; i < part.substitutes.size(); ++i) {
        const Substitute& substitute = part.substitutes[i];
        Shared<Bindable> bindable = recipes_.build(*recipe, substitute.code, substitute.entry_point);
        if (!bindable) {
            note_obstacle(kernel, "the driver refused to compile its substitute");
            return {};
        }
        stand_ins.push_back({substitute.id, part.counters[i], std::move(bindable)});
    }
    return stand_ins;
}

void Cast::note_obstacle(const Kernel& kernel, std::string_view obstacle) const {
    device_.stream.write(schema::Obstacle{order_->id, kernel.id}, obstacle);
}

}  // namespace vkpulse
