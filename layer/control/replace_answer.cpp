#include "control/replace_answer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "common/spirv.h"
#include "format/chunk.h"
#include "format/protocol.h"

namespace vkpulse {
namespace {

constexpr uint32_t kLargestCounters = 1 << 20;
constexpr size_t kMostOutputs = 64;

// From the SPIR-V specification.
constexpr uint32_t kMostIds = 0x3FFFFF;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpFunctionEnd = 56;
// The stages that can be replaced, each with its execution model: compute, vertex and fragment.
constexpr std::array<std::pair<uint32_t, uint32_t>, 3> kModels{{{0, 5}, {0x1, 0}, {0x10, 4}}};

bool is_entry_point(std::span<const uint32_t> operands, const Substitute& wanted) {
    if (operands.size() < 3 || std::ranges::find(kModels, std::pair(wanted.stage, operands[0])) == kModels.end())
        return false;
    const std::string_view text = bytes_in(operands.subspan(2));
    return wanted.entry_point.empty() || text.substr(0, text.find('\0')) == wanted.entry_point;
}

// Drivers trust a module, and crash on one that is cut off or lacks the entry point. Its meaning is not checked.
bool is_whole_shader(const Substitute& substitute) {
    const std::span code(substitute.code);
    if (code.size() <= spirv::kHeaderWords || code[0] != spirv::kMagic || code[3] == 0 || code[3] > kMostIds)
        return false;
    bool has_entry_point = false;
    bool functions_end = false;
    const bool is_whole = spirv::for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> operands) {
        has_entry_point |= opcode == kOpEntryPoint && is_entry_point(operands, substitute);
        if (opcode == spirv::kOpFunction || opcode == kOpFunctionEnd) functions_end = opcode == kOpFunctionEnd;
    });
    return is_whole && has_entry_point && functions_end;
}

std::optional<Substitute> read_substitute(std::string_view bytes) {
    const auto head = read_as<protocol::SubstituteHead>(take_field(bytes));
    const std::string_view code = take_field(bytes);
    Substitute read{
        .counter_bytes = head.counter_bytes, .address_low = head.address_low, .address_high = head.address_high};
    read.entry_point = take_field(bytes);
    read.notes = take_field(bytes);
    read.output_set = head.output_set;
    read.stage = head.stage;
    read.before_original = (head.flags & protocol::SubstituteHead::kBeforeOriginal) != 0;
    read.only_on_copies = (head.flags & protocol::SubstituteHead::kOnlyOnCopies) != 0;
    std::string_view outputs = take_field(bytes);
    if (outputs.size() > kMostOutputs * sizeof(protocol::Output)) return std::nullopt;
    for (; outputs.size() >= sizeof(protocol::Output); outputs.remove_prefix(sizeof(protocol::Output))) {
        read.outputs.push_back(read_as<protocol::Output>(outputs));
    }
    const auto [first, last] = std::minmax(head.address_low, head.address_high);
    if (code.size() % 4 != 0 || last >= code.size() / 4 || (head.counter_bytes > 0 && first < spirv::kHeaderWords) ||
        head.counter_bytes > kLargestCounters || head.counter_bytes % 4 != 0) {
        return std::nullopt;
    }
    read.code.resize(code.size() / 4);
    std::memcpy(read.code.data(), code.data(), code.size());
    if (!is_whole_shader(read)) return std::nullopt;
    return read;
}

}  // namespace

std::optional<ReplaceAnswer> read_replace_answer(std::string_view bytes) {
    ReplaceAnswer answer{.meant = read_as<uint8_t>(take_field(bytes)) != 0};
    answer.obstacle = take_field(bytes);
    while (!bytes.empty()) {
        std::optional<Substitute> substitute = read_substitute(take_field(bytes));
        if (!substitute || answer.substitutes.size() == protocol::Replace::kMostTurns) return std::nullopt;
        answer.substitutes.push_back(std::move(*substitute));
    }
    return answer;
}

std::optional<std::vector<ShapeDecision>> read_shape_answer(std::string_view bytes) {
    using protocol::Clearance;
    std::vector<ShapeDecision> decisions;
    while (!bytes.empty()) {
        const auto head = read_as<protocol::ShapeAnswer>(take_field(bytes));
        if (head.shape == 0 || head.clearance > static_cast<uint32_t>(Clearance::Refused)) return std::nullopt;
        decisions.push_back(
            {head.shape, static_cast<Clearance>(head.clearance), head.check, std::string(take_field(bytes))});
    }
    return decisions;
}

}  // namespace vkpulse
