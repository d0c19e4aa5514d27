// CRC-32 as zlib computes it, which the layer cannot link to.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace vkpulse {

inline constexpr auto kCrcTables = [] {
    std::array<std::array<uint32_t, 256>, 8> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t crc = byte;
        for (auto& table : tables) {
            for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320U);
            table[byte] = crc;
        }
    }
    return tables;
}();

// `before` is that of the bytes that these follow.
inline uint32_t crc32(std::string_view bytes, uint32_t before = 0) {
    uint32_t crc = ~before;
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
        uint64_t word = 0;
        std::memcpy(&word, bytes.data(), 8);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; ++i) crc ^= kCrcTables[7 - i][(word >> (8 * i)) & 0xFF];
    }
    for (const char byte : bytes) crc = (crc >> 8) ^ kCrcTables[0][(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
    return ~crc;
}

}  // namespace vkpulse
