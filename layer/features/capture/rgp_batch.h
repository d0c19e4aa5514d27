// A copy of a batch that outlives the program's call.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "api/chain.h"

namespace vkpulse::rgp {

// Stage masks are left out: they mean nothing where each submit runs alone.
struct HeldBatch {
    struct Semaphores {
        std::vector<VkSemaphore> handles;
        std::vector<uint64_t> values;  // One for each handle.
    };

    explicit HeldBatch(const VkSubmitInfo& info);
    explicit HeldBatch(const VkSubmitInfo2& info);

    [[nodiscard]] VkSubmitInfo info(bool with_values, Arena& arena) const;

    Semaphores waits;
    Semaphores signals;
    std::vector<VkCommandBuffer> command_buffers;
    bool is_protected = false;
    std::optional<uint32_t> counter_pass;
};

}  // namespace vkpulse::rgp
