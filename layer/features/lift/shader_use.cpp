#include "features/lift/shader_use.h"

#include <unordered_map>

namespace vkpulse {

ShaderUse::ShaderUse(std::span<const uint32_t> code) {
    constexpr size_t kHeaderWords = 5;
    constexpr uint32_t kOpCapability = 17;
    constexpr uint32_t kOpFunction = 54;
    constexpr uint32_t kOpDecorate = 71;
    constexpr uint32_t kBinding = 33;
    constexpr uint32_t kDescriptorSet = 34;
    constexpr uint32_t kPhysicalStorageBufferAddresses = 5347;

    std::unordered_map<uint32_t, std::pair<uint32_t, uint32_t>> variables;
    bool in_functions = false;
    for (size_t at = kHeaderWords, words = 0; at < code.size(); at += words) {
        words = code[at] >> 16;
        if (words == 0 || words > code.size() - at) return;
        const uint32_t opcode = code[at] & 0xFFFF;
        const std::span operands = code.subspan(at + 1, words - 1);
        uses_addresses |= opcode == kOpCapability && words > 1 && operands[0] == kPhysicalStorageBufferAddresses;
        if (opcode == kOpDecorate && words > 3 && operands[1] == kDescriptorSet)
            variables[operands[0]].first = operands[2];
        if (opcode == kOpDecorate && words > 3 && operands[1] == kBinding) variables[operands[0]].second = operands[2];
        in_functions |= opcode == kOpFunction;
        if (!in_functions) continue;
        // A literal may pass for a variable's id.
        for (const uint32_t word : operands) {
            if (const auto used = variables.extract(word)) bindings.insert(used.mapped());
        }
    }
}

}  // namespace vkpulse
