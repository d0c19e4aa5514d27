// Statistics queries around the dispatches of one command buffer that the GPU may skip: those under conditional
// rendering, and indirect ones, whose grid may be empty. The predicate itself cannot be read, since its command buffer
// need be neither a copy's source nor visible to the host.
#pragma once

#include <optional>

#include "core/timing/recorded_queries.h"

namespace vkpulse {

class Device;

class InvocationQueries {
  public:
    [[nodiscard]] bool needs_reset() const { return block_ == nullptr || used_ == block_->size; }
    [[nodiscard]] bool is_open() const { return open_.has_value(); }
    // Takes more queries and resets them. False if the driver has none.
    bool reset(Device& device, VkCommandBuffer command_buffer, RecordedQueries& queries);

    // Before the dispatch at this position.
    void begin(const Device& device, VkCommandBuffer command_buffer, uint32_t position);
    // Other work joins the open query, which then says nothing about its dispatch. Ending it could end their overlap.
    void note_other_work() {
        if (open_) open_->role = Role::Unused;
    }
    void end(const Device& device, VkCommandBuffer command_buffer) {
        if (open_) end_open(device, command_buffer);
    }

    [[nodiscard]] const Stamps& ended() const { return ended_; }

  private:
    void end_open(const Device& device, VkCommandBuffer command_buffer);

    const Range* block_ = nullptr;
    uint32_t used_ = 0;
    std::optional<QueryUse> open_;
    Stamps ended_;
};

}  // namespace vkpulse
