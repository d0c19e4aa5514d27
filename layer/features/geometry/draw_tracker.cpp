#include "features/geometry/draw_tracker.h"

#include "core/recording.h"
#include "features/frames/frames.h"
#include "features/geometry/geometry.h"

namespace vkpulse {
namespace {

constexpr uint32_t kQueriesPerPass = 4;

}  // namespace

DrawTracker::DrawTracker(Recording& recording, VkCommandBufferLevel level)
    : runs(recording),
      recording_(recording),
      level_(level),
      by_runs_(Geometry::of(recording.device).by_runs),
      has_statistics_(recording.device.capabilities.frames.statistics && !recording.pool.is_protected && !by_runs_) {}

bool DrawTracker::recording_begun(const VkCommandBufferBeginInfo& info, bool begun) {
    passes_.clear();
    unreset_.clear();
    vertices = {};
    block_ = nullptr;
    in_pass_ = suspending_ = query_open_ = program_queries_ = false;
    simultaneous_ = (info.flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0;
    if (by_runs_) runs.begin(begun ? allowed_runs(info.flags) : RunRecorder::Allowed::None);
    if (level_ == VK_COMMAND_BUFFER_LEVEL_PRIMARY) return false;

    const VkCommandBufferInheritanceInfo& inherited = *info.pInheritanceInfo;
    set_program_query(kStatisticsQuery, inherited.pipelineStatistics != 0);
    set_program_query(kOcclusionQuery, inherited.occlusionQueryEnable == VK_TRUE);
    if ((info.flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) != 0) continue_pass(inherited);
    return false;
}

void DrawTracker::continue_pass(const VkCommandBufferInheritanceInfo& inherited) {
    Device& device = recording_.device;
    in_pass_ = true;
    passes_.push_back({.record = {.measured = 1}, .continues = true});
    const RenderPass classic = device.resources.render_passes.get(inherited.renderPass);
    uint32_t view_mask = classic.attachments.views;
    runs.set_views(classic.subpass(inherited.subpass).views);
    if (const auto* rendering = find_in_chain<VkCommandBufferInheritanceRenderingInfo>(
            inherited.pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO);
        rendering != nullptr && inherited.renderPass == VK_NULL_HANDLE) {
        view_mask = rendering->viewMask;
        runs.set_views(views_in(view_mask));
    }
    if (view_mask != 0 || program_queries_ || !has_statistics_ || !may_query()) return;
    // Otherwise, if the driver refused the submit that resets its queries, the program's could not be made either.
    if (!device.capabilities.host_query_reset) {
        return device.stream.notice(
            "The device lacks hostQueryReset, so passes that draw in secondaries have no statistics.");
    }
    unreset_.reserve(1);
    lease_block();
    unreset_ = passes_.back().blocks;
}

// A command that the layer does not know might end the pass. A command buffer that is pending twice must not meet
// itself.
bool DrawTracker::may_query() const {
    const bool may_race =
        simultaneous_ && (level_ == VK_COMMAND_BUFFER_LEVEL_SECONDARY || recording_.pool.family.queues > 1);
    return recording_.device.shadows_allowed && !may_race;
}

RunRecorder::Allowed DrawTracker::allowed_runs(VkCommandBufferUsageFlags flags) const {
    using Allowed = RunRecorder::Allowed;
    const Device& device = recording_.device;
    if (recording_.pool.left_alone || !device.capabilities.frames.allows_queries_in_passes) return Allowed::None;
    if (!device.capabilities.host_query_reset) {
        device.stream.notice("The device lacks hostQueryReset, so draws are only counted.");
        return Allowed::None;
    }
    const bool runs_once = level_ == VK_COMMAND_BUFFER_LEVEL_PRIMARY &&
                           (flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0 && device.shadows_allowed;
    if (runs_once) return Allowed::All;
    if (!may_query()) return Allowed::None;
    return simultaneous_ ? Allowed::Shadows : Allowed::All;
}

void DrawTracker::lease_block() {
    const auto block = Geometry::of(recording_.device).lease(kStatisticsQuery, kQueriesPerPass);
    if (!block) return;
    passes_.back().blocks.push_back(block);
    block_ = block.get();
}

void DrawTracker::begin_pass(const VkRenderPassBeginInfo& info) {
    Device& device = recording_.device;
    const RenderPass classic = device.resources.render_passes.get(info.renderPass);
    render_pass_ = info.renderPass;
    runs.set_views(classic.subpass(subpass_ = 0).views);
    begin_pass(classic.attachments, info.renderArea.extent, Frames::of(device).offscreen(info), 0);
}

void DrawTracker::begin_pass(const VkRenderingInfo& info) {
    Device& device = recording_.device;
    runs.set_views(views_in(info.viewMask));
    begin_pass(device.resources.attachments(info), info.renderArea.extent, Frames::of(device).offscreen(info),
               info.flags);
}

void DrawTracker::begin_pass(const Attachments& attachments, VkExtent2D extent, bool offscreen,
                             VkRenderingFlags flags) {
    block_ = nullptr;
    in_pass_ = true;
    suspending_ = (flags & VK_RENDERING_SUSPENDING_BIT) != 0;
    // Nothing may be reset between a suspend and its resume.
    if ((flags & VK_RENDERING_RESUMING_BIT) != 0) {
        pass().record.measured = 0;
        return;
    }
    Device& device = recording_.device;
    runs.begin_piece();
    passes_.push_back(
        {.record = {.pixels = uint64_t{extent.width} * extent.height,
                    .device = device.id,
                    .kernel = device.catalog.pass(attachments, extent, recording_.command_list().label()).id,
                    .measured = has_statistics_ ? 1U : 0U,
                    .offscreen = offscreen ? 1U : 0U},
         .views = views_in(attachments.views)});
    // In multiview, a query takes a slot for each view.
    if (attachments.views != 0 || suspending_ || program_queries_ || !has_statistics_ || !may_query()) return;
    lease_block();
    if (block_ != nullptr) recording_.reset_queries_before_pass(block_->pool(), block_->first(), kQueriesPerPass);
}

void DrawTracker::next_subpass() {
    close_query();
    runs.set_views(recording_.device.resources.render_passes.get(render_pass_).subpass(++subpass_).views);
}

void DrawTracker::end_pass() {
    in_pass_ = false;
    close_query();
    if (!suspending_) runs.end_pass();
}

PassGeometry& DrawTracker::pass() {
    if (passes_.empty()) passes_.push_back({.continues = true});
    return passes_.back();
}

void DrawTracker::begin_draw(bool allows_statistics) {
    site_ = &unused_site_;
    if (by_runs_) site_ = &runs.draw(pass(), allows_statistics);
}

void DrawTracker::draw(uint64_t count, uint64_t instances) {
    // Only a query can tell whether it ran.
    if (recording_.conditional()) return draw_indirect();
    schema::Geometry& record = pass().record;
    ++record.draws;
    record.vertices += count * instances;
    site_->vertices += count * instances;
    record.primitives += vertices.primitives(count) * instances;
    add_vertex_bytes(count * instances);
    open_query();
}

void DrawTracker::draw_indirect() {
    schema::Geometry& record = pass().record;
    ++record.draws;
    ++record.uncounted_draws;
    ++site_->uncounted_draws;
    add_vertex_bytes(1);
    open_query();
}

void DrawTracker::add_vertex_bytes(uint64_t count) {
    const uint32_t bytes = vertices.bytes_per_vertex();
    if (bytes == 0) return;
    const auto add = [&](auto& record) {
        record.vertex_bytes += bytes * count;
        record.buffered_vertices += count;
    };
    add(passes_.back().record);
    add(*site_);
}

void DrawTracker::draw_unknown() {
    if (!by_runs_) close_query();
    schema::Geometry& record = pass().record;
    ++record.draws;
    ++record.uncounted_draws;
    ++site_->uncounted_draws;
    record.measured = 0;
}

// Outside a pass, generated commands are dispatches. Inside, they may bind any pipeline, and so stay the pass's.
void DrawTracker::draw_generated() {
    if (!in_pass_) return;
    close_query();
    site_ = &unused_site_;
    draw_unknown();
}

void DrawTracker::open_query() {
    if (query_open_) return;
    if (block_ == nullptr || block_->room() == 0 || program_queries_) {
        passes_.back().record.measured = 0;
        return;
    }
    recording_.forward(&DeviceTable::CmdBeginQuery, block_->pool(), block_->first() + block_->used++,
                       VkQueryControlFlags{});
    query_open_ = true;
}

void DrawTracker::close_query() {
    if (std::exchange(query_open_, false))
        recording_.forward(&DeviceTable::CmdEndQuery, block_->pool(), block_->first() + block_->used - 1);
    runs.end_run();
}

void DrawTracker::set_program_query(QueryKind kind, bool active) {
    if (kind == kStatisticsQuery) program_queries_ = active;
    if (kind == kStatisticsQuery && query_open_) close_query();
    runs.set_program_query(kind, active);
}

void DrawTracker::begin_label(const char* text) {
    if (by_runs_ && (in_pass_ || suspending_)) runs.begin_label(text);
}

void DrawTracker::end_label() {
    runs.end_label();
}

void DrawTracker::give_up_runs() {
    TimedVersions& versions = recording_.versions();
    if (!versions.own().usable) return;
    for (PassGeometry& pass : passes_) {
        for (const PassGeometry::Sampled& each : pass.sampled) {
            for (size_t i = 1; i < versions.all().size(); ++i)
                versions.all()[i].usable &= ((each.versions >> i) & 1) == 0;
        }
    }
}

void DrawTracker::secondary_executed(Recording& secondary) {
    const auto* theirs = secondary.features.find<DrawTracker>();
    if (theirs == nullptr) return;
    const MayUseReserve since_their_queries_must_be_reset;
    unreset_.insert(unreset_.end(), theirs->unreset_.begin(), theirs->unreset_.end());
    for (const PassGeometry& own : theirs->passes_) {
        PassGeometry piece = runs.adopted(own, secondary);
        piece.continues && !passes_.empty() ? passes_.back().absorb(piece) : passes_.push_back(std::move(piece));
    }
    if (!theirs->passes_.empty()) runs.begin_piece();
}

}  // namespace vkpulse
