// Under --draws, counts one command buffer's draws by pipeline and label, and puts queries around runs of like draws.
//
// Draws overlap, and a timestamp takes longer than a small draw, so single draws are not timed. The queries go only
// into the versions that time each piece of work, and so are sampled within the same budget.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "features/geometry/pass_geometry.h"

namespace vkpulse {

class Recording;

class RunRecorder {
  public:
    explicit RunRecorder(Recording& recording) : recording_(recording) {}

    // Once the recording has its versions. A submit can pass over a shadow, but not over the original.
    enum class Allowed : uint8_t { None, Shadows, All };
    void begin(Allowed allowed);

    void begin_piece();
    // 0 if the number of views is unknown, which rules queries out.
    void set_views(uint32_t views) { views_ = views; }
    void end_pass();

    // Before a command. Returns the counts of its site, for the caller to add its vertices to.
    schema::DrawCount& draw(PassGeometry& piece, bool allows_statistics);
    // Before whatever is no part of a run, or may not be inside a query.
    void end_run();
    void set_program_query(QueryKind kind, bool active);

    void begin_label(const char* text);
    void end_label();
    // A secondary's piece as it counts here.
    [[nodiscard]] PassGeometry adopted(PassGeometry piece, Recording& secondary) const;

    // Dynamic state.
    uint32_t blending_attachments = 0;
    uint32_t samples = 1;
    bool rebound = true;

  private:
    [[nodiscard]] VersionMask choose_versions(Allowed allowed) const;
    void enter_site(PassGeometry& piece);
    void start_run(PassGeometry& piece, bool allows_statistics);
    void open_queries(DrawRun& run, bool allows_statistics);
    void close_queries(DrawRun& run);
    uint32_t write_timestamp();
    QueryBlock* reserve(QueryKind kind);
    template <typename Command, typename... Arguments>
    void record(VersionMask versions, Command command, Arguments... arguments) const;
    [[nodiscard]] VersionMask usable_versions() const;

    Recording& recording_;
    VersionMask versions_ = 0;
    bool timed_ = false;
    bool has_empty_run_ = false;
    std::array<bool, kQueryKinds> program_queries_{};
    uint32_t views_ = 1;

    std::string labels_;
    std::vector<size_t> label_starts_;

    // Of the current piece.
    std::unordered_map<uint64_t, uint32_t> sites_;
    uint32_t site_ = 0;
    bool static_blending_ = false;
    bool dynamic_blending_ = false;
    uint32_t static_samples_ = 0;
    DrawRuns* runs_ = nullptr;
    std::array<uint32_t, kQueryKinds> values_{};  // So far.
    uint32_t cuts_at_labels_ = 0;

    // Of the current run.
    DrawRun* run_ = nullptr;
    VersionMask run_versions_ = 0;
    std::array<QueryBlock*, kQueryKinds> open_{};
};

}  // namespace vkpulse
