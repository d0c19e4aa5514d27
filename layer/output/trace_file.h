// Which file a process's trace goes to. No file that holds something is ever overwritten.
#pragma once

#include <sys/stat.h>

#include <string>

namespace vkpulse {

struct TraceFile {
    int descriptor = -1;
    std::string path;
};

// Opens and locks a file that is empty or holds an earlier trace, or else warns.
// `%p` in the pattern is the process id, and `%%p` is `%p`.
TraceFile open_trace_file(const std::string& pattern);

// A new file with an earlier trace's owner and mode, which is to take its name.
class Successor {
  public:
    // Closes `earlier` in the end, if there is a descriptor to use instead. If not, errno says why.
    Successor(int earlier, const std::string& path);
    ~Successor();
    Successor(const Successor&) = delete;
    Successor& operator=(const Successor&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }

    // The earlier trace goes from t.vkp to t.old.vkp, t.old-2.vkp, ... Returns 0 or an errno.
    [[nodiscard]] int take_name() const;

  private:
    int earlier_;
    int descriptor_ = -1;
    std::string path_;
    std::string draft_;
};

// A new, locked file with the owner and mode of another; or -1, and errno says why.
int open_draft(const std::string& path, int like);

inline bool is_same_file(const struct stat& one, const struct stat& other) {
    return one.st_ino == other.st_ino && one.st_dev == other.st_dev;
}

// The absolute path, without symbolic links.
std::string resolved(const std::string& path);

void warn_unwritable(const std::string& path, const char* cause);

}  // namespace vkpulse
