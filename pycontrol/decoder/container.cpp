#include "decoder/container.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>

#include "format/checksum.h"
#include "format/schema.h"

namespace vkpulse {
namespace {

constexpr std::string_view kMagic(schema::kMagic.data(), schema::kMagic.size());

constexpr uint64_t kAlwaysChecked = 1024;  // Bytes of a chunk.

class Reader {
  public:
    explicit Reader(std::string_view bytes) : bytes_(bytes), search_allowance_(4 * uint64_t{bytes.size()}) {}

    Container read() {
        uint32_t streams_due = 1;
        while (at_ != std::string_view::npos && bytes_.size() - at_ >= sizeof(schema::StreamHeader)) {
            const auto header = read_as<schema::StreamHeader>(bytes_.substr(at_));
            if (header.version != schema::kFormatVersion) {
                throw std::invalid_argument("it has format " + std::to_string(header.version) +
                                            " and this vkpulse reads format " + std::to_string(schema::kFormatVersion) +
                                            "; upgrade vkpulse");
            }
            found_.damaged |= streams_due > uint64_t{header.streams_after} + 1;
            streams_due = header.streams_after;
            read_stream(header.length);
            at_ = bytes_.find(kMagic, at_);
        }
        found_.cut_off |= streams_due > 0;
        return std::move(found_);
    }

  private:
    // A whole chunk is taken even past the stated length: the program may have died between writing the two.
    void read_stream(uint64_t length) {
        const size_t begin = at_;
        auto& chunks = found_.streams.emplace_back();
        at_ += sizeof(schema::StreamHeader);
        for (bool searching = false;;) {
            if (const auto records = chunk_at(at_, searching)) {
                found_.damaged |= searching;
                searching = false;
                chunks.push_back(*records);
                at_ += sizeof(schema::ChunkHeader) + records->size();
            } else if (at_ - begin >= length) {
                found_.damaged |= searching;
                return;
            } else if (at_ == bytes_.size() || bytes_.substr(at_).starts_with(kMagic)) {
                found_.cut_off = true;
                return;
            } else {
                searching = true;
                ++at_;
            }
        }
    }

    std::optional<std::string_view> chunk_at(size_t at, bool searching) {
        if (bytes_.size() - at < sizeof(schema::ChunkHeader) + sizeof(schema::RecordHeader)) return std::nullopt;
        const auto header = read_as<schema::ChunkHeader>(bytes_.substr(at));
        const std::string_view records = bytes_.substr(at + sizeof header, header.size);
        const auto first = read_as<schema::RecordHeader>(records);
        if (records.size() != header.size ||
            uint64_t{first.tail_size} + first.fixed_size + sizeof first > header.size) {
            return std::nullopt;
        }
        // Checksums of false starts are what could make a search take for ever.
        if (searching &&
            (first.type == 0 || first.type > UINT8_MAX || first.fixed_size == 0 || header.size > search_allowance_)) {
            return std::nullopt;
        }
        if (header.size > std::max(search_allowance_, kAlwaysChecked)) return std::nullopt;
        if (crc32(records) == header.checksum) return records;
        search_allowance_ -= std::min<uint64_t>(header.size, search_allowance_);
        return std::nullopt;
    }

    std::string_view bytes_;
    uint64_t search_allowance_;
    size_t at_ = 0;
    Container found_;
};

}  // namespace

Container read_container(std::string_view bytes) {
    if (bytes.empty()) throw std::invalid_argument("it is empty");
    if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) throw std::invalid_argument("it is not a vkpulse trace");
    if (bytes.size() < sizeof(schema::StreamHeader)) throw std::invalid_argument("it is cut off inside its header");
    return Reader(bytes).read();
}

}  // namespace vkpulse
