// What each harness defines, for libFuzzer or for replay.cpp to call.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

// Returns what happened, in one line. A fault ends the process.
std::string exercise(std::string_view input);

inline void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "it does not hold that %s\n", what);
    std::abort();
}

extern "C" [[gnu::used]] inline int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    exercise({reinterpret_cast<const char*>(data), size});
    return 0;
}
