// Appends chunks to a mapped file, so that they outlast any end of the program.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "stream/schema.h"

namespace vkpulse {

class FileSink {
  public:
    // `%p` in the pattern is the process id. Warns and returns null where the file cannot be written.
    // A file that holds something is left as it is until `begin`, and chunks wait in memory.
    static std::unique_ptr<FileSink> open(const std::string& pattern);

    FileSink(int file, std::string path);
    ~FileSink();
    FileSink(const FileSink&) = delete;
    FileSink& operator=(const FileSink&) = delete;

    // These three return false, after a warning, once the file takes no more.
    bool begin();
    bool append(std::string_view chunk);
    // Gives back the space reserved ahead. Later chunks still arrive.
    bool finish();

    // Maps the pages that are about to be written, which takes tens of microseconds each in a virtual machine.
    // For a thread of the layer's; it may run beside `append`.
    void touch_ahead();

    // For a forked child, which has none of the mappings.
    void abandon() const;

  private:
    int empty_file();
    void trim();
    bool store(std::string_view chunk);
    int map_window(size_t needed);
    [[nodiscard]] char* map(uint64_t offset, size_t size) const;
    [[nodiscard]] bool still_ours() const;
    [[nodiscard]] bool deleted() const;

    int file_;
    std::string path_;
    std::string postponed_;
    struct stat opened_{};
    schema::StreamHeader* header_ = nullptr;
    Mutex window_mutex_;  // Held to move the window, or to use it beside `append`.
    uint64_t length_at_touch_ = 0;
    uint64_t touched_ = 0;
    char* window_ = nullptr;
    uint64_t window_begin_ = 0;
    size_t window_size_ = 0;
    uint64_t reserved_ = 0;
    uint64_t length_ = 0;
    bool trimmed_ = false;
};

}  // namespace vkpulse
