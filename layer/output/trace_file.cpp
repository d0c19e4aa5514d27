#include "output/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "common/system.h"
#include "format/schema.h"

namespace vkpulse {
namespace {

// Opening a serial line, or a file that another process has leased, would wait.
constexpr int kOpenFlags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

// t.vkp, t.SUFFIX.vkp, t.SUFFIX-2.vkp, ...
std::string with_suffix(const std::string& path, const std::string& suffix, int attempt) {
    if (attempt == 0) return path;
    const size_t name = path.rfind('/') + 1;
    const size_t dot = path.rfind('.');
    const size_t at = dot != std::string::npos && dot > name ? dot : path.size();
    std::string suffixed = path.substr(0, at).append(".").append(suffix);
    if (attempt > 1) suffixed.append("-").append(std::to_string(attempt));
    return suffixed.append(path, at);
}

// In a program with closed standard streams, its own prints would land in the trace.
int above_standard_streams(int file) {
    if (file < 0 || file > STDERR_FILENO) return file;
    const int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int error = errno;
    close(file);
    errno = error;
    return moved;
}

bool is_empty_or_trace(int file) {
    std::array start = schema::kMagic;
    return pread(file, start.data(), start.size(), 0) >= 0 && start == schema::kMagic;
}

// False also if another process has given the name to a new file since we opened this one.
bool lock_named(int file, const struct stat& opened, const std::string& path) {
    struct stat named{};
    return (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
           (stat(path.c_str(), &named) != 0 || is_same_file(named, opened));
}

void copy_permissions(int from, int to) {
    struct stat status{};
    if (fstat(from, &status) != 0) return;
    // What one group was allowed must not pass to another.
    if (fchown(to, status.st_uid, status.st_gid) != 0 && fchown(to, -1, status.st_gid) != 0) {
        fchmod(to, status.st_mode & S_IRWXU);
        return;
    }
    constexpr const char* kAcl = "system.posix_acl_access";
    std::array<char, 4096> acl{};
    const ssize_t size = fgetxattr(from, kAcl, acl.data(), acl.size());
    if (size <= 0) fremovexattr(to, kAcl);  // The folder may have given it one.
    if (size <= 0 || fsetxattr(to, kAcl, acl.data(), size, 0) == 0) fchmod(to, status.st_mode & ACCESSPERMS);
}

void warn_taken(const std::string& wanted, const std::string& path) {
    warn("another process is writing " + wanted + ", so this trace is " + path + ".");
}

}  // namespace

// The program may change its folder, and a symbolic link has to stay one.
std::string resolved(const std::string& path) {
    std::array<char, PATH_MAX> full{};
    return realpath(path.c_str(), full.data()) != nullptr ? full.data() : path;
}

int open_draft(const std::string& path, int like) {
    const int file = above_standard_streams(open(path.c_str(), kOpenFlags | O_EXCL, 0600));
    if (file < 0) return file;
    flock(file, LOCK_EX | LOCK_NB);
    copy_permissions(like, file);
    return file;
}

void warn_unwritable(const std::string& path, const char* cause) {
    warn("cannot write the trace " + path + ": " + cause + ". The program runs on.");
}

TraceFile open_trace_file(const std::string& pattern) {
    const std::string pid = std::to_string(getpid());
    std::string wanted = pattern;
    bool has_pid = false;
    for (size_t at = 0; (at = wanted.find("%p", at)) != std::string::npos; ++at) {
        const bool is_literal = at > 0 && wanted[at - 1] == '%';
        is_literal ? wanted.erase(at, 1) : wanted.replace(at, 2, pid);
        has_pid |= !is_literal;
    }

    for (int attempt = 0;; ++attempt) {
        // Only a name that the user gave in full passes to a new trace: process ids recur, and survive exec.
        const int exclusive = attempt > 0 || has_pid ? O_EXCL : 0;
        const std::string path = with_suffix(wanted, pid, attempt);
        const int file = above_standard_streams(open(path.c_str(), kOpenFlags | exclusive, 0666));
        if (file < 0 && errno == EEXIST) continue;
        struct stat status{};
        const char* refusal = nullptr;
        if (file < 0 || fstat(file, &status) != 0) {
            refusal = std::strerror(errno);
        } else if (!S_ISREG(status.st_mode)) {
            refusal = "it is not a regular file";
        } else if (!lock_named(file, status, path)) {
            close(file);
            continue;
        } else if (!is_empty_or_trace(file)) {
            refusal = "it is another kind of file, and is left as it is";
        }
        if (refusal != nullptr) {
            if (file >= 0) close(file);
            warn_unwritable(path, refusal);
            return {};
        }
        if (attempt > 0 && !has_pid) warn_taken(wanted, path);
        return {file, status.st_size > 0 ? resolved(path) : path};
    }
}

Successor::Successor(int earlier, const std::string& path)
    : earlier_(earlier),
      path_(path),
      draft_(path.substr(0, path.rfind('/') + 1) + ".vkpulse-" + std::to_string(now_ns(CLOCK_REALTIME))) {
    descriptor_ = open_draft(draft_, earlier);
}

Successor::~Successor() {
    if (descriptor_ < 0) return;
    unlink(draft_.c_str());
    close(earlier_);
}

int Successor::take_name() const {
    std::string aside;
    struct stat status{};
    for (int attempt = 1; aside.empty() || lstat(aside.c_str(), &status) == 0; ++attempt)
        aside = with_suffix(path_, "old", attempt);
    // With a link, the name is never free for another process to take. Not every file system has them.
    const bool kept = link(path_.c_str(), aside.c_str()) == 0 || rename(path_.c_str(), aside.c_str()) == 0;
    if ((!kept && errno != ENOENT) || rename(draft_.c_str(), path_.c_str()) != 0) return errno;
    if (kept) warn("the earlier trace in " + path_ + " is now " + aside + ".");
    return 0;
}

}  // namespace vkpulse
