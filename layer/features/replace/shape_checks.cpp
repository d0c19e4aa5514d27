#include "features/replace/shape_checks.h"

#include <sys/stat.h>

#include <utility>

#include "core/device.h"
#include "format/shader_schema.h"

namespace vkpulse {
namespace {

constexpr size_t kMostCheckedShapes = 4096;

}  // namespace

void ShapeChecks::start(std::shared_ptr<ReplaceOrder> order) {
    report_applied(true);
    const std::scoped_lock lock(mutex_);
    order_ = std::move(order);
    by_id_.clear();
    shapes_.clear();
    unchecked_ = 0;
}

std::shared_ptr<CheckedShape> ShapeChecks::find(const Variant& variant, const Grid& grid) {
    const std::scoped_lock lock(mutex_);
    const auto found = shapes_.find({variant.id, grid});
    return found != shapes_.end() ? found->second : nullptr;
}

std::shared_ptr<CheckedShape> ShapeChecks::shape_of(const Variant& variant, const Grid& grid) {
    if (std::shared_ptr known = find(variant, grid)) return known;
    std::unique_lock lock(mutex_);
    if (shapes_.size() == kMostCheckedShapes) return nullptr;
    auto shape = std::make_shared<CheckedShape>();
    shape->id = device_.stream.new_id();
    shape->variant = variant.id;
    shapes_[{variant.id, grid}] = shape;
    ++unchecked_;
    by_id_[shape->id] = shape.get();
    lock.unlock();
    ask(*shape, grid, {}, {});
    return shape;
}

bool ShapeChecks::is_unchecked(const Variant& variant, const Grid& grid) {
    const std::shared_ptr shape = find(variant, grid);
    return shape && shape->unchecked();
}

bool ShapeChecks::settled() {
    const std::scoped_lock lock(mutex_);
    return !shapes_.empty() && unchecked_ == 0;
}

void ShapeChecks::check(const Variant& variant, const Grid& grid, const std::string& file, std::string_view refusal) {
    const std::shared_ptr shape = find(variant, grid);
    if (!shape || !shape->unchecked()) return;
    device_.stream.notice("The program stood still while an edited shader was checked, which shows as idle time.");
    ask(*shape, grid, file, refusal);
}

void ShapeChecks::ask(const CheckedShape& shape, const Grid& grid, const std::string& file, std::string_view refusal) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr order = order_;
    lock.unlock();
    if (!order) return;

    protocol::ReplaceQuestion head = device_.capabilities.shaders;
    head.variant = shape.variant;
    protocol::ShapeQuestion about{0, shape.id, grid[0], grid[1], grid[2]};
    if (struct stat status{}; !file.empty() && stat(file.c_str(), &status) == 0) about.size = status.st_size;
    if (!file.empty() && about.size == 0) refusal = "the lifted dispatch's file is gone";
    const std::optional decisions = device_.session.replace_request.ask_about_shape(
        *order, fields({bytes_of(head), {}, bytes_of(about), refusal}), file);

    lock.lock();
    if (!decisions || order != order_) return;
    for (const ShapeDecision& decision : *decisions) {
        // One of another device's stays unchecked, until that device asks.
        const auto found = by_id_.find(decision.shape);
        if (found == by_id_.end() || !found->second->unchecked()) continue;
        CheckedShape& decided = *found->second;
        if (!decision.notes.empty()) {
            device_.stream.write(schema::Check{order->id, decided.id, decided.variant}, decision.notes);
        }
        decided.check = decision.check;
        decided.clearance = decision.clearance;
        unchecked_ -= decided.unchecked() ? 0 : 1;
    }
}

void ShapeChecks::report_applied(bool is_final) {
    const std::scoped_lock lock(mutex_);
    if (!order_ || !order_->applied) return;
    for (const auto& [id, shape] : by_id_) {
        const uint64_t count = shape->applied;
        if (count == 0 || (!is_final && count < 2 * shape->reported)) continue;
        shape->reported = count;
        device_.stream.write(schema::Applied{order_->id, count, id, shape->check, shape->variant, is_final ? 1U : 0U});
    }
}

}  // namespace vkpulse
