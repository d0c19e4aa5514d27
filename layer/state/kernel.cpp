#include "state/kernel.h"

#include <algorithm>
#include <set>

#include "common/system.h"

namespace vkpulse {
namespace {

using schema::Precision;

// The first execution is cold, and an interval needs two more.
constexpr uint64_t kSamplesOwedToKernel = 3;
constexpr uint64_t kSamplesOwedToVariant = 2;
constexpr size_t kGridsOwedASample = 32;
constexpr uint32_t kMostAttempts = 8;

}  // namespace

// Samples fall due as the count roughly doubles: rare variants get their share, at a cost that hardly grows.
void Variant::submitted(uint64_t executed, uint64_t timed_alone) {
    executions += executed;
    if (timed_alone > 0) {
        samples += timed_alone;
        kernel->samples += timed_alone;
        next_sample_at = executions + static_cast<uint64_t>(static_cast<double>(executions) * random_fraction());
    }
    Priority now = Priority::No;
    if ((kernel->samples < kSamplesOwedToKernel || (new_grid && samples == 0)) && attempts < kMostAttempts) {
        now = Priority::Always;
    } else if (samples < kSamplesOwedToVariant || executions > next_sample_at) {
        now = Priority::IfAffordable;
    }
    if (priority.load(std::memory_order_relaxed) != now) priority.store(now, std::memory_order_relaxed);
}

Kernel::Kernel(Stream& stream, VariantsById& by_id, uint64_t content_hash)
    : hash(content_hash), id(stream.new_id()), stream_(stream), by_id_(by_id) {}

Variant& Kernel::add_variant(Grid grid, std::span<const uint32_t> pushed) {
    const std::scoped_lock lock(mutex_);
    if (stages_.empty() || stage_arguments_.size() == kVariantsPerStage) start_stage();
    const Stage& stage = *stages_.back();
    const uint64_t key = stage.key(grid, pushed);
    const auto [slot, known] = stage.find(key);
    if (known != nullptr) return *known;

    Variant& variant = *variants_.emplace_back(std::make_unique<Variant>());
    variant.key = key;
    variant.id = stream_.new_id();
    variant.kernel = this;
    variant.precision = stage.precision.data();
    // Another grid can be a thousand times the work, so other samples say little about it.
    variant.new_grid = grids_.size() < kGridsOwedASample && std::ranges::find(grids_, grid) == grids_.end();
    if (variant.new_grid) grids_.push_back(grid);
    const bool among_first = samples < kSamplesOwedToKernel && variants_.size() <= kSamplesOwedToKernel;
    variant.priority = among_first || variant.new_grid ? Priority::Always : Priority::IfAffordable;
    by_id_.set(variant.id, &variant);

    auto& kept = stage_arguments_.emplace_back(grid.begin(), grid.end());
    kept.insert(kept.end(), pushed.begin(), pushed.end());
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = stage.blurred(i, kept[i]);
    stream_.write(schema::Variant{variant.id, id, static_cast<uint32_t>(kept.size())},
                  std::string(bytes_in(kept)).append(bytes_in(std::span(stage.precision).first(kept.size()))));
    slot->store(&variant, std::memory_order_release);
    return variant;
}

void Kernel::start_stage() {
    auto stage = std::make_unique<Stage>();
    if (stages_.size() + 1 >= kMaxStages) {
        stage->precision.fill(Precision::Unknown);
    } else if (!stages_.empty()) {
        std::array<size_t, kMaxWords> variety{};
        for (size_t i = 0; i < variety.size(); ++i) {
            std::set<uint32_t> values;
            for (const auto& words : stage_arguments_) values.insert(i < words.size() ? words[i] : 0);
            variety[i] = values.size() - 1;
        }
        // The grid is blurred only when no push constant comes near it in variety.
        const size_t threshold = (std::ranges::max(variety) + 1) / 2;
        const bool push_constants = std::ranges::max(std::span(variety).subspan(schema::kGridWords)) >= threshold;
        stage->precision = stages_.back()->precision;
        for (size_t i = push_constants ? schema::kGridWords : 0; i < variety.size(); ++i) {
            Precision& precision = stage->precision[i];
            if (variety[i] >= threshold)
                precision = precision == Precision::Exact ? Precision::Rounded : Precision::Unknown;
        }
    }
    // The flags have few values, and say whether the GPU may skip the work.
    stage->precision[schema::kGridWords - 1] = Precision::Exact;
    stage->exact = stages_.empty();
    stage_.store(stages_.emplace_back(std::move(stage)).get(), std::memory_order_release);
    stage_arguments_.clear();
}

}  // namespace vkpulse
