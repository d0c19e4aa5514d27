// A command buffer's draws with the chosen pipelines. Nothing can be added inside a render pass, and which passes have
// such draws is known only afterwards. So these shadows are recorded at the submit, from the command log.
#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "core/recording.h"
#include "features/replace/render_passes.h"
#include "features/replace/replacements.h"

namespace vkpulse {

class Replacer;
class Rerecording;

// Of the program's dynamic state, what lets a draw write depth and stencil.
struct DepthWrites {
    bool depth = false;
    std::array<uint32_t, 2> stencil{};  // The front's mask and the back's.

    bool operator==(const DepthWrites&) const = default;
};

// On each draw. Those in a row with the same shaders and state share one.
struct DrawNote final : CommandNote {
    BoundGraphics bound;
    DepthWrites dynamic_writes;
    bool writes_memory = false;
    Kernel* kernel = nullptr;  // Null unless it is meant.
    uint64_t key = 0;          // Equal for draws that have the same substitutes.
    std::vector<Replacement> replacements;
};

// A render pass with draws that are meant, from its first beginning to its last end.
struct LoggedPass {
    size_t first = 0;
    size_t end = 0;
    const PassNote* note = nullptr;
    std::vector<const DrawNote*> meant;  // One for each key.
    std::string_view obstacle;           // Why no substitute can run in it, if so.
    std::string_view no_copies;          // Why it cannot run once more, on copies of its attachments.
    bool has_query = false;              // One of the program's may count its draws.
};

class DrawShadows final : public RecordingFeature {
  public:
    DrawShadows(Recording& owner, Replacer& replacer) : recording(owner), replacer_(replacer) {}

    bool recording_begun(const VkCommandBufferBeginInfo& info, bool begun) override;
    void secondary_executed(Recording& secondary) override;
    void recording_ended() override;
    void recording_discarded() override;
    VkCommandBuffer submitted(const Queue& queue, uint32_t serial) override;

    // After the program's command, and only under an order.
    void drawn();

    Recording& recording;
    std::shared_ptr<ReplaceOrder> order;
    DepthWrites depth_writes;
    bool alpha_to_coverage = false;
    VkCommandBufferUsageFlags usage = 0;

    std::vector<LoggedPass> passes;
    std::vector<std::shared_ptr<Rerecording>> shadows;  // Any of them may be pending.

  private:
    Replacer& replacer_;
    std::shared_ptr<const DrawNote> latest_;
    std::pair<DepthWrites, bool> latest_state_;
    bool has_meant_ = false;
};

}  // namespace vkpulse
