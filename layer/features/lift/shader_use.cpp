#include "features/lift/shader_use.h"

#include <unordered_map>
#include <unordered_set>

#include "common/spirv.h"

namespace vkpulse {
namespace {

constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpTypePointer = 32;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kOpTypeUntypedPointer = 4417;
constexpr uint32_t kBinding = 33;
constexpr uint32_t kDescriptorSet = 34;
constexpr uint32_t kPhysicalStorageBufferAddresses = 5347;

// Uniform, StorageBuffer and PhysicalStorageBuffer.
bool is_buffer_storage(uint32_t storage_class) {
    return storage_class == 2 || storage_class == 12 || storage_class == 5349;
}

// OpStore, OpCopyMemory and OpCopyMemorySized; and the stores of cooperative matrices and vectors.
bool stores_through_first_operand(uint32_t opcode) {
    return (opcode >= 62 && opcode <= 64) || opcode == 4458 || opcode == 5303 || opcode == 5360;
}

// OpImageWrite, and the atomics other than a load.
bool always_writes(uint32_t opcode) {
    return opcode == 99 || (opcode >= 228 && opcode <= 242) || opcode == 5614 || opcode == 5615 || opcode == 6035;
}

}  // namespace

ShaderUse::ShaderUse(std::span<const uint32_t> code) {
    std::unordered_map<uint32_t, std::pair<uint32_t, uint32_t>> variables;
    std::unordered_set<uint32_t> pointer_types;  // Into buffers.
    std::unordered_set<uint32_t> pointers;
    bool in_functions = false;
    spirv::for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> operands) {
        if (operands.empty()) return;
        uses_addresses |= opcode == kOpCapability && operands[0] == kPhysicalStorageBufferAddresses;
        if (opcode == kOpDecorate && operands.size() > 2) {
            if (operands[1] == kDescriptorSet) variables[operands[0]].first = operands[2];
            if (operands[1] == kBinding) variables[operands[0]].second = operands[2];
        }
        if (operands.size() > 1 && (opcode == kOpTypePointer || opcode == kOpTypeUntypedPointer)) {
            if (is_buffer_storage(operands[1])) pointer_types.insert(operands[0]);
        } else if (operands.size() > 1 && pointer_types.contains(operands[0])) {
            pointers.insert(operands[1]);
        }
        writes_memory |=
            always_writes(opcode) || (stores_through_first_operand(opcode) && pointers.contains(operands[0]));
        in_functions |= opcode == spirv::kOpFunction;
        if (!in_functions) return;
        // A literal may pass for a variable's id.
        for (const uint32_t word : operands) {
            if (const auto used = variables.extract(word)) bindings.insert(used.mapped());
        }
    });
}

}  // namespace vkpulse
