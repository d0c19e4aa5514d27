// Lends small blocks of pipeline statistics queries. Nothing is destroyed before the device is.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "api/device_table.h"
#include "common/mutex.h"
#include "format/frame_schema.h"

namespace vkpulse {

struct QueryBlock {
    static constexpr uint32_t kSize = 4;
    VkQueryPool pool;
    uint32_t first;
    uint32_t used = 0;
};

class StatisticsPool {
  public:
    StatisticsPool(VkDevice device, const DeviceTable& next) : device_(device), next_(next) {}
    ~StatisticsPool();
    StatisticsPool(const StatisticsPool&) = delete;
    StatisticsPool& operator=(const StatisticsPool&) = delete;

    // Null if the driver has none left. The block comes back when its last holder lets go.
    std::shared_ptr<QueryBlock> lease();

    static constexpr uint32_t kValuesPerQuery = 6;
    static void add_results(std::span<const uint64_t> values, schema::Geometry& pass);

  private:
    VkDevice device_;
    const DeviceTable& next_;
    Mutex mutex_;
    std::vector<VkQueryPool> pools_;
    std::vector<QueryBlock> free_;
};

}  // namespace vkpulse
