#include "timing/invocation_queries.h"

#include "common/system.h"
#include "tracking/device.h"

namespace vkpulse {
namespace {

// Each block takes a reset and a copy command.
constexpr uint32_t kFirstBlock = 8;
constexpr uint32_t kLaterBlock = 128;

}  // namespace

bool InvocationQueries::reset(Device& device, VkCommandBuffer buffer, Probes& probes) {
    Lease block = device.invocation_queries.lease(block_ == nullptr ? kFirstBlock : kLaterBlock);
    if (!block) return false;
    block_ = probes.leases.emplace_back(std::move(block)).get();
    used_ = 0;
    device.next.CmdResetQueryPool(buffer, block_->slab->queries, block_->first, block_->size);
    return true;
}

void InvocationQueries::begin(const Device& device, VkCommandBuffer buffer, uint32_t position) {
    device.next.CmdBeginQuery(buffer, block_->slab->queries, block_->first + used_++, 0);
    open_ = QueryUse{position, Role::Invocations};
}

void InvocationQueries::end_open(const Device& device, VkCommandBuffer buffer) {
    const uint32_t query = block_->first + used_ - 1;
    device.next.CmdEndQuery(buffer, block_->slab->queries, query);
    guarded([&, use = *std::exchange(open_, std::nullopt)] { ended_.add(use, block_->slab, query); });
}

}  // namespace vkpulse
