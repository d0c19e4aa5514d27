// One submit call of the program's, taken apart around the dispatches that are to be lifted. Their command buffers are
// recorded again in pieces, and between the pieces the queue is idle and can be read from.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "features/lift/lifted_dispatch.h"

namespace vkpulse {

// For each batch, the log of each command buffer. Some may be null.
using SubmittedLogs = std::vector<std::vector<const CommandLog*>>;

struct Cut {
    Execution execution;
    uint32_t command_buffer;  // In its batch.
    const LoggedDispatch* dispatch;
};

bool is_wanted(const Device& device, const Execution& execution);
// Tells the features that want it.
void deliver(const Device& device, const Execution& execution, const std::string& file, std::string_view refusal);

class SplitSubmit {
  public:
    // Records all the pieces, so that nothing can fail once the first is submitted. Throws LiftRefusal.
    SplitSubmit(const Queue& queue, QueueReader& reader, ImageLayouts& layouts, const SubmittedLogs& logs,
                std::span<const Cut> cuts);

    template <typename Info>
    VkResult submit(Queue::Command<Info> command, std::span<const Info> batches, VkFence fence);

  private:
    struct Piece {
        VkCommandBuffer handle;
        const Cut* cut = nullptr;  // That it ends before, or consists of. Null for a command buffer's last.
        bool is_dispatch = false;
    };

    VkCommandBuffer record(const CommandLog& log, size_t first, size_t end);
    void record(const LoggedCommand& command, VkCommandBuffer command_buffer);
    void apply_layouts_before(const Cut& cut);
    void lift_after(const Piece& piece);

    const Queue& queue_;
    QueueReader& reader_;
    ImageLayouts& layouts_;
    const SubmittedLogs& logs_;
    std::map<std::pair<size_t, size_t>, std::vector<Piece>> pieces_;  // By batch and command buffer.
    std::optional<LiftedDispatch> lifted_;
};

}  // namespace vkpulse
