// What the layer and its controllers say to each other. docs/internals/protocol.md explains it.
// Fields are only ever appended to a message, and numbers are never reused.
#pragma once

#include <array>
#include <cstdint>

#include "format/schema.h"

namespace vkpulse::protocol {

inline constexpr std::array<char, 4> kMagic{'V', 'K', 'P', 'L'};
inline constexpr uint16_t kVersion = 1;
inline constexpr uint32_t kLargestRequest = 64 << 10;
inline constexpr uint32_t kLargestReply = 32 << 20;

// A message is one frame: this, the fixed part, then the tail. It has this layout in every version.
struct Head {
    std::array<char, 4> magic = kMagic;
    uint16_t version = kVersion;
    uint16_t format = schema::kFormatVersion;
    uint16_t type = 0;
    uint16_t fixed_size = 0;
};

// From a controller. It says how far it has come, and gets one Update as soon as there is more.
struct Fetch {
    static constexpr uint16_t kType = 1;
    uint64_t session;       // Any other than the program's starts afresh.
    uint64_t definitions;   // Bytes.
    uint64_t segment;       // The first that it lacks.
    uint64_t order_record;  // Likewise. With 0, the layer goes by what it has sent.
};

struct Leave {
    static constexpr uint16_t kType = 2;
    uint64_t session;
};

struct SetTiming {
    static constexpr uint16_t kType = 3;
    uint32_t mode;
};

// Asks for a capture, or with `nth` 0 only for the CaptureStatus. It is repeated until the capture is over.
// Tail: the fields tool, title and verdicts, which has a byte for each place in the question: 1 if it is meant.
struct Watch {
    static constexpr uint16_t kType = 4;
    static constexpr uint32_t kByShape = 1;  // Else one verdict covers all of a kernel's variants.
    static constexpr uint32_t kByLabel = 2;
    static constexpr uint32_t kEachKernel = 4;  // Snapshots of each kernel's `nth`, until the device is destroyed.
    uint64_t session;                           // 0 at first. Any other than the program's asks for nothing.
    uint64_t request;                           // Chosen at random.
    uint64_t definitions;
    uint64_t nth;
    int64_t slower_than;  // If not 0, counting starts after an execution that took longer.
    uint32_t question;
    uint32_t flags;
};

struct ReadCapture {
    static constexpr uint16_t kType = 5;
    static constexpr uint32_t kPieceBytes = 256 << 10;
    uint64_t request;
    uint64_t offset;
};

// Withdraws a request or an order, and deletes its file.
struct Release {
    static constexpr uint16_t kType = 6;
    uint64_t request;
};

// Asks for substitutes to be run, or with `turns` 0 only for the ReplaceStatus. It is repeated for as long as they are
// wanted. Tail: a piece of the answer to a question. The whole answer has these fields: a byte that is 1 if the
// variant is meant, why it has to run untouched, and one for each substitute, which in turn has the fields
// SubstituteHead, SPIR-V, entry point (empty for the same), notes and an array of Output.
// The answer to a ShapeQuestion has two fields for each shape that it decides: a ShapeAnswer, and notes or nothing.
struct Replace {
    static constexpr uint16_t kType = 7;
    static constexpr uint32_t kChecked = 4;  // Substitutes run only at shapes that have passed the controller's check.
    static constexpr uint32_t kApplied = 8;  // With kChecked: the one substitute runs every time, and is not timed.
    static constexpr uint32_t kMostTurns = 3;
    static constexpr uint32_t kLargestAnswer = 64 << 20;
    uint64_t session;  // 0 at first. Any other than the program's asks for nothing.
    uint64_t request;  // Chosen at random.
    uint64_t definitions;
    uint64_t nth;  // 0 for any execution.
    uint64_t offset;
    uint64_t size;  // Of the whole answer.
    uint32_t question;
    uint32_t flags;  // Also Watch::kByShape.
    uint32_t turns;
    uint32_t trials_per_grid;
};

struct SubstituteHead {
    // Each draw runs it without writing depth or stencil, and then runs the pipeline's own shader.
    static constexpr uint32_t kBeforeOriginal = 1;
    static constexpr uint32_t kOnlyOnCopies = 2;  // Of a pass's attachments, unless it is applied.
    uint32_t counter_bytes;
    uint32_t address_low;
    uint32_t address_high;
    uint32_t output_set;  // The descriptor set with the copies of its outputs. Lower sets are the program's.
    uint32_t stage;       // For a draw, the VkShaderStageFlagBits of the shader that it replaces.
    uint32_t flags;
};

// A storage buffer that a kernel writes, as the program binds it. A substitute that has any writes to copies of them,
// bound in this order, and the kernel's own shader runs after it.
struct Output {
    uint32_t set;
    uint32_t binding;
    uint32_t is_read;
};

enum class Clearance : uint8_t { Unchecked, Passed, Refused };

struct ShapeAnswer {
    uint32_t shape;
    uint32_t clearance;  // Unchecked asks for an execution to be lifted.
    uint32_t check;      // The shape whose check it has passed by: itself, or one like it.
};

// Offers to say which barriers a command buffer can do without. It is repeated for as long as the program runs.
// Tail: a piece of the answer to a question, which is like the tail of a BarrierTrial.
struct Confirm {
    static constexpr uint16_t kType = 8;
    static constexpr uint32_t kLargestAnswer = 16 << 20;
    uint64_t session;  // 0 at first. Any other than the program's asks for nothing.
    uint64_t request;  // Chosen at random. The program keeps to the first.
    uint64_t definitions;
    uint64_t offset;
    uint64_t size;  // Of the whole answer.
    uint32_t question;
    uint32_t reserved;
};

// From the layer. Tail: a sentence for the user.
struct Refusal {
    static constexpr uint16_t kType = 128;
    uint32_t request;  // Its type.
};

// Tail: the fields definitions, records and counts. Records come only once the definitions are complete.
struct Update {
    static constexpr uint16_t kType = 129;
    static constexpr uint32_t kHasStretch = 1;
    static constexpr uint32_t kMore = 2;  // The next Fetch will be answered at once.
    uint64_t session;
    uint64_t definitions;  // Where those in the tail begin.
    uint64_t segment;      // The first that was asked for, which may be gone.
    uint64_t next_segment;
    int64_t started;  // The time of the Process record.
    int64_t begin;
    int64_t end;
    uint64_t batches_before;
    uint64_t batches_after;
    uint32_t mode;
    uint32_t flags;
    uint64_t next_order_record;
    uint64_t order_bytes;  // The records begin with so many bytes of orders' records, to be kept like definitions.
};

// The program exits. It goes ahead of the last records, for which time may run out. Tail: the final counts.
struct Farewell {
    static constexpr uint16_t kType = 130;
    uint64_t session;
    int64_t end;
    uint64_t batches;
    uint64_t pauses;  // 1 if it has only destroyed its last instance. It hangs up, and answers again with its next.
};

enum class Stage : uint8_t { Idle, Unavailable, Armed, Capturing, Done, Failed, Ended };

// Of the program's latest request, whoever made it. Tail: the fields definitions, tool, question and text.
// The question, for which the program waits, has two fields for each place: a variant's id and the open labels.
// The text is the file's path, or why there is none.
struct CaptureStatus {
    static constexpr uint16_t kType = 131;
    uint64_t session;
    uint64_t request;
    uint64_t definitions;  // Where those in the tail begin.
    uint64_t defined;      // Where they all end.
    uint64_t executions;   // Those meant, since the request.
    uint64_t execution;    // The captured one among them.
    int64_t slow;          // The time of the one that was slower than the limit.
    uint64_t size;
    uint32_t stage;
    uint32_t question;
    uint32_t variant;
    uint32_t position;  // Among the submit's works, from 1.
    uint32_t works;
    uint32_t marker;
    uint32_t later_submits;  // Made while the capture was open.
    uint32_t passed_over;    // Submits that could not be captured without a deadlock.
    uint64_t next_frame;     // 1 if the file holds the following frame instead of the submit.
};

// Tail: bytes of the file; none if it is gone.
struct Piece {
    static constexpr uint16_t kType = 132;
    uint64_t request;
    uint64_t offset;
    uint32_t checksum;  // CRC-32.
    uint32_t reserved;
};

// Of the program's latest order, whoever gave it. Tail: the fields definitions and question.
// The question, for which the program waits, has the fields ReplaceQuestion and the innermost label; then, if it is
// about a shape, a ShapeQuestion and why lifting failed.
struct ReplaceStatus {
    static constexpr uint16_t kType = 133;
    uint64_t session;
    uint64_t request;
    uint64_t definitions;  // Where those in the tail begin.
    uint64_t defined;      // Where they all end.
    uint64_t executions;   // Those meant, in buffers that were recorded since the order.
    uint64_t trials_begun;
    uint64_t trials_ended;
    uint64_t received;  // Bytes of the answer.
    uint32_t stage;
    uint32_t question;
};

// Tail: the fields definitions and question. The question, for which the program waits, is a chunk with the records of
// one command buffer, as if it were all that the program had submitted.
struct ConfirmStatus {
    static constexpr uint16_t kType = 134;
    uint64_t session;
    uint64_t request;
    uint64_t definitions;  // Where those in the tail begin.
    uint64_t defined;      // Where they all end.
    uint64_t received;     // Bytes of the answer.
    uint32_t stage;
    uint32_t question;
};

struct ReplaceQuestion {
    static constexpr uint32_t kAddresses = 1;
    static constexpr uint32_t kSubgroupClock = 2;
    static constexpr uint32_t kDeviceClock = 4;
    static constexpr uint32_t kInt64 = 8;
    static constexpr uint32_t kVertexStores = 16;
    static constexpr uint32_t kFragmentStores = 32;
    static constexpr uint32_t kVertexSubgroups = 64;
    static constexpr uint32_t kFragmentSubgroups = 128;
    static constexpr uint32_t kAlphaToCoverage = 256;  // Of the draw that is asked about.
    uint32_t variant;
    uint32_t needs_code;  // 0 if the kernel has its substitutes already.
    uint32_t api_version;
    uint32_t vendor;
    uint32_t subgroup_size;
    uint32_t subgroup_operations;
    uint32_t abilities;
    uint32_t most_shared_bytes;
};

// About a variant at one grid. It is asked when that is first recorded, and again when an execution has been lifted.
// For draws, the variant has the render pass's size, x is the pass's place among those of its command buffer, and z
// numbers its checks. The file then holds the attachments that an edit leaves otherwise than the original.
struct ShapeQuestion {
    uint64_t size;  // Of the lifted file, which ReadCapture gives until the answer comes. 0 if there is none.
    uint32_t shape;
    uint32_t x;
    uint32_t y;
    uint32_t z;
};

}  // namespace vkpulse::protocol
