// Follows the draws of one command buffer, under --geometry, and puts statistics queries around them.
//
// A query begins at a draw and ends with the subpass or the command buffer, so it is never active around secondaries
// and needs no inheritedQueries. It also ends before whatever it must not meet: a statistics query of the program's, a
// mesh.
#pragma once

#include <memory>
#include <vector>

#include "core/feature.h"
#include "features/geometry/statistics_pool.h"
#include "features/geometry/vertex_input.h"

namespace vkpulse {

struct Attachments;

using QueryBlocks = std::vector<std::shared_ptr<QueryBlock>>;

struct PassGeometry {
    schema::Geometry record{};
    QueryBlocks blocks;
    bool continues = false;  // It is the rest of a pass that began in another command buffer.

    void absorb(const PassGeometry& piece);
};

class DrawTracker final : public RecordingFeature {
  public:
    DrawTracker(Recording& recording, VkCommandBufferLevel level, bool allows_queries, uint32_t queues)
        : recording_(recording), level_(level), pool_allows_queries_(allows_queries), queues_(queues) {}

    void begin(const VkCommandBufferBeginInfo& info);

    // Before the program's command.
    void begin_pass(const Attachments& attachments, VkExtent2D extent, bool offscreen, VkRenderingFlags flags = 0);
    void end_pass();
    void draw(uint64_t vertices, uint64_t instances);
    void draw_indirect();
    void draw_unknown();
    void draw_generated();
    void close_query();
    void execute(const DrawTracker& secondary);
    void set_program_queries(bool active);

    [[nodiscard]] const std::vector<PassGeometry>& passes() const { return passes_; }
    // Those that secondaries use inside a pass, where they cannot reset them.
    [[nodiscard]] const QueryBlocks& unreset() const { return unreset_; }

    VertexState vertices;

  private:
    schema::Geometry& count_draw();
    void open_query();
    [[nodiscard]] bool may_query() const;

    Recording& recording_;
    VkCommandBufferLevel level_;
    bool pool_allows_queries_;
    uint32_t queues_;

    std::vector<PassGeometry> passes_;
    QueryBlocks unreset_;
    QueryBlock* block_ = nullptr;  // For this command buffer's own draws in the current pass.
    bool in_pass_ = false;
    bool query_open_ = false;
    bool program_queries_ = false;
    bool simultaneous_ = false;
};

}  // namespace vkpulse
