// Follows the passes and draws of one command buffer. Under --geometry alone it puts statistics queries around each
// pass's draws; under --draws, its RunRecorder has the queries instead.
//
// A query begins at a draw and ends with the subpass or the command buffer, so it is never active around secondaries
// and needs no inheritedQueries. It also ends before whatever it must not meet: a statistics query of the program's, a
// mesh.
#pragma once

#include <memory>
#include <vector>

#include "core/feature.h"
#include "features/geometry/run_recorder.h"
#include "features/geometry/vertex_input.h"

namespace vkpulse {

struct Attachments;

class DrawTracker final : public RecordingFeature {
  public:
    DrawTracker(Recording& recording, VkCommandBufferLevel level);

    bool recording_begun(const VkCommandBufferBeginInfo& info, bool begun) override;
    void secondary_executed(Recording& secondary) override;

    // Before the program's command.
    void begin_pass(const VkRenderPassBeginInfo& info);
    void begin_pass(const VkRenderingInfo& info);
    void next_subpass();
    void end_pass();
    // One command may draw several times: `draw` comes for each, after one `begin_draw`.
    void begin_draw(bool allows_statistics = true);
    void draw(uint64_t vertices, uint64_t instances);
    void draw_indirect();
    void draw_unknown();
    void draw_generated();
    void close_query();
    void set_program_query(QueryKind kind, bool active);
    void begin_label(const char* text);
    void end_label();

    // The queries of runs are reset only between submit calls, so a command buffer that is twice in one must do
    // without.
    void give_up_runs();

    [[nodiscard]] const std::vector<PassGeometry>& passes() const { return passes_; }
    // Those that secondaries use inside a pass, where they cannot reset them.
    [[nodiscard]] const QueryBlocks& unreset() const { return unreset_; }
    [[nodiscard]] Recording& recording() const { return recording_; }

    VertexState vertices;
    RunRecorder runs;

  private:
    void continue_pass(const VkCommandBufferInheritanceInfo& inherited);
    void begin_pass(const Attachments& attachments, VkExtent2D extent, bool offscreen, VkRenderingFlags flags);
    [[nodiscard]] RunRecorder::Allowed allowed_runs(VkCommandBufferUsageFlags flags) const;
    PassGeometry& pass();
    void add_vertex_bytes(uint64_t count);
    void lease_block();
    void open_query();
    [[nodiscard]] bool may_query() const;

    Recording& recording_;
    VkCommandBufferLevel level_;
    bool by_runs_;
    bool has_statistics_;

    std::vector<PassGeometry> passes_;
    QueryBlocks unreset_;
    QueryBlock* block_ = nullptr;  // For this command buffer's own draws in the current pass.
    schema::DrawCount unused_site_{};
    schema::DrawCount* site_ = &unused_site_;
    VkRenderPass render_pass_ = VK_NULL_HANDLE;
    uint32_t subpass_ = 0;
    bool in_pass_ = false;
    bool suspending_ = false;
    bool query_open_ = false;
    bool program_queries_ = false;
    bool simultaneous_ = false;
};

}  // namespace vkpulse
