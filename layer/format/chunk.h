// Puts records into the bytes that sinks carry.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/checksum.h"
#include "format/schema.h"

namespace vkpulse {

template <schema::Packed T>
std::string_view bytes_of(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Range>
std::string_view bytes_in(const Range& values) {
    return {reinterpret_cast<const char*>(std::data(values)), std::size(values) * sizeof(*std::data(values))};
}

// What is missing reads as zeros, which is how older records lack newer fields.
template <typename T>
T read_as(std::string_view bytes) {
    T value{};
    if (bytes.size() >= sizeof value) {
        std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);  // A constant size needs no call.
    } else if (!bytes.empty()) {
        std::memcpy(static_cast<void*>(&value), bytes.data(), bytes.size());
    }
    return value;
}

// A tail of several parts, each after its 32-bit length.
inline std::string fields(std::initializer_list<std::string_view> parts) {
    std::string tail;
    for (const std::string_view part : parts) tail.append(bytes_of(static_cast<uint32_t>(part.size()))).append(part);
    return tail;
}

inline std::string_view take_field(std::string_view& tail) {
    const auto size = read_as<uint32_t>(tail);
    tail.remove_prefix(std::min(sizeof size, tail.size()));
    const std::string_view field = tail.substr(0, size);
    tail.remove_prefix(field.size());
    return field;
}

inline constexpr size_t kLongestLeb128 = 10;

inline void write_leb128(char*& at, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
    *at++ = static_cast<char>(value);
}

inline std::optional<uint64_t> take_leb128(std::string_view& bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
        const auto byte = static_cast<uint8_t>(bytes.front());
        bytes.remove_prefix(1);
        value |= uint64_t{byte & 0x7FU} << shift;
        if (byte < 0x80) return value;
    }
    return std::nullopt;
}

class Chunk {
  public:
    Chunk() = default;

    template <schema::Packed Record>
    Chunk(const Record& record, std::string_view tail) {
        add(record, tail);
    }

    template <schema::Packed Record>
    void add(const Record& record, std::string_view tail = {}) {
        static_assert(Record::kType % 256 < 128, "A first byte from 128 on begins a short record.");
        const schema::RecordHeader header{Record::kType, sizeof record, static_cast<uint32_t>(tail.size())};
        bytes_.append(bytes_of(header)).append(bytes_of(record)).append(tail);
    }

    void clear() { bytes_.resize(sizeof(schema::ChunkHeader)); }

    [[nodiscard]] std::string_view records() const {
        return std::string_view(bytes_).substr(sizeof(schema::ChunkHeader));
    }

    std::string_view sealed() {
        const schema::ChunkHeader header{static_cast<uint32_t>(records().size()), crc32(records())};
        std::memcpy(bytes_.data(), &header, sizeof header);
        return bytes_;
    }

  private:
    std::string bytes_ = std::string(sizeof(schema::ChunkHeader), '\0');
};

}  // namespace vkpulse
