// The search for the exported array that a program's SPIR-V came from.
#include "state/shader_symbols.h"

#include <cstring>
#include <vector>

#include "fuzz/harness.h"

// Clang would count the sanitizer's margin into the symbol's size.
#ifdef __clang__
[[clang::no_sanitize("address")]]
#endif
extern const uint32_t exported_shader[] = {
#include "mix.comp.inc"
};

std::string exercise(std::string_view input) {
    // This also keeps the search from giving up after many misses.
    require(vkpulse::symbol_of_shader(exported_shader) == "exported_shader", "the array itself is found");
    std::vector<uint32_t> code(input.size() / sizeof(uint32_t));
    if (!code.empty()) std::memcpy(code.data(), input.data(), code.size() * sizeof(uint32_t));
    return vkpulse::symbol_of_shader(code);
}
