// The queries that go inside render passes.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "format/frame_schema.h"
#include "state/slabs.h"

namespace vkpulse {

enum QueryKind : uint8_t { kStatisticsQuery, kOcclusionQuery, kTimestampQuery, kQueryKinds };

// Results come in the order of their bits.
inline constexpr VkQueryPipelineStatisticFlags kStatistics =
    VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_VERTICES_BIT |
    VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_PRIMITIVES_BIT |
    VK_QUERY_PIPELINE_STATISTIC_VERTEX_SHADER_INVOCATIONS_BIT | VK_QUERY_PIPELINE_STATISTIC_CLIPPING_INVOCATIONS_BIT |
    VK_QUERY_PIPELINE_STATISTIC_CLIPPING_PRIMITIVES_BIT | VK_QUERY_PIPELINE_STATISTIC_FRAGMENT_SHADER_INVOCATIONS_BIT;
inline constexpr std::array kStatisticsFields{
    &schema::Geometry::assembled_vertices, &schema::Geometry::assembled_primitives,
    &schema::Geometry::vertex_invocations, &schema::Geometry::before_clipping,
    &schema::Geometry::after_clipping,     &schema::Geometry::fragments};

inline void add_statistics(std::span<const uint64_t> values, schema::Geometry& pass) {
    for (size_t i = 0; i < values.size(); ++i) pass.*kStatisticsFields[i % kStatisticsFields.size()] += values[i];
}

constexpr uint32_t values_per_query(QueryKind kind) {
    return kind == kStatisticsQuery ? kStatisticsFields.size() : 1;
}

// Consecutive queries. They go back to their pool when the last holder lets go.
struct QueryBlock {
    Lease range;
    QueryKind kind;
    uint32_t used = 0;

    [[nodiscard]] VkQueryPool pool() const { return range->slab->queries; }
    [[nodiscard]] uint32_t first() const { return range->first; }
    [[nodiscard]] uint32_t room() const { return range->size - used; }
    [[nodiscard]] uint32_t values() const { return used * values_per_query(kind); }
};

using QueryBlocks = std::vector<std::shared_ptr<QueryBlock>>;

inline uint32_t values_of(const QueryBlocks& blocks) {
    uint32_t count = 0;
    for (const auto& block : blocks) count += block->values();
    return count;
}

}  // namespace vkpulse
