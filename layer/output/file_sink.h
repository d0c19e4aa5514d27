// Appends chunks to a mapped file, so that they outlast any end of the program.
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
#include "format/schema.h"

namespace vkpulse {

class FileSink {
  public:
    // Takes what `open_trace_file` does. Warns and returns null where the file cannot be written.
    // An earlier trace keeps its name until `begin`, and chunks wait in memory.
    static std::unique_ptr<FileSink> open(const std::string& pattern);

    FileSink(int file, std::string path);
    ~FileSink();
    FileSink(const FileSink&) = delete;
    FileSink& operator=(const FileSink&) = delete;

    // These four return false, after a warning, once the file takes no more.
    bool begin();
    bool append(std::string_view chunk, int64_t now);
    // Looks for a truncation now, as `append` does from time to time.
    bool check();
    // Gives back the space reserved ahead. Later chunks still arrive.
    bool finish();

    // The bytes that were left. Chunks are dropped from then on, until `resume_at`.
    [[nodiscard]] std::optional<uint64_t> truncated_to() const { return truncated_to_; }
    void resume_at(uint64_t length);

    [[nodiscard]] uint64_t length() const { return length_ + postponed_.size(); }
    [[nodiscard]] const std::string& path() const { return path_; }

    // Maps the pages that are about to be written, which takes tens of microseconds each in a virtual machine.
    // For a thread of the layer's; it may run beside `append`.
    void touch_ahead();

    // For a forked child, which has none of the mappings.
    void abandon();

  private:
    bool begin_beside_earlier_trace();
    [[nodiscard]] bool give_up(int error) const;
    int assess_change(uint64_t size);
    void trim();
    bool store(std::string_view chunk, int64_t now);
    bool copy(std::string_view chunk, uint64_t length, int64_t now);
    int map_window(size_t needed);
    int reserve(uint64_t begin, uint64_t end);
    [[nodiscard]] char* map(uint64_t offset, size_t size) const;
    [[nodiscard]] bool still_ours() const;
    [[nodiscard]] bool deleted() const;

    int file_;
    std::string path_;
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
    int64_t checked_until_ = 0;
    std::optional<uint64_t> truncated_to_;
    bool begun_ = false;
    bool trimmed_ = false;
};

}  // namespace vkpulse
