// Reads the small files of /proc and /sys.
#pragma once

#include <glob.h>

#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/system.h"

namespace vkpulse {

// In alphabetical order.
inline std::vector<std::string> matching_paths(const std::string& pattern) {
    struct Found : glob_t {
        ~Found() { globfree(this); }
    } found{};
    if (glob(pattern.c_str(), 0, nullptr, &found) != 0) return {};
    return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

// Decimal, or hexadecimal after 0x.
inline std::optional<int64_t> read_number(const std::string& path) {
    const std::string text = read_start(path.c_str(), 32);
    char* end = nullptr;
    const int64_t value = std::strtoll(text.c_str(), &end, text.starts_with("0x") ? 16 : 10);
    return end != text.c_str() ? std::optional(value) : std::nullopt;
}

}  // namespace vkpulse
