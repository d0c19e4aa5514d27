#include "features/geometry/statistics_pool.h"

#include <array>

namespace vkpulse {
namespace {

constexpr uint32_t kQueriesPerPool = 256;

// Results come in the order of their bits.
constexpr VkQueryPipelineStatisticFlags kStatistics =
    VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_VERTICES_BIT |
    VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_PRIMITIVES_BIT |
    VK_QUERY_PIPELINE_STATISTIC_VERTEX_SHADER_INVOCATIONS_BIT | VK_QUERY_PIPELINE_STATISTIC_CLIPPING_INVOCATIONS_BIT |
    VK_QUERY_PIPELINE_STATISTIC_CLIPPING_PRIMITIVES_BIT | VK_QUERY_PIPELINE_STATISTIC_FRAGMENT_SHADER_INVOCATIONS_BIT;
constexpr std::array kFields{&schema::Geometry::assembled_vertices, &schema::Geometry::assembled_primitives,
                             &schema::Geometry::vertex_invocations, &schema::Geometry::before_clipping,
                             &schema::Geometry::after_clipping,     &schema::Geometry::fragments};

}  // namespace

StatisticsPool::~StatisticsPool() {
    for (VkQueryPool pool : pools_) next_.DestroyQueryPool(device_, pool, next_.allocator);
}

std::shared_ptr<QueryBlock> StatisticsPool::lease() {
    std::unique_lock lock(mutex_);
    if (free_.empty()) {
        // With room for all, giving a block back cannot fail.
        pools_.reserve(pools_.size() + 1);
        free_.reserve((pools_.size() + 1) * kQueriesPerPool / QueryBlock::kSize);
        const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                         .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS,
                                         .queryCount = kQueriesPerPool,
                                         .pipelineStatistics = kStatistics};
        VkQueryPool pool = VK_NULL_HANDLE;
        if (next_.CreateQueryPool(device_, &info, next_.allocator, &pool) != VK_SUCCESS) return nullptr;
        pools_.push_back(pool);
        for (uint32_t first = 0; first < kQueriesPerPool; first += QueryBlock::kSize) free_.push_back({pool, first});
    }
    auto* block = new QueryBlock(free_.back());
    free_.pop_back();
    lock.unlock();
    return {block, [this](const QueryBlock* finished) {
                const std::scoped_lock returning(mutex_);
                free_.push_back({finished->pool, finished->first});
                delete finished;
            }};
}

void StatisticsPool::add_results(std::span<const uint64_t> values, schema::Geometry& pass) {
    static_assert(kFields.size() == kValuesPerQuery);
    for (size_t i = 0; i < values.size(); ++i) pass.*kFields[i % kValuesPerQuery] += values[i];
}

}  // namespace vkpulse
