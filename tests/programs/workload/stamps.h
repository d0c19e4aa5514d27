#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/worker.h"

// Timestamps placed by hand just as `--timing each` places them: the least that this mode could cost.
class Stamps {
  public:
    Stamps(Device& device, uint32_t dispatches)
        : count_(2 + (2 * dispatches)),
          pool_(create_timestamp_pool(device, count_)),
          results_(device, count_ * sizeof(uint64_t), Memory::cached),
          ticks_(count_),
          period_(device.properties.limits.timestampPeriod) {}

    void begin(VkCommandBuffer buffer) {
        next_ = 0;
        stamp(buffer);
    }

    void before_dispatch(VkCommandBuffer buffer) {
        vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                             nullptr, 0, nullptr, 0, nullptr);
        stamp(buffer);
    }

    void after_dispatch(VkCommandBuffer buffer) { stamp(buffer); }

    void end(VkCommandBuffer buffer) {
        stamp(buffer);
        vkCmdCopyQueryPoolResults(buffer, pool_, 0, count_, results_.handle, 0, sizeof(uint64_t),
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        const VkMemoryBarrier to_host{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                      .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                      .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
        vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0,
                             nullptr, 0, nullptr);
    }

    void read() { std::memcpy(ticks_.data(), results_.words.data(), results_.words.size_bytes()); }

    // In the last submit, where the kernels took turns.
    [[nodiscard]] double median_ns(size_t kernel, size_t kernels) const {
        std::vector<uint64_t> spans;
        for (size_t start = 1 + (2 * kernel); start + 1 < count_; start += 2 * kernels) {
            spans.push_back(ticks_[start + 1] - ticks_[start]);
        }
        std::ranges::sort(spans);
        return spans.empty() ? 0 : period_ * static_cast<double>(spans[spans.size() / 2]);
    }

  private:
    static constexpr uint32_t block = 256;

    void stamp(VkCommandBuffer buffer) {
        if (next_ % block == 0) {
            vkCmdResetQueryPool(buffer, pool_, next_, std::min(block, count_ - next_));
        }
        vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_, next_++);
    }

    uint32_t count_;
    uint32_t next_ = 0;
    VkQueryPool pool_;
    Buffer results_;
    std::vector<uint64_t> ticks_;
    double period_;
};
