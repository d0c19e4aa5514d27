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
    if (file > STDERR_FILENO) return file;
    const int moved = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(file);
    return moved;
}

void warn_unwritable(const std::string& path, const char* cause) {
    warn("cannot write the trace " + path + ": " + cause + ". The program runs on.");
}

}  // namespace

std::unique_ptr<FileSink> FileSink::open(const std::string& pattern) {
    const std::string pid = std::to_string(getpid());
    std::string wanted = pattern;
    for (size_t at = 0; (at = wanted.find("%p", at)) != std::string::npos;) wanted.replace(at, 2, pid);

    for (int attempt = 0;; ++attempt) {
        // Only a name that the user gave in full is replaced: process ids recur, and survive exec.
        const int exclusive = attempt > 0 || wanted != pattern ? O_EXCL : 0;
        const std::string path = with_suffix(wanted, pid, attempt);
        int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | exclusive, 0666);
        if (file < 0 && errno == EEXIST) continue;
        if (file < 0) {
            warn_unwritable(path, std::strerror(errno));
            return nullptr;
        }
        file = above_standard_streams(file);
        const bool held_by_another = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        auto sink = std::make_unique<FileSink>(file, path);
        if (held_by_another) continue;
        return sink->start() ? std::move(sink) : nullptr;
    }
}

FileSink::FileSink(int file, std::string path) : file_(file), path_(std::move(path)) {}

FileSink::~FileSink() {
    if (window_ != nullptr) munmap(window_, window_size_);
    if (header_ != nullptr) munmap(header_, sizeof *header_);
    if (inode_ == 0 || still_ours()) close(file_);
}

bool FileSink::start() {
    struct stat status{};
    if (fstat(file_, &status) != 0 || !S_ISREG(status.st_mode)) {
        warn_unwritable(path_, "it is not a regular file");
        return false;
    }
    inode_ = status.st_ino;
    int error = ftruncate(file_, 0) != 0 ? errno : map_window(sizeof *header_);
    if (error == 0) {
        header_ = reinterpret_cast<schema::StreamHeader*>(map(0, sizeof *header_));
        if (header_ == nullptr) error = errno;
    }
    if (error != 0 || header_ == nullptr) {
        warn_unwritable(path_, std::strerror(error));
        return false;
    }
    length_ = sizeof *header_;
    *header_ = {.length = length_};
    return true;
}

bool FileSink::append(std::string_view chunk) {
    // A thread with descriptors of its own cannot make the file grow; the next of the program's threads will.
    if (has_private_descriptors() && (!postponed_.empty() || length_ + chunk.size() > reserved_)) {
        if (postponed_.size() < kLargestStep) postponed_.append(chunk);
        return true;
    }
    return (postponed_.empty() || store(std::exchange(postponed_, {}))) && store(chunk);
}

bool FileSink::store(std::string_view chunk) {
    if (length_ + chunk.size() > reserved_) {
        if (const int error = map_window(chunk.size()); error != 0) {
            warn_unwritable(path_, std::strerror(error));
            trim();
            header_->length = length_ + chunk.size();  // Readers then see that the end is missing.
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
    if (!still_ours()) return EBADF;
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
    return fstat(file_, &status) == 0 && status.st_ino == inode_;
}

void FileSink::trim() {
    trimmed_ = true;
    if (still_ours() && ftruncate(file_, static_cast<off_t>(length_)) == 0) reserved_ = length_;
}

void FileSink::abandon() const {
    if (still_ours()) close(file_);
}

}  // namespace vkpulse
