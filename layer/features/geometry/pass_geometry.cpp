#include "features/geometry/pass_geometry.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "api/capabilities.h"

namespace vkpulse {
namespace {

using schema::DrawSample;
using RunResults = std::array<const uint64_t*, kQueryKinds>;

// With more, a search for each would take longer than writing it twice.
constexpr size_t kMostMergedSites = 256;

void add_site(std::vector<DrawSite>& sites, const DrawSite& site) {
    const auto is_same = [&](const DrawSite& known) {
        return known.count.kernel == site.count.kernel && known.labels == site.labels;
    };
    const auto same = sites.size() <= kMostMergedSites ? std::ranges::find_if(sites, is_same) : sites.end();
    if (same == sites.end()) return sites.push_back(site);
    using schema::DrawCount;
    for (const auto field : {&DrawCount::vertices, &DrawCount::vertex_bytes, &DrawCount::buffered_vertices})
        same->count.*field += site.count.*field;
    for (const auto field : {&DrawCount::draws, &DrawCount::uncounted_draws, &DrawCount::blended_draws})
        same->count.*field += site.count.*field;
}

// Of every view, or empty. Older lavapipe puts the sum into the first view's query, and never writes the others.
std::span<const uint64_t> results_of(const DrawRun& run, QueryKind kind, const RunResults& results) {
    if (run.values[kind] == DrawRun::kNoValue) return {};
    const std::span own(results[kind] + run.values[kind], size_t{run.views} * values_per_query(kind));
    const auto written = static_cast<size_t>(std::ranges::find(own, DrawRuns::kMissing) - own.begin());
    return own.first(written == own.size() || written == values_per_query(kind) ? written : 0);
}

// Of a timestamp's slots only the first counts: drivers fill the others with zeros or with copies.
DrawSample read_run(const DrawRun& run, const RunResults& results, uint64_t tick_mask, schema::Geometry& statistics) {
    DrawSample sample{.draws = run.draws, .runs = 1, .flags = run.several_labels ? DrawSample::kSeveralLabels : 0};
    if (run.began != DrawRun::kNoValue && run.values[kTimestampQuery] != DrawRun::kNoValue) {
        const uint64_t began = results[kTimestampQuery][run.began];
        const uint64_t ended = results[kTimestampQuery][run.values[kTimestampQuery]];
        const uint64_t ticks = (ended - began) & tick_mask;
        if (began != DrawRuns::kMissing && ended != DrawRuns::kMissing && ticks <= tick_mask / 2) {
            sample.duration = static_cast<int64_t>(ticks);
            sample.flags |= DrawSample::kTimed;
        }
    }
    if (const std::span values = results_of(run, kStatisticsQuery, results); !values.empty()) {
        schema::Geometry own{};
        add_statistics(values, own);
        add_statistics(values, statistics);
        sample.assembled_vertices = own.assembled_vertices;
        sample.vertex_invocations = own.vertex_invocations;
        sample.fragment_invocations = own.fragments;
        sample.flags |= DrawSample::kStatistics;
    }
    if (const std::span values = results_of(run, kOcclusionQuery, results); !values.empty()) {
        sample.passed = std::accumulate(values.begin(), values.end(), uint64_t{0}) / run.samples;
        sample.flags |= DrawSample::kOcclusion;
    }
    return sample;
}

void add_sample(DrawSample& sum, const DrawSample& run) {
    for (const auto field : {&DrawSample::assembled_vertices, &DrawSample::vertex_invocations,
                             &DrawSample::fragment_invocations, &DrawSample::passed}) {
        sum.*field += run.*field;
    }
    sum.duration += run.duration;
    sum.draws += run.draws;
    sum.runs += run.runs;
    sum.flags = run.flags;
}

}  // namespace

void PassGeometry::absorb(const PassGeometry& piece) {
    using schema::Geometry;
    for (const auto field : {&Geometry::draws, &Geometry::uncounted_draws, &Geometry::vertices, &Geometry::primitives,
                             &Geometry::vertex_bytes, &Geometry::buffered_vertices}) {
        record.*field += piece.record.*field;
    }
    record.measured &= piece.record.measured;
    blocks.insert(blocks.end(), piece.blocks.begin(), piece.blocks.end());
    for (const DrawSite& site : piece.sites) add_site(sites, site);
    sampled.insert(sampled.end(), piece.sampled.begin(), piece.sampled.end());
}

void PassGeometry::add_counts(Chunk& chunk) const {
    for (const DrawSite& site : sites) {
        schema::DrawCount count = site.count;
        count.time = record.time;
        count.pixels = record.pixels * views;
        count.offscreen = record.offscreen;
        count.pass = record.kernel;
        chunk.add(count, site.labels);
    }
}

const uint64_t* PassGeometry::add_samples(const uint64_t* values, const Capabilities& device, Chunk& chunk) {
    uint64_t unmeasured = 0;
    for (const DrawSite& site : sites) unmeasured += site.count.draws;
    for (const Sampled& each : sampled) {
        const DrawRuns& own = *each.runs;
        RunResults results{};
        for (size_t kind = 0; kind < kQueryKinds; ++kind)
            results[kind] = std::exchange(values, values + values_of(own.blocks[kind]));

        // By site and flags; the empty run has no site.
        std::map<std::pair<uint32_t, uint32_t>, DrawSample> sums;
        for (const DrawRun& run : own.runs) {
            const DrawSample sample = read_run(run, results, own.tick_mask, record);
            add_sample(sums[{run.draws > 0 ? run.site : UINT32_MAX, sample.flags}], sample);
            unmeasured -= (sample.flags & DrawSample::kStatistics) != 0 ? run.draws : 0;
        }
        for (auto& [key, sum] : sums) {
            const DrawSite* site = key.first < own.sites.size() ? &own.sites[key.first] : nullptr;
            sum.time = record.time;
            sum.duration = device.nanoseconds(sum.duration);
            sum.pass = record.kernel;
            sum.kernel = site != nullptr ? site->count.kernel : record.kernel;
            chunk.add(sum, site != nullptr ? each.outer_labels + site->labels : "");
        }
    }
    record.measured = unmeasured == 0 && record.draws > 0 ? 1 : record.measured;
    return values;
}

}  // namespace vkpulse
