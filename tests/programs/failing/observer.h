// The layer above vkpulse. It notes what the program is calling, so that the layer below can tell which calls are
// vkpulse's own.
#pragma once

#include <atomic>
#include <cstring>
#include <span>
#include <vector>

#include "failing/chain.h"

template <Command Which>
inline constexpr bool kIsSubmit = Which == Command::QueueSubmit || Which == Command::QueueSubmit2;

struct Submission {
    Submission() = default;

    Submission(VkQueue /*queue*/, uint32_t count, const VkSubmitInfo* batches, VkFence signalled) : fence(signalled) {
        for (const VkSubmitInfo& batch : std::span(batches, count))
            buffers.insert(buffers.end(), batch.pCommandBuffers, batch.pCommandBuffers + batch.commandBufferCount);
    }

    Submission(VkQueue /*queue*/, uint32_t count, const VkSubmitInfo2* batches, VkFence signalled) : fence(signalled) {
        for (const VkSubmitInfo2& batch : std::span(batches, count)) {
            for (const auto& info : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount))
                buffers.push_back(info.commandBuffer);
        }
    }

    bool operator==(const Submission&) const = default;

    std::vector<VkCommandBuffer> buffers;
    VkFence fence = VK_NULL_HANDLE;
};

template <typename... Arguments>
std::vector<uint64_t> bits_of(Arguments... arguments) {
    const auto bits = [](auto argument) {
        uint64_t value = 0;
        std::memcpy(&value, static_cast<const void*>(&argument), std::min(sizeof argument, sizeof value));
        return value;
    };
    return {bits(arguments)...};
}

struct ProgramsCall {
    [[nodiscard]] bool is_submit() const { return command == Command::QueueSubmit || command == Command::QueueSubmit2; }

    Command command;
    std::vector<uint64_t> arguments;
    Submission submission;
    bool was_refused = false;
};

struct Observer {
    template <Command Which, typename Next, typename... Arguments>
    static VkResult call(const char* /*name*/, Next next, Arguments... arguments) {
        ProgramsCall made{Which, bits_of(arguments...)};
        if constexpr (kIsSubmit<Which>) {
            made.submission = Submission(arguments...);
            ++submits;
        }
        current = &made;
        const VkResult result = next(arguments...);
        current = nullptr;
        return result;
    }

    static inline thread_local ProgramsCall* current = nullptr;
    static inline std::atomic<uint32_t> submits = 0;
};
