#include "stream/file_sink.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"

namespace vkpulse {
namespace {

constexpr size_t kLargestStep = 2 << 20;
constexpr size_t kSmallestStep = 64 << 10;

// t.vkp, t.1234.vkp, t.1234-2.vkp, ...
std::string with_suffix(const std::string& path, const std::string& pid, int attempt) {
    if (attempt == 0) return path;
    const size_t name = path.rfind('/') + 1;
    const size_t dot = path.rfind('.');
    const size_t at = dot != std::string::npos && dot > name ? dot : path.size();
    std::string suffixed = path.substr(0, at).append(".").append(pid);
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

const char* cause_of(int error) {
    if (error == ENOENT) return "it was deleted or replaced";
    return error == EBADF ? "the program closed its descriptor" : std::strerror(error);
}

void warn_unwritable(const std::string& path, const char* cause) {
    warn("cannot write the trace " + path + ": " + cause + ". The program runs on.");
}

}  // namespace

std::unique_ptr<FileSink> FileSink::open(const std::string& pattern) {
    const Uncancellable uncancellable;
    const std::string pid = std::to_string(getpid());
    std::string wanted = pattern;
    for (size_t at = 0; (at = wanted.find("%p", at)) != std::string::npos;) wanted.replace(at, 2, pid);

    for (int attempt = 0;; ++attempt) {
        // Only a name that the user gave in full is replaced: process ids recur, and survive exec.
        const int exclusive = attempt > 0 || wanted != pattern ? O_EXCL : 0;
        const std::string path = with_suffix(wanted, pid, attempt);
        // Opening a serial line, or a file that another process has leased, would wait.
        constexpr int kFlags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
        const int file = above_standard_streams(::open(path.c_str(), kFlags | exclusive, 0666));
        if (file < 0 && errno == EEXIST) continue;
        if (file < 0) {
            warn_unwritable(path, std::strerror(errno));
            return nullptr;
        }
        auto sink = std::make_unique<FileSink>(file, path);
        if (!S_ISREG(sink->opened_.st_mode)) {
            warn_unwritable(path, "it is not a regular file");
            return nullptr;
        }
        if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
        return sink->opened_.st_size > 0 || sink->begin() ? std::move(sink) : nullptr;
    }
}

FileSink::FileSink(int file, std::string path) : file_(file), path_(std::move(path)) {
    fstat(file_, &opened_);
}

FileSink::~FileSink() {
    const Uncancellable uncancellable;
    if (window_ != nullptr) munmap(window_, window_size_);
    if (header_ != nullptr) munmap(header_, sizeof *header_);
    if (still_ours()) close(file_);
}

bool FileSink::begin() {
    if (header_ != nullptr) return true;
    int error = empty_file();
    if (error == 0) {
        header_ = reinterpret_cast<schema::StreamHeader*>(map(0, sizeof *header_));
        if (header_ == nullptr) error = errno;
    }
    if (error != 0 || header_ == nullptr) {
        warn_unwritable(path_, cause_of(error));
        return false;
    }
    length_ = sizeof *header_;
    *header_ = {.length = length_};
    return postponed_.empty() || store(std::exchange(postponed_, {}));
}

// What the file holds goes only once it is clear that a trace can be written there.
int FileSink::empty_file() {
    struct stat before{};
    fstat(file_, &before);
    if (const int error = map_window(sizeof *header_); error != 0) {
        if (still_ours()) std::ignore = ftruncate(file_, before.st_size);
        return error;
    }
    if (before.st_size == 0) return 0;
    return ftruncate(file_, 0) != 0 ? errno : map_window(sizeof *header_);
}

bool FileSink::append(std::string_view chunk) {
    // A thread with descriptors of its own cannot make the file grow; the next of the program's threads will.
    if (header_ == nullptr ||
        ((!postponed_.empty() || length_ + chunk.size() > reserved_) && has_private_descriptors())) {
        if (postponed_.size() < kLargestStep) postponed_.append(chunk);
        return true;
    }
    return (postponed_.empty() || store(std::exchange(postponed_, {}))) && store(chunk);
}

bool FileSink::store(std::string_view chunk) {
    if (length_ + chunk.size() > reserved_) {
        if (const int error = map_window(chunk.size()); error != 0) {
            trim();
            header_->length = length_ + chunk.size();  // Readers then see that the end is missing.
            warn_unwritable(path_, cause_of(error));
            return false;
        }
    }
    std::memcpy(window_ + (length_ - window_begin_), chunk.data(), chunk.size());
    length_ += chunk.size();
    std::atomic_ref(header_->length).store(length_, std::memory_order_release);
    return true;
}

// Only a window is mapped, so that a long trace does not count as the program's memory.
int FileSink::map_window(size_t needed) {
    const Uncancellable uncancellable;
    if (!still_ours()) return EBADF;
    if (deleted()) return ENOENT;
    const uint64_t ahead = trimmed_ ? 0 : std::clamp<uint64_t>(length_, kSmallestStep, kLargestStep);
    uint64_t end = length_ + needed + ahead;

    // Passing this limit would raise SIGXFSZ, and writing to unreserved space on a full disk SIGBUS.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0) end = std::min<uint64_t>(end, limit.rlim_cur);
    if (end < length_ + needed) return EFBIG;
    int error = EINTR;
    while (error == EINTR)
        error = posix_fallocate(file_, static_cast<off_t>(length_), static_cast<off_t>(end - length_));
    if (error != 0) return error;

    const uint64_t begin = length_ - (length_ % sysconf(_SC_PAGESIZE));
    char* window = map(begin, end - begin);
    if (window == nullptr) return errno;
    const std::scoped_lock lock(window_mutex_);
    if (window_ != nullptr) munmap(window_, window_size_);
    touched_ = begin;
    window_ = window;
    window_begin_ = begin;
    window_size_ = end - begin;
    reserved_ = end;
    return 0;
}

void FileSink::touch_ahead() {
    constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14. Unlike a store, it raises no signal.
    constexpr uint64_t kPeriodsAhead = 3;
    if (header_ == nullptr) return;
    const uint64_t page = sysconf(_SC_PAGESIZE);
    const uint64_t length = std::atomic_ref(header_->length).load(std::memory_order_relaxed);
    const uint64_t wanted = length + (kPeriodsAhead * (length - std::exchange(length_at_touch_, length)));
    // A page at a time, so that neither a writer nor the program's own mmap waits for long.
    for (bool more = true; more;) {
        const std::scoped_lock lock(window_mutex_);
        touched_ = std::max(touched_, length - (length % page));
        more = touched_ < std::min(wanted, window_begin_ + window_size_) &&
               madvise(window_ + (touched_ - window_begin_), page, kPopulateWrite) == 0;
        if (more) touched_ += page;
    }
}

char* FileSink::map(uint64_t offset, size_t size) const {
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, static_cast<off_t>(offset));
    if (address == MAP_FAILED) return nullptr;
    madvise(address, size, MADV_DONTFORK);
    return static_cast<char*>(address);
}

// A program that closes all descriptors may have opened a file of its own under our number.
bool FileSink::still_ours() const {
    struct stat status{};
    return fstat(file_, &status) == 0 && status.st_ino == opened_.st_ino && status.st_dev == opened_.st_dev;
}

// A file that never had a name, such as a memfd, is not meant.
bool FileSink::deleted() const {
    struct stat status{};
    return opened_.st_nlink > 0 && still_ours() && fstat(file_, &status) == 0 && status.st_nlink == 0;
}

bool FileSink::finish() {
    if (header_ == nullptr) {
        warn("the program created no Vulkan device, so " + path_ + " is left as it was.");
        return false;
    }
    if (deleted()) {
        warn("the trace " + path_ + " was deleted or replaced while the program ran, so it is lost.");
        return false;
    }
    if (!postponed_.empty() && !store(std::exchange(postponed_, {}))) return false;
    trim();
    return true;
}

void FileSink::trim() {
    trimmed_ = true;
    if (still_ours() && ftruncate(file_, static_cast<off_t>(length_)) == 0) reserved_ = length_;
}

void FileSink::abandon() const {
    const Uncancellable uncancellable;
    if (still_ours()) close(file_);
}

}  // namespace vkpulse
