// A 64-bit content hash that gives the same value on every machine: kernel ids are made of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace vkpulse {

inline constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15ULL;

constexpr uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ULL;
    value = (value ^ (value >> 32)) * 0xD6E8FEB86659FD93ULL;
    return value ^ (value >> 32);
}

constexpr uint64_t combine(uint64_t hash, uint64_t value) {
    return scramble(hash + kGoldenRatio) + scramble(value);
}

// The terms do not depend on each other, so the processor works on several at once.
inline uint64_t hash_bytes(const void* data, size_t size) {
    const auto* bytes = static_cast<const unsigned char*>(data);
    uint64_t sum = size;
    uint64_t salt = kGoldenRatio;
    for (; size >= 8; size -= 8, bytes += 8, salt += kGoldenRatio) {
        uint64_t word = 0;
        std::memcpy(&word, bytes, 8);
        sum += scramble(word ^ salt);
    }
    uint64_t rest = 0;
    for (size_t i = 0; i < size; ++i) rest |= uint64_t{bytes[i]} << (8 * i);
    return sum + scramble(rest ^ salt);
}

inline uint64_t hash_text(std::string_view text) {
    return hash_bytes(text.data(), text.size());
}

}  // namespace vkpulse
