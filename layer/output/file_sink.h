// Appends records to a mapped file, so that they outlast any end of the program.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "common/sandbox.h"
#include "format/packing.h"

namespace vkpulse {

class FileSink {
  public:
    // Takes what `open_trace_file` does. Warns and returns null where the file cannot be written.
    // An earlier trace keeps its name until `begin`, and records wait in memory.
    static std::unique_ptr<FileSink> open(const std::string& pattern, uint64_t size_limit);

    FileSink(int file, std::string path, uint64_t size_limit);
    ~FileSink();
    FileSink(const FileSink&) = delete;
    FileSink& operator=(const FileSink&) = delete;

    // These five return false, after a warning, once the file takes no more.
    bool begin();
    bool append(std::string_view records, int64_t now) {
        const bool is_ready = now < checked_until_ && has_room_for(records) && postponed_.empty();
        return (is_ready && copy(records, now)) || append_with_checks(records, now);
    }
    bool end_chunk();
    // Looks for a truncation now, as `append` does from time to time.
    bool check();
    // Gives back the space reserved ahead. Later records still arrive.
    bool finish();

    // Goes on in another file, which holds that many bytes of whole chunks. False as above.
    bool move_to(int file, uint64_t length);

    // The bytes that were left. Records are dropped from then on, until `resume_at`.
    [[nodiscard]] std::optional<uint64_t> truncated_to() const { return truncated_to_; }
    void resume_at(uint64_t length);

    [[nodiscard]] uint64_t length() const { return length_ + postponed_.size(); }
    [[nodiscard]] uint64_t closed_length() const { return chunk_begin_; }
    [[nodiscard]] uint64_t definitions() const { return definitions_; }  // Records that are not detail.
    [[nodiscard]] const std::string& path() const { return path_; }

    // The descriptor, if this thread may open files beside it; else -1.
    int usable_descriptor();

    // Maps the pages that are about to be written, which takes tens of microseconds each in a virtual machine.
    // For a thread of the layer's; it may run beside `append`.
    void touch_ahead();

    // For a forked child, which has none of the mappings.
    void abandon();

  private:
    static constexpr size_t kMostFraming = 2 * sizeof(schema::ChunkHeader);  // A header, and padding.

    bool begin_beside_earlier_trace();
    [[nodiscard]] bool give_up(int error) const;
    int assess_change(uint64_t size);
    void trim();
    [[nodiscard]] bool has_room_for(std::string_view records) const {
        return length_ + records.size() + kMostFraming <= reserved_;
    }
    bool append_with_checks(std::string_view records, int64_t now);
    bool store(std::string_view records, int64_t now);
    bool copy(std::string_view records, int64_t now);
    void state_length(uint64_t length);
    void watch_mappings();
    int map_window(size_t needed);
    int reserve(uint64_t begin, uint64_t end);
    [[nodiscard]] char* map(uint64_t offset, size_t size) const;
    [[nodiscard]] bool still_ours() const;
    [[nodiscard]] bool deleted() const;

    int file_;
    std::string path_;
    const uint64_t largest_step_;
    std::string postponed_;
    Sandbox sandbox_{"/proc/self/status"};
    struct stat opened_{};
    schema::StreamHeader* header_ = nullptr;
    Mutex window_mutex_;                 // Held to move the window, or to use it beside `append`.
    std::atomic<uint64_t> written_ = 0;  // `length_`, for `touch_ahead`.
    uint64_t length_at_touch_ = 0;
    uint64_t touched_ = 0;
    char* window_ = nullptr;
    uint64_t window_begin_ = 0;
    size_t window_size_ = 0;
    uint64_t reserved_ = 0;   // The end of what can be stored through the window.
    uint64_t file_size_ = 0;  // As we left it.
    uint64_t length_ = sizeof(schema::StreamHeader);
    uint64_t chunk_begin_ = length_;  // Of the chunk that is still growing, if it is less than `length_`.
    uint32_t checksum_ = 0;
    bool ends_chunk_ = false;
    Packer packer_;
    uint64_t definitions_ = 0;
    int64_t checked_until_ = 0;
    std::optional<uint64_t> truncated_to_;
    bool begun_ = false;
    bool trimmed_ = false;
};

}  // namespace vkpulse
