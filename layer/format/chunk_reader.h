// Finds the streams and the whole chunks of a trace, whatever has happened to it. It holds only a piece of a file.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "format/chunk.h"
#include "format/thinning_schema.h"

namespace vkpulse {

// A trace in memory or in a file. A file is not mapped, since one that gets truncated would raise SIGBUS.
class TraceBytes {
  public:
    explicit TraceBytes(std::string_view bytes) : size(bytes.size()), held_(bytes) {}
    TraceBytes(int file, uint64_t length) : size(length), file_(file) {}
    TraceBytes(const TraceBytes&) = delete;
    TraceBytes& operator=(const TraceBytes&) = delete;

    // Fewer at the end. Of a file, they last until the next call.
    std::string_view at(uint64_t offset, uint64_t count) {
        count = std::min(count, size - std::min(offset, size));
        if (count == 0) return {};
        if (file_ >= 0 && (offset < held_at_ || offset + count > held_at_ + held_.size())) read(offset, count);
        return held_.substr(offset - held_at_, count);
    }

    uint64_t size;  // It may be raised as a file grows.

  private:
    void read(uint64_t offset, uint64_t count) {
        constexpr uint64_t kLeastRead = 256 << 10;
        buffer_.resize(std::min(std::max(count, kLeastRead), size - offset));
        const ssize_t got = pread(file_, buffer_.data(), buffer_.size(), static_cast<off_t>(offset));
        if (got < 0) throw std::system_error(errno, std::generic_category());
        held_ = {buffer_.data(), static_cast<size_t>(got)};
        held_at_ = offset;
        if (held_.size() < buffer_.size()) size = offset + held_.size();
    }

    int file_ = -1;
    std::string buffer_;
    std::string_view held_;
    uint64_t held_at_ = 0;
};

class ChunkReader {
  public:
    // This and `next_stream` throw std::invalid_argument, with the cause, for what is no trace of a known format.
    explicit ChunkReader(TraceBytes& bytes) : bytes_(bytes), search_allowance_(4 * bytes.size) {
        if (bytes.size == 0) throw std::invalid_argument("it is empty");
        if (!kMagic.starts_with(bytes.at(0, kMagic.size()))) throw std::invalid_argument("it is not a vkpulse trace");
        if (bytes.size < sizeof(schema::StreamHeader)) throw std::invalid_argument("it is cut off inside its header");
    }

    bool next_stream() {
        find_magic();
        const std::string_view found = bytes_.at(at_, sizeof(schema::StreamHeader));
        if (found.size() < sizeof(schema::StreamHeader)) {
            cut_off |= streams_due_ > 0;
            return false;
        }
        const auto header = read_as<schema::StreamHeader>(found);
        if (header.version != schema::kFormatVersion && header.version != schema::kPackedVersion) {
            throw std::invalid_argument("it has format " + std::to_string(header.version) +
                                        " and this vkpulse reads up to format " +
                                        std::to_string(schema::kPackedVersion) + "; upgrade vkpulse");
        }
        damaged |= streams_due_ > uint64_t{header.streams_after} + 1;
        streams_due_ = header.streams_after;
        is_packed_ = header.version == schema::kPackedVersion;
        end_ = at_ + std::min(header.length, UINT64_MAX - at_);
        at_ += sizeof header;
        return true;
    }

    // Its records. A whole chunk is taken even past the stated length, which leaves out the one being written.
    std::optional<std::string_view> next_chunk() {
        const bool may_skip = std::exchange(has_jumped_, false);
        for (bool searching = may_skip;; searching = true, ++at_) {
            const auto records = chunk_here(searching);
            if (records || at_ >= end_) {
                damaged |= searching && !may_skip;
                // The header of the chunk being written is here. After that chunk may come half a record.
                cut_off |= !records && at_ == end_ && !searching && is_packed_ && !is_at_magic() && size_here() != 0;
                if (records) at_ += sizeof(schema::ChunkHeader) + records->size();
                return records;
            }
            if (at_ >= bytes_.size || (!may_skip && is_at_magic())) {
                cut_off = true;
                return std::nullopt;
            }
        }
    }

    // To the first chunk from there on, in the same stream.
    void jump_to(uint64_t offset) {
        at_ = offset;
        has_jumped_ = true;
    }

    [[nodiscard]] uint64_t offset() const { return at_; }
    [[nodiscard]] uint64_t stream_end() const { return std::min(end_, bytes_.size); }
    [[nodiscard]] bool is_packed() const { return is_packed_; }

    bool cut_off = false;
    bool damaged = false;

  private:
    static constexpr std::string_view kMagic{schema::kMagic.data(), schema::kMagic.size()};
    static constexpr uint64_t kAlwaysChecked = 1024;  // Bytes of a chunk.
    static constexpr uint64_t kLargestChunk = 256 << 20;

    bool is_at_magic() { return bytes_.at(at_, kMagic.size()) == kMagic; }
    uint32_t size_here() { return read_as<uint32_t>(bytes_.at(at_, sizeof(uint32_t))); }

    void find_magic() {
        constexpr uint64_t kStep = 4096;
        for (; at_ < bytes_.size; at_ += kStep) {
            if (const size_t found = bytes_.at(at_, kStep + kMagic.size()).find(kMagic); found <= kStep) {
                at_ += found;
                return;
            }
        }
    }

    std::optional<std::string_view> chunk_here(bool searching) {
        struct {
            schema::ChunkHeader chunk;
            schema::RecordHeader first;
        } head{};
        const std::string_view found = bytes_.at(at_, sizeof head);
        if (found.size() < sizeof head) return std::nullopt;
        std::memcpy(&head, found.data(), sizeof head);
        const auto& [header, first] = head;
        if (header.size > std::min(bytes_.size - at_ - sizeof header, kLargestChunk) ||
            uint64_t{first.tail_size} + first.fixed_size + sizeof first > header.size) {
            return std::nullopt;
        }
        // Checksums of false starts are what could make a search take for ever.
        if (searching &&
            (first.type == 0 || first.type > UINT8_MAX || first.fixed_size == 0 || header.size > search_allowance_)) {
            return std::nullopt;
        }
        if (header.size > std::max(search_allowance_, kAlwaysChecked)) return std::nullopt;
        const std::string_view records = bytes_.at(at_ + sizeof header, header.size);
        if (records.size() == header.size && crc32(records) == header.checksum) return records;
        search_allowance_ -= std::min<uint64_t>(header.size, search_allowance_);
        return std::nullopt;
    }

    TraceBytes& bytes_;
    uint64_t search_allowance_;
    uint64_t at_ = 0;
    uint64_t end_ = 0;
    uint32_t streams_due_ = 1;
    bool is_packed_ = false;
    bool has_jumped_ = false;
};

}  // namespace vkpulse
