#include "features/geometry/run_recorder.h"

#include <algorithm>

#include "core/recording.h"
#include "features/geometry/geometry.h"

namespace vkpulse {
namespace {

constexpr uint32_t kFirstQueries = 8;
constexpr size_t kMostDoublings = 7;
constexpr size_t kMostRuns = 16384;
// Some engines label every draw. Their runs must stay long enough to be timed, and their records few.
constexpr uint32_t kMostCutsAtLabels = 64;
constexpr size_t kMostLabelledSites = 256;
constexpr size_t kLongestLabels = 4096;

}  // namespace

void RunRecorder::begin(Allowed allowed) {
    versions_ = choose_versions(allowed);
    timed_ = recording_.pool.readback == Readback::Copy && recording_.device.capabilities.frames.times_draws;
    has_empty_run_ = false;
    program_queries_ = {};
    blending_attachments = 0;
    samples = 1;
    run_ = nullptr;
    open_ = {};
    end_pass();
    begin_piece();
}

VersionMask RunRecorder::choose_versions(Allowed allowed) const {
    constexpr VersionMask kOriginal = 1;
    const Device& device = recording_.device;
    const Budget& budget = device.session.budget;
    TimedVersions& versions = recording_.versions();
    VersionMask chosen = 0;
    for (size_t i = 0; i < versions.all().size(); ++i) {
        const Level level = versions.all()[i].choice.level;
        if (level == Level::Each || (level == Level::Barriers && !budget.samples())) chosen |= 1U << i;
    }
    // A secondary that runs once has no shadows, so it goes by what the latest primary is likely to get.
    std::atomic<bool>& primary_sampled = Geometry::of(device).primary_sampled;
    if (versions.is_primary()) {
        primary_sampled = versions.offers_choice() ? budget.choose().level == Level::Each : chosen != 0;
    } else if (versions.continues_pass() && !versions.has_shadows() && (primary_sampled || !budget.samples())) {
        chosen = kOriginal;
    }
    // Without timestamps nothing is sampled, and so every execution is counted.
    if (recording_.pool.readback == Readback::None) chosen = kOriginal;
    if (allowed == Allowed::Shadows || device.keeps_originals_clean) chosen &= ~kOriginal;
    return allowed != Allowed::None && device.stream.active() ? chosen : 0;
}

void RunRecorder::begin_piece() {
    end_run();
    sites_.clear();
    rebound = true;
    runs_ = nullptr;
    values_ = {};
    cuts_at_labels_ = 0;
}

void RunRecorder::end_pass() {
    end_run();
    labels_.clear();
    label_starts_.clear();
}

void RunRecorder::begin_label(const char* text) {
    label_starts_.push_back(labels_.size());
    if (labels_.size() < kLongestLabels)
        labels_ += fields({std::string_view(text != nullptr ? text : "").substr(0, kLongestLabel)});
    rebound = true;
}

void RunRecorder::end_label() {
    if (label_starts_.empty()) return;
    labels_.resize(label_starts_.back());
    label_starts_.pop_back();
    rebound = true;
}

schema::DrawCount& RunRecorder::draw(PassGeometry& piece, bool allows_statistics) {
    if (rebound) enter_site(piece);
    schema::DrawCount& count = piece.sites[site_].count;
    ++count.draws;
    count.blended_draws += static_blending_ || (dynamic_blending_ && blending_attachments != 0) ? 1 : 0;
    if (versions_ == 0 || views_ == 0) return count;

    if (run_ != nullptr && run_->site != site_ && runs_->sites[run_->site].count.kernel == count.kernel &&
        ++cuts_at_labels_ > kMostCutsAtLabels) {
        run_->several_labels = true;
        run_->site = site_;
    }
    if (run_ == nullptr || run_->site != site_ || (open_[kStatisticsQuery] != nullptr && !allows_statistics))
        start_run(piece, allows_statistics);
    if (run_ != nullptr) ++run_->draws;
    return count;
}

void RunRecorder::enter_site(PassGeometry& piece) {
    Device& device = recording_.device;
    Kernel* kernel = device.pipelines.kernel_of(recording_.graphics);
    if (kernel == nullptr) kernel = &device.catalog.command("unknown graphics pipeline", schema::KernelKind::Draw);
    const GraphicsParts* parts = device.pipelines.graphics.get(recording_.graphics.pipeline);
    static_blending_ = parts != nullptr && parts->blending == schema::Blending::On;
    dynamic_blending_ = parts == nullptr || parts->blending == schema::Blending::Dynamic;
    static_samples_ = parts != nullptr ? parts->samples : 0;

    const auto key = [&](std::string_view labels) {
        return labels.empty() ? kernel->id : combine(kernel->id, hash_text(labels));
    };
    std::string_view labels = labels_;
    if (piece.sites.size() >= kMostLabelledSites && !labels.empty() && !sites_.contains(key(labels))) {
        labels = {};
        device.stream.notice("A pass has over 256 pairs of a pipeline and a label. Later ones have no label.");
    }
    auto known = sites_.find(key(labels));
    if (known == sites_.end()) {
        piece.sites.push_back({{.kernel = kernel->id}, std::string(labels), kernel});
        known = sites_.emplace(key(labels), static_cast<uint32_t>(piece.sites.size() - 1)).first;
    }
    site_ = known->second;
    rebound = false;
    if (runs_ != nullptr && runs_->sites.size() < piece.sites.size())
        runs_->sites.insert(runs_->sites.end(), piece.sites.begin() + std::ssize(runs_->sites), piece.sites.end());
}

// One timestamp ends a run and begins the next.
void RunRecorder::start_run(PassGeometry& piece, bool allows_statistics) {
    const DrawRun* before = run_;
    end_run();
    uint32_t timestamp = before != nullptr ? before->values[kTimestampQuery] : DrawRun::kNoValue;
    if (runs_ == nullptr) {
        const auto runs = std::make_shared<DrawRuns>();
        runs->sites = piece.sites;
        runs->tick_mask = tick_mask(recording_.pool.family.timestamp_bits);
        runs->in_original = (versions_ & 1) != 0;
        piece.sampled.push_back({runs, versions_});
        runs_ = runs.get();
    }
    if (runs_->runs.size() >= kMostRuns) return;
    run_versions_ = versions_ & usable_versions();
    const auto open = [&] {
        if (timestamp == DrawRun::kNoValue) timestamp = write_timestamp();
        run_ =
            &runs_->runs.emplace_back(DrawRun{.site = site_,
                                              .views = views_,
                                              .samples = std::max(static_samples_ != 0 ? static_samples_ : samples, 1U),
                                              .began = timestamp});
        open_queries(*run_, allows_statistics);
    };
    if (timed_ && !std::exchange(has_empty_run_, true)) {
        open();
        end_run();
        timestamp = runs_->runs.back().values[kTimestampQuery];
    }
    open();
}

void RunRecorder::open_queries(DrawRun& run, bool allows_statistics) {
    const FrameSupport& support = recording_.device.capabilities.frames;
    for (const QueryKind kind : {kStatisticsQuery, kOcclusionQuery}) {
        const bool allowed = kind == kStatisticsQuery ? support.statistics && allows_statistics : support.occlusion;
        QueryBlock* block = allowed && !program_queries_[kind] ? reserve(kind) : nullptr;
        if (block == nullptr) continue;
        const VkQueryControlFlags flags = kind == kOcclusionQuery ? VK_QUERY_CONTROL_PRECISE_BIT : 0;
        record(run_versions_, &DeviceTable::CmdBeginQuery, block->pool(), block->first() + block->used - views_, flags);
        run.values[kind] = values_[kind] - (views_ * values_per_query(kind));
        open_[kind] = block;
    }
}

void RunRecorder::close_queries(DrawRun& run) {
    for (QueryBlock*& open : open_) {
        if (const QueryBlock* block = std::exchange(open, nullptr))
            record(run_versions_, &DeviceTable::CmdEndQuery, block->pool(), block->first() + block->used - run.views);
    }
}

void RunRecorder::end_run() {
    DrawRun* run = std::exchange(run_, nullptr);
    if (run == nullptr) return;
    close_queries(*run);
    run->values[kTimestampQuery] = write_timestamp();
}

void RunRecorder::set_program_query(QueryKind kind, bool active) {
    if (open_[kind] != nullptr) end_run();
    program_queries_[kind] = active;
}

uint32_t RunRecorder::write_timestamp() {
    const auto write = [&] {
        const QueryBlock* block = timed_ ? reserve(kTimestampQuery) : nullptr;
        if (block == nullptr) return DrawRun::kNoValue;
        record(versions_ & usable_versions(), &DeviceTable::CmdWriteTimestamp, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
               block->pool(), block->first() + block->used - views_);
        return values_[kTimestampQuery] - views_;
    };
    const uint32_t value = write();
    // lavapipe renders all up to the next timestamp tile by tile, and takes this one in its last tile. A second one
    // keeps the following draws out of it.
    return recording_.device.capabilities.defers_timestamps && write() == DrawRun::kNoValue ? DrawRun::kNoValue : value;
}

// The query is the last that the block has in use.
QueryBlock* RunRecorder::reserve(QueryKind kind) {
    QueryBlocks& blocks = runs_->blocks[kind];
    if (blocks.empty() || blocks.back()->room() < views_) {
        const uint32_t size = std::max(kFirstQueries << std::min(blocks.size(), kMostDoublings), views_);
        auto block = Geometry::of(recording_.device).lease(kind, size);
        if (!block) return nullptr;
        blocks.push_back(std::move(block));
    }
    blocks.back()->used += views_;
    values_[kind] += views_ * values_per_query(kind);
    return blocks.back().get();
}

VersionMask RunRecorder::usable_versions() const {
    VersionMask usable = 0;
    const std::span all = recording_.versions().all();
    for (size_t i = 0; i < all.size(); ++i) usable |= all[i].usable ? 1U << i : 0;
    return usable;
}

template <typename Command, typename... Arguments>
void RunRecorder::record(VersionMask versions, Command command, Arguments... arguments) const {
    const std::span all = recording_.versions().all();
    for (size_t i = 0; i < all.size(); ++i) {
        if (((versions >> i) & 1) != 0) (recording_.device.next.*command)(all[i].handle, arguments...);
    }
}

PassGeometry RunRecorder::adopted(PassGeometry piece, Recording& secondary) const {
    const std::string outer = piece.continues ? labels_ : "";
    for (DrawSite& site : piece.sites) site.labels.insert(0, outer);
    const auto& paired = recording_.versions().paired();
    for (PassGeometry::Sampled& each : piece.sampled) {
        const VersionMask theirs = std::exchange(each.versions, 0);
        for (size_t i = 0; i < paired.size(); ++i) {
            if (paired[i] != nullptr) each.versions |= ((theirs >> (paired[i] - &secondary.versions().own())) & 1) << i;
        }
        each.outer_labels.insert(0, outer);
    }
    return piece;
}

}  // namespace vkpulse
