#include "core/timing/invocation_queries.h"

#include "common/system.h"
#include "core/device.h"

namespace vkpulse {
namespace {

// Each block takes a reset and a copy command.
constexpr uint32_t kFirstInvocationBlock = 8;
constexpr uint32_t kLaterBlock = 128;

}  // namespace

bool InvocationQueries::reset(Device& device, VkCommandBuffer command_buffer, RecordedQueries& queries) {
    Lease block = device.invocation_queries.lease(block_ == nullptr ? kFirstInvocationBlock : kLaterBlock);
    if (!block) return false;
    block_ = queries.leases.emplace_back(std::move(block)).get();
    used_ = 0;
    device.next.CmdResetQueryPool(command_buffer, block_->slab->queries, block_->first, block_->size);
    return true;
}

void InvocationQueries::begin(const Device& device, VkCommandBuffer command_buffer, uint32_t position) {
    device.next.CmdBeginQuery(command_buffer, block_->slab->queries, block_->first + used_++, 0);
    open_ = QueryUse{position, Role::Invocations};
}

void InvocationQueries::end_open(const Device& device, VkCommandBuffer command_buffer) {
    const std::optional use = std::exchange(open_, std::nullopt);
    if (!use) return;
    const uint32_t query = block_->first + used_ - 1;
    device.next.CmdEndQuery(command_buffer, block_->slab->queries, query);
    guarded([&, ended = *use] { ended_.add(ended, block_->slab, query); });
}

}  // namespace vkpulse
