#include "features/geometry/draw_tracker.h"

#include "core/recording.h"
#include "features/geometry/geometry.h"

namespace vkpulse {

void PassGeometry::absorb(const PassGeometry& piece) {
    using schema::Geometry;
    for (const auto field : {&Geometry::draws, &Geometry::uncounted_draws, &Geometry::vertices, &Geometry::primitives,
                             &Geometry::vertex_bytes, &Geometry::buffered_vertices}) {
        record.*field += piece.record.*field;
    }
    record.measured &= piece.record.measured;
    blocks.insert(blocks.end(), piece.blocks.begin(), piece.blocks.end());
}

void DrawTracker::begin(const VkCommandBufferBeginInfo& info) {
    passes_.clear();
    unreset_.clear();
    vertices = {};
    block_ = nullptr;
    in_pass_ = query_open_ = program_queries_ = false;
    simultaneous_ = (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0;
    if (level_ == VK_COMMAND_BUFFER_LEVEL_PRIMARY) return;

    const VkCommandBufferInheritanceInfo& inherited = *info.pInheritanceInfo;
    program_queries_ = inherited.pipelineStatistics != 0;
    if ((info.flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) == 0) return;
    in_pass_ = true;
    passes_.push_back({.record = {.measured = 1}, .continues = true});
    uint32_t views = recording_.device.resources.render_passes.get(inherited.renderPass).views;
    if (const auto* rendering = find_in_chain<VkCommandBufferInheritanceRenderingInfo>(
            inherited.pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO);
        rendering != nullptr && inherited.renderPass == VK_NULL_HANDLE) {
        views = rendering->viewMask;
    }
    if (views != 0 || program_queries_ || !may_query()) return;
    // Otherwise, if the driver refused the submit that resets its queries, the program's could not be made either.
    if (!recording_.device.capabilities.host_query_reset) {
        return recording_.device.stream.notice(
            "The device lacks hostQueryReset, so passes that draw in secondaries have no statistics.");
    }
    if (const auto block = Geometry::of(recording_.device).queries.lease()) {
        unreset_.push_back(block);
        passes_.back().blocks.push_back(block);
        block_ = block.get();
    } else {
        Geometry::of(recording_.device).note_no_resources();
    }
}

// A command that the layer does not know might end the pass. A command buffer that is pending twice must not meet
// itself.
bool DrawTracker::may_query() const {
    const bool may_race = simultaneous_ && (level_ == VK_COMMAND_BUFFER_LEVEL_SECONDARY || queues_ > 1);
    return pool_allows_queries_ && recording_.device.shadows_allowed && !may_race;
}

void DrawTracker::begin_pass(const Attachments& attachments, VkExtent2D extent, bool offscreen,
                             VkRenderingFlags flags) {
    block_ = nullptr;
    in_pass_ = true;
    // Nothing may be reset between a suspend and its resume.
    if ((flags & VK_RENDERING_RESUMING_BIT) != 0) {
        if (passes_.empty()) passes_.push_back({.continues = true});
        passes_.back().record.measured = 0;
        return;
    }
    Device& device = recording_.device;
    passes_.push_back(
        {.record = {.pixels = uint64_t{extent.width} * extent.height,
                    .device = device.id,
                    .kernel = device.catalog.pass(attachments, extent, recording_.command_list().label()).id,
                    .measured = pool_allows_queries_ ? 1U : 0U,
                    .offscreen = offscreen ? 1U : 0U}});
    // In multiview, a query takes a slot for each view.
    if (attachments.views != 0 || (flags & VK_RENDERING_SUSPENDING_BIT) != 0 || program_queries_ || !may_query())
        return;
    const auto block = Geometry::of(device).queries.lease();
    if (!block) return Geometry::of(device).note_no_resources();
    passes_.back().blocks.push_back(block);
    block_ = block.get();
    recording_.reset_queries_before_pass(block->pool, block->first, QueryBlock::kSize);
}

void DrawTracker::end_pass() {
    close_query();
    in_pass_ = false;
}

schema::Geometry& DrawTracker::count_draw() {
    if (passes_.empty()) passes_.push_back({.continues = true});
    ++passes_.back().record.draws;
    return passes_.back().record;
}

void DrawTracker::draw(uint64_t count, uint64_t instances) {
    // Only a query can tell whether it ran.
    if (recording_.conditional()) return draw_indirect();
    schema::Geometry& pass = count_draw();
    pass.vertices += count * instances;
    pass.primitives += vertices.primitives(count) * instances;
    if (const uint32_t bytes = vertices.bytes_per_vertex(); bytes > 0) {
        pass.vertex_bytes += bytes * count * instances;
        pass.buffered_vertices += count * instances;
    }
    open_query();
}

void DrawTracker::draw_indirect() {
    schema::Geometry& pass = count_draw();
    ++pass.uncounted_draws;
    if (const uint32_t bytes = vertices.bytes_per_vertex(); bytes > 0) {
        pass.vertex_bytes += bytes;
        ++pass.buffered_vertices;
    }
    open_query();
}

void DrawTracker::draw_unknown() {
    close_query();
    schema::Geometry& pass = count_draw();
    ++pass.uncounted_draws;
    pass.measured = 0;
}

// Outside a pass, generated commands are dispatches.
void DrawTracker::draw_generated() {
    if (in_pass_) draw_unknown();
}

void DrawTracker::open_query() {
    if (query_open_) return;
    if (block_ == nullptr || block_->used == QueryBlock::kSize || program_queries_) {
        passes_.back().record.measured = 0;
        return;
    }
    recording_.forward(&DeviceTable::CmdBeginQuery, block_->pool, block_->first + block_->used++,
                       VkQueryControlFlags{});
    query_open_ = true;
}

void DrawTracker::close_query() {
    if (!std::exchange(query_open_, false)) return;
    recording_.forward(&DeviceTable::CmdEndQuery, block_->pool, block_->first + block_->used - 1);
}

void DrawTracker::set_program_queries(bool active) {
    close_query();
    program_queries_ = active;
}

void DrawTracker::execute(const DrawTracker& secondary) {
    unreset_.insert(unreset_.end(), secondary.unreset_.begin(), secondary.unreset_.end());
    for (const PassGeometry& piece : secondary.passes_) {
        piece.continues && !passes_.empty() ? passes_.back().absorb(piece) : passes_.push_back(piece);
    }
}

}  // namespace vkpulse
