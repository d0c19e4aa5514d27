// The one definition of what a trace holds, for the layer and the decoder. See docs/reference/trace-format.md.
// Fields are only ever appended to a record, and numbers are never reused.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace vkpulse::schema {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic{'V', 'K', 'P', 'U', 'L', 'S', 'E', '\x1a'};
inline constexpr uint32_t kFormatVersion = 1;

// Without padding, a structure has one layout on 32-bit and 64-bit machines.
template <typename T>
concept Packed = std::has_unique_object_representations_v<T>;

struct StreamHeader {
    std::array<char, 8> magic = kMagic;
    uint32_t version = kFormatVersion;
    uint32_t streams_after = 0;  // Reveals a trace that was cut between two streams.
    uint64_t length = 0;         // Of the header and all whole chunks; raised after each chunk.
};

struct ChunkHeader {
    uint32_t size;
    uint32_t checksum;  // CRC-32 of the records.
};

struct RecordHeader {
    uint16_t type;
    uint16_t fixed_size;
    uint32_t tail_size;
};

enum class TimingMode : uint8_t { Auto, Barriers, Each };
enum class KernelKind : uint8_t { Dispatch, Pass, Copy, TraceRays, Other, Draw };
enum class Blending : uint8_t { Off, On, Dynamic };
enum class NameSource : uint8_t { Pipeline, Module, Symbol };
enum class Precision : uint8_t { Exact, Rounded, Unknown };

// Tail: the command line.
struct Process {
    static constexpr uint16_t kType = 1;
    int64_t time;
    int64_t wall_time;
    uint32_t pid;
    uint32_t parent;
};

// Tail: the fields name and driver.
struct Device {
    static constexpr uint16_t kType = 2;
    std::array<uint8_t, 16> uuid;
    uint32_t id;
    uint32_t api_version;
    uint32_t driver_version;
    uint32_t vendor;
    uint32_t product;
    uint32_t type;
    uint32_t tick_period;  // The bits of a float: nanoseconds a tick.
    uint32_t lanes;        // Invocations that the GPU can hold at once; 0 where the driver does not say.
};

struct Queue {
    static constexpr uint16_t kType = 3;
    uint32_t id;
    uint32_t device;
    uint32_t family;
    uint32_t index;
    uint32_t flags;
    uint32_t timestamp_bits;  // 0 where work is only counted.
};

// Tail: SPIR-V.
struct Module {
    static constexpr uint16_t kType = 4;
    uint64_t hash;
};

// Tail: the fields entry point, specialization, title and formats; for a Draw also stages, and one byte of Blending.
// Each stage has four fields: its VkShaderStageFlagBits, module, entry point and specialization.
struct Kernel {
    static constexpr uint16_t kType = 5;
    uint64_t hash;
    uint64_t module;
    uint32_t id;
    uint32_t device;
    uint32_t kind;
    uint32_t width;  // Of a pass.
    uint32_t height;
    uint32_t views;
};

// Tail: the name. With a kernel, it replaces that kernel's earlier name from the same source, and may be empty.
struct Name {
    static constexpr uint16_t kType = 6;
    uint64_t hash;  // Of a kernel or of a module, as the source says.
    uint64_t source;
    uint32_t kernel;  // 0 if the name is for all kernels with that hash or module.
    uint32_t reserved;
};

// A kernel with one set of arguments. Tail: that many 32-bit words, then a Precision for each.
// The words are the grid (a copy's bytes, low word first), the flags below, then the push constants.
struct Variant {
    static constexpr uint16_t kType = 7;
    static constexpr uint32_t kIndirect = 1;
    static constexpr uint32_t kConditional = 2;  // A dispatch under conditional rendering.
    uint32_t id;
    uint32_t kernel;
    uint32_t words;
};
inline constexpr uint32_t kGridWords = 4;

struct Compile {
    static constexpr uint16_t kType = 8;
    int64_t time;
    int64_t duration;  // Of the whole call.
    uint32_t device;
    uint32_t kernel;     // 0 for a library without shaders.
    uint32_t pipelines;  // How many the call made.
    uint32_t thread;
    int64_t own_duration;  // As the driver tells it, if `cache` is not 0.
    uint32_t cache;        // 1 if it was compiled, 2 if the program's cache had it, 0 if the driver does not say.
    uint32_t reserved;
};

// What a command buffer does, written once however often it is submitted or recorded. Tail: operations.
struct CommandList {
    static constexpr uint16_t kType = 9;
    uint32_t id;
};

// An operation is a 32-bit word: its code, and a value above it. Work, Pass and Barrier are steps.
enum class Op : uint8_t {
    Work,        // Value: a variant.
    Pass,        // Value: a variant.
    Barrier,     //
    Bytes,       // Moved by the work before; two words follow.
    Draws,       // Value: a count, added to the latest pass.
    LabelBegin,  // Value: a length in bytes; the text follows, padded to whole words.
    LabelEnd,
};
inline constexpr uint32_t kOpBits = 4;

constexpr uint32_t make_op(Op code, uint32_t value = 0) {
    return static_cast<uint32_t>(code) | (value << kOpBits);
}
constexpr Op op_code(uint32_t op) {
    return static_cast<Op>(op & ((1U << kOpBits) - 1));
}
constexpr uint32_t op_value(uint32_t op) {
    return op >> kOpBits;
}
constexpr uint32_t op_words(uint32_t op) {
    if (op_code(op) == Op::LabelBegin) return 1 + ((op_value(op) + 3) / 4);
    return op_code(op) == Op::Bytes ? 3 : 1;
}

// One batch of a submit call, written before the driver gets it. Tail: the id of each buffer's command list.
struct Submit {
    static constexpr uint16_t kType = 10;
    static constexpr uint32_t kFirstOfCall = 1;
    static constexpr uint32_t kWaits = 2;    // For a semaphore.
    static constexpr uint32_t kAltered = 4;  // A feature's shadow ran, which takes another time.
    int64_t time;
    uint32_t queue;
    uint32_t serial;  // Counts the queue's batches.
    uint32_t thread;
    uint32_t flags;
};

// The end of the queue's latest submit call.
struct Returned {
    static constexpr uint16_t kType = 11;
    int64_t time;
    uint32_t queue;
    int32_t result;
};

// A batch's timestamps. Tail: for each, two LEB128 numbers: steps and ticks since the one before.
struct Times {
    static constexpr uint16_t kType = 12;
    int64_t time;  // When they were read: the batch had ended by then.
    uint64_t first_tick;
    uint32_t queue;
    uint32_t serial;
    int64_t cost;  // The layer's estimate of what taking them cost, without lost overlap.
};

// Which of a batch's conditional and indirect dispatches ran, where the layer could find out. It comes before the
// batch's Times. Tail: for each such dispatch, one LEB128 number: twice the steps before it, plus 1 if it ran.
struct Outcomes {
    static constexpr uint16_t kType = 26;
    uint32_t queue;
    uint32_t serial;
};

// The program learned that the queue's batches up to this one have ended.
struct Seen {
    static constexpr uint16_t kType = 13;
    int64_t time;
    int64_t wait_began;
    uint32_t queue;
    uint32_t serial;
};

struct Clock {
    static constexpr uint16_t kType = 14;
    int64_t time;
    uint64_t tick;
    uint32_t device;
    uint32_t uncertainty;
};

// Tail: the text, where one begins.
struct QueueLabel {
    static constexpr uint16_t kType = 15;
    uint32_t queue;
    uint32_t begins;
};

// Tail: a sentence for the user.
struct Notice {
    static constexpr uint16_t kType = 16;
    uint32_t data_lost;
};

struct Timing {
    static constexpr uint16_t kType = 17;
    int64_t time;
    uint32_t mode;
    uint32_t budget_ppm;
};

// CPU time that the layer spent outside any sample: on counting and on shadows. Also what an earlier sample
// turned out to cost beyond its price.
struct Upkeep {
    static constexpr uint16_t kType = 18;
    int64_t cost;
};

// The program learned that the device is lost. Nothing that the device says later is recorded.
struct Lost {
    static constexpr uint16_t kType = 60;
    static constexpr bool kIsDefinition = true;
    int64_t time;
    uint32_t device;
    uint32_t reserved;
};

// How far a process got. Only a file has Running, so a stream without it does not say whether its process crashed.
// `vkpulse run` adds one for its command, since no process can record the signal that ends it.
enum class State : uint8_t { Running, DestroyedDevice, Exited, Killed };
struct ProcessState {
    static constexpr uint16_t kType = 61;
    uint32_t pid;
    uint32_t state;
    uint32_t code;        // The exit status, or the signal.
    uint32_t is_command;  // 1 if `vkpulse run` wrote it.
};

// The next four occur only in what a controller recorded, which may lack some submits.

// A device's work since it was made. Tail: for each kernel that ran, a 32-bit id and a 64-bit count.
struct Counts {
    static constexpr uint16_t kType = 19;
    uint64_t submits;
    uint64_t batches;
    uint64_t draws;
    uint32_t device;
    uint32_t reserved;
};

// All the executions of a kernel that the layer has forgotten, and that later Counts leave out.
struct FinalCount {
    static constexpr uint16_t kType = 27;
    uint64_t executions;
    uint32_t kernel;
    uint32_t reserved;
};

// The batch in which a kernel first ran.
struct FirstUse {
    static constexpr uint16_t kType = 20;
    uint32_t kernel;
    uint32_t queue;
    uint32_t serial;
};

// A time of which the records are missing.
struct Gap {
    static constexpr uint16_t kType = 21;
    int64_t begin;
    int64_t end;
    uint64_t dropped;  // Batches; those from before the recording began do not count.
};

// A controller that joins late gets these all the same.
template <typename T>
concept Definition =
    std::is_same_v<T, Process> || std::is_same_v<T, Device> || std::is_same_v<T, Queue> || std::is_same_v<T, Module> ||
    std::is_same_v<T, Kernel> || std::is_same_v<T, Name> || std::is_same_v<T, Variant> || std::is_same_v<T, Compile> ||
    std::is_same_v<T, Notice> || std::is_same_v<T, Timing> || T::kIsDefinition;

}  // namespace vkpulse::schema
