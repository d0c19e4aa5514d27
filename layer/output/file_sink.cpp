#include "output/file_sink.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "output/bus_guard.h"
#include "output/trace_file.h"

namespace vkpulse {
namespace {

constexpr size_t kLargestStep = 2 << 20;
constexpr size_t kSmallestStep = 64 << 10;

// Beside the values of errno.
constexpr int kOverwritten = -1;

const char* cause_of(int error) {
    if (error == kOverwritten) return "something else has written to it";
    if (error == ENOENT) return "it was deleted or replaced";
    return error == EBADF ? "the program closed its descriptor" : std::strerror(error);
}

}  // namespace

std::unique_ptr<FileSink> FileSink::open(const std::string& pattern, uint64_t size_limit) {
    const Uncancellable uncancellable;
    TraceFile file = open_trace_file(pattern);
    if (file.descriptor < 0) return nullptr;
    auto sink = std::make_unique<FileSink>(file.descriptor, std::move(file.path), size_limit);
    return sink->opened_.st_size > 0 || sink->begin() ? std::move(sink) : nullptr;
}

FileSink::FileSink(int file, std::string path, uint64_t size_limit)
    : file_(file),
      path_(std::move(path)),
      largest_step_(std::clamp<uint64_t>(size_limit / 16, kSmallestStep, kLargestStep)) {
    fstat(file_, &opened_);
}

FileSink::~FileSink() {
    const Uncancellable uncancellable;
    BusGuard::watch({});
    if (window_ != nullptr) munmap(window_, window_size_);
    if (header_ != nullptr) munmap(header_, sizeof *header_);
    if (still_ours()) close(file_);
}

bool FileSink::begin() {
    if (begun_) return true;
    const Uncancellable uncancellable;
    if (opened_.st_size > 0) {
        if (!begin_beside_earlier_trace()) return false;
    } else if (const int error = map_window(0); error != 0) {
        if (still_ours()) std::ignore = ftruncate(file_, 0);
        return give_up(error);
    }
    begun_ = true;
    return store(std::exchange(postponed_, {}), now_ns());
}

// The earlier trace gives up its name only once it is clear that there is room for a new one.
bool FileSink::begin_beside_earlier_trace() {
    if (!still_ours()) return give_up(EBADF);
    Successor successor(file_, path_);
    if (successor.descriptor() < 0) return give_up(errno);
    file_ = successor.descriptor();
    fstat(file_, &opened_);
    int error = map_window(0);
    if (error == 0) error = successor.take_name();
    return error == 0 || give_up(error);
}

bool FileSink::give_up(int error) const {
    warn_unwritable(path_, cause_of(error));
    return false;
}

bool FileSink::append_with_checks(std::string_view records, int64_t now) {
    // A thread with descriptors of its own cannot make the file grow; the next of the program's threads will.
    if (!begun_ || ((!postponed_.empty() || !has_room_for(records)) && has_private_descriptors())) {
        if (postponed_.size() < kLargestStep) postponed_.append(records);
        return true;
    }
    return (postponed_.empty() || store(std::exchange(postponed_, {}), now)) && store(records, now);
}

bool FileSink::store(std::string_view records, int64_t now) {
    if (now >= checked_until_) {
        // Without the handler, looking before every store is all that can be done.
        if (BusGuard::install()) checked_until_ = now + BusGuard::kRecheckNs;
        if (!check()) return false;
    }
    if (!has_room_for(records)) {
        if (!check()) return false;
        if (const int error = truncated_to_ ? 0 : map_window(records.size() + kMostFraming); error != 0) {
            if (error == kOverwritten) return give_up(error);
            trim();
            const BusGuard guard(now);
            if (header_ != nullptr)
                state_length(length_ + records.size());  // Readers then see that the end is missing.
            return give_up(error);
        }
    }
    if (truncated_to_ || copy(records, now)) return true;
    if (has_private_descriptors()) {
        reserved_ = 0;
        return append_with_checks(records, now);
    }
    if (!still_ours()) return give_up(EBADF);
    if (!check()) return false;
    if (truncated_to_) return true;
    // Either only the reserved space was cut off, or the file system failed.
    return reserved_ == 0 ? store(records, now) : give_up(EIO);
}

// False if the file was not there to take them. One aligned store of the chunk's header makes them part of it.
bool FileSink::copy(std::string_view records, int64_t now) {
    const bool has_chunk = length_ > chunk_begin_;
    const bool must_end = std::exchange(ends_chunk_, false) || trimmed_;
    if (!has_chunk && records.empty()) return true;
    const BusGuard guard(now);
    // The page in which a truncated file ends still takes stores, and drops them. The last one faults.
    [[maybe_unused]] const char last = *static_cast<volatile const char*>(window_ + window_size_ - 1);

    char* const chunk = window_ + (chunk_begin_ - window_begin_);
    char* const begin = chunk + (has_chunk ? length_ - chunk_begin_ : sizeof(schema::ChunkHeader));
    if (!has_chunk) packer_.begin_chunk();
    char* end = begin;
    while (const auto record = RecordView::take(records)) {
        definitions_ += schema::is_detail(record->type) ? 0 : 1;
        packer_.pack(*record, end);
    }
    const bool ends = must_end || std::cmp_greater(end - chunk, Packer::kChunkBytes);
    if (ends) end = std::fill_n(end, Packer::padding_for(end - chunk), Packer::kPadding);
    const schema::ChunkHeader header{static_cast<uint32_t>(end - chunk - sizeof header),
                                     crc32({begin, end}, has_chunk ? checksum_ : 0)};
    std::atomic_ref(*reinterpret_cast<uint64_t*>(chunk))
        .store(std::bit_cast<uint64_t>(header), std::memory_order_release);
    const uint64_t length = chunk_begin_ + (end - chunk);
    if (ends && !BusGuard::faulted()) state_length(length);
    if (BusGuard::faulted()) {
        packer_.stop_until_next_chunk();
        return false;
    }
    length_ = length;
    written_.store(length, std::memory_order_relaxed);
    checksum_ = header.checksum;
    if (ends) chunk_begin_ = length;
    return true;
}

void FileSink::state_length(uint64_t length) {
    std::atomic_ref(header_->length).store(length, std::memory_order_release);
}

void FileSink::watch_mappings() {
    BusGuard::watch({std::span(window_, window_size_),
                     std::span(reinterpret_cast<char*>(header_), header_ != nullptr ? sizeof *header_ : 0)});
}

bool FileSink::end_chunk() {
    ends_chunk_ = true;
    return append({}, now_ns());
}

int FileSink::usable_descriptor() {
    const Uncancellable uncancellable;
    return begun_ && !truncated_to_ && !has_private_descriptors() && sandbox_.absent() && still_ours() ? file_ : -1;
}

bool FileSink::move_to(int file, uint64_t length) {
    const Uncancellable uncancellable;
    close(std::exchange(file_, file));
    fstat(file_, &opened_);
    file_size_ = length_ = chunk_begin_ = length;
    reserved_ = 0;
    const int error = map_window(0);
    return error == 0 || give_up(error);
}

bool FileSink::check() {
    struct stat status{};
    // Without its descriptor, the file still takes what fits into the window.
    if (!begun_ || truncated_to_ || fstat(file_, &status) != 0 || !is_same_file(status, opened_)) return true;
    if (std::cmp_equal(status.st_size, file_size_)) return true;
    const int error = assess_change(status.st_size);
    return error == 0 || give_up(error);
}

// A file that now holds something else is not ours to write to.
int FileSink::assess_change(uint64_t size) {
    const Uncancellable uncancellable;
    schema::StreamHeader header{.magic{}};
    const ssize_t got = pread(file_, &header, sizeof header, 0);
    if (got < 0) return errno;
    const bool has_header = got == sizeof header && header.magic == schema::kMagic;
    const auto matches = [](char found, char wanted) { return found == wanted || found == 0; };
    if (size > file_size_ || !std::ranges::equal(header.magic, schema::kMagic, matches) ||
        (has_header && header.length != chunk_begin_)) {
        return kOverwritten;
    }
    file_size_ = size;
    reserved_ = 0;
    if (!has_header || size < length_) truncated_to_ = has_header ? size : 0;
    return 0;
}

void FileSink::resume_at(uint64_t length) {
    truncated_to_.reset();
    length_ = chunk_begin_ = length;
    // Whole chunks after the new end would be read twice.
    file_size_ = std::min(file_size_, length);
    if (still_ours()) std::ignore = ftruncate(file_, static_cast<off_t>(file_size_));
}

// Only a window is mapped, so that a long trace does not count as the program's memory.
int FileSink::map_window(size_t needed) {
    const Uncancellable uncancellable;
    if (!still_ours()) return EBADF;
    if (deleted()) return ENOENT;
    const uint64_t ahead = trimmed_ ? 0 : std::clamp<uint64_t>(length_, kSmallestStep, largest_step_);
    uint64_t end = length_ + needed + ahead;
    end += Packer::padding_for(end % sizeof(schema::ChunkHeader));  // What stays unused then reads as an empty header.

    // Passing this limit would raise SIGXFSZ, and writing to unreserved space on a full disk SIGBUS.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0) end = std::min<uint64_t>(end, limit.rlim_cur);
    if (end < length_ + needed) return EFBIG;
    const uint64_t begin = chunk_begin_ - (chunk_begin_ % sysconf(_SC_PAGESIZE));
    if (const int error = reserve(begin, end); error != 0) return error;
    file_size_ = std::max(file_size_, end);

    // After a truncation the header may be gone, and its mapping too.
    if (reserved_ == 0) {
        BusGuard::watch({});
        if (header_ != nullptr) munmap(header_, sizeof *header_);
        header_ = reinterpret_cast<schema::StreamHeader*>(map(0, sizeof *header_));
        watch_mappings();
        if (header_ == nullptr) return errno;
        const schema::StreamHeader header{.version = schema::kPackedVersion, .length = chunk_begin_};
        if (pwrite(file_, &header, sizeof header, 0) < 0) return errno;
    } else if (char first = 0; pread(file_, &first, 1, 0) == 1 && first == 0) {
        return assess_change(file_size_);  // It was truncated just before it grew.
    }

    char* window = map(begin, end - begin);
    if (window == nullptr) return errno;
    const std::scoped_lock lock(window_mutex_);
    BusGuard::watch({});
    if (window_ != nullptr) munmap(window_, window_size_);
    touched_ = begin;
    window_ = window;
    window_begin_ = begin;
    window_size_ = end - begin;
    reserved_ = end;
    watch_mappings();
    return 0;
}

int FileSink::reserve(uint64_t begin, uint64_t end) {
    // Sandboxes seldom allow fallocate. A full disk then shows as a fault, which the guard absorbs.
    if (!sandbox_.absent()) return end <= file_size_ || ftruncate(file_, static_cast<off_t>(end)) == 0 ? 0 : errno;
    int error = EINTR;
    while (error == EINTR) error = posix_fallocate(file_, static_cast<off_t>(begin), static_cast<off_t>(end - begin));
    return error;
}

void FileSink::touch_ahead() {
    constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14. Unlike a store, it raises no signal.
    constexpr uint64_t kPeriodsAhead = 3;
    const uint64_t page = sysconf(_SC_PAGESIZE);
    const uint64_t length = written_.load(std::memory_order_relaxed);
    const uint64_t growth = length - std::min(length, std::exchange(length_at_touch_, length));
    const uint64_t wanted = length + (kPeriodsAhead * growth);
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
    return fstat(file_, &status) == 0 && is_same_file(status, opened_);
}

// A file that never had a name, such as a memfd, is not meant.
bool FileSink::deleted() const {
    struct stat status{};
    return opened_.st_nlink > 0 && still_ours() && fstat(file_, &status) == 0 && status.st_nlink == 0;
}

bool FileSink::finish() {
    if (!begun_) {
        warn("the program created no Vulkan device, so " + path_ + " is left as it was.");
        return false;
    }
    if (deleted()) {
        warn("the trace " + path_ + " was deleted or replaced while the program ran, so it is lost.");
        return false;
    }
    if (!postponed_.empty() && !store(std::exchange(postponed_, {}), now_ns())) return false;
    trim();
    return true;
}

void FileSink::trim() {
    trimmed_ = true;
    if (reserved_ > length_) copy({}, now_ns());  // Ends the chunk.
    if (still_ours() && ftruncate(file_, static_cast<off_t>(length_)) == 0) {
        file_size_ = length_;
        reserved_ = std::min(reserved_, length_);
    }
}

void FileSink::abandon() {
    BusGuard::watch({});
    sandbox_.close_in_child();
    const Uncancellable uncancellable;
    if (still_ours()) close(file_);
}

}  // namespace vkpulse
