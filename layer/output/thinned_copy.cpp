#include "output/thinned_copy.h"

#include <fcntl.h>

#include <cstdio>

#include "output/trace_file.h"

namespace vkpulse {
namespace {

int succeeded(int result) {
    if (result < 0) throw std::system_error(errno, std::generic_category());
    return result;
}

int number_of(const HeldFile& file) {
    const int number = file.number();
    if (number < 0) throw std::system_error(EBADF, std::generic_category());
    return number;
}

int held_copy(int file, HeldFile& held) {
    held.hold(succeeded(fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
    return number_of(held);
}

}  // namespace

ThinnedCopy::ThinnedCopy(int trace, const ThinningPlan& plan, uint64_t length, uint64_t recent)
    : bytes_(held_copy(trace, trace_), length),
      reader_(bytes_),
      thinner_(plan, [this](const RecordView& record) { add(record); }),
      recent_from_(length - std::min(length, recent)) {
    reader_.next_stream();
    draft_path_ = present_path();
    draft_path_.insert(draft_path_.rfind('/') + 1, ".").append(".thinning");
    unlink(draft_path_.c_str());  // A program that was killed may have left one.
    draft_.hold(succeeded(open_draft(draft_path_, trace)));
}

// The user may have renamed it.
std::string ThinnedCopy::present_path() const {
    const int trace = number_of(trace_);
    std::string path = resolved("/proc/self/fd/" + std::to_string(trace));
    struct stat named{};
    struct stat opened{};
    if (lstat(path.c_str(), &named) != 0 || fstat(trace, &opened) != 0 || !is_same_file(named, opened))
        throw std::system_error(ENOENT, std::generic_category());
    return path;
}

bool ThinnedCopy::advance(uint64_t length, uint64_t most) {
    const std::scoped_lock lock(mutex_);
    if (draft_path_.empty()) return true;
    // A rename starts the writing of all that is pending, and the program's threads would wait for that.
    sync_file_range(number_of(draft_), 0, 0, SYNC_FILE_RANGE_WRITE);
    return copy(length, most);
}

bool ThinnedCopy::copy(uint64_t length, uint64_t most) {
    number_of(trace_);
    bytes_.size = length;
    for (const uint64_t from = reader_.offset(); reader_.offset() < length;) {
        if (reader_.offset() - from >= most) return false;
        if (reader_.offset() >= recent_from_) thinner_.keep_the_rest();
        const std::optional<std::string_view> chunk = reader_.next_chunk();
        if (!chunk) throw std::system_error(EIO, std::generic_category());
        reader_.damaged |= !unpacker_.unpack(*chunk, true, [this](const RecordView& record) { thinner_.add(record); });
    }
    return true;
}

int ThinnedCopy::finish(uint64_t length) {
    const std::scoped_lock lock(mutex_);
    copy(length, UINT64_MAX);
    thinner_.finish();
    if (reader_.damaged) add(RecordView::of(schema::Notice{1}, "The trace is damaged: parts of it were skipped."));
    end_chunk();
    write(bytes_of(schema::StreamHeader{.version = schema::kPackedVersion, .length = length_}), 0);
    const std::string path = present_path();
    const int file = succeeded(fcntl(number_of(draft_), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (std::rename(draft_path_.c_str(), path.c_str()) != 0) {
        const int error = errno;
        close(file);
        throw std::system_error(error, std::generic_category());
    }
    draft_path_.clear();
    return file;
}

void ThinnedCopy::add(const RecordView& record) {
    if (chunk_.empty()) {
        chunk_.resize(sizeof(schema::ChunkHeader));
        packer_.begin_chunk();
    }
    const size_t used = chunk_.size();
    chunk_.resize(used + record.size());
    char* end = chunk_.data() + used;
    packer_.pack(record, end);
    chunk_.resize(end - chunk_.data());
    if (chunk_.size() > Packer::kChunkBytes) end_chunk();
}

void ThinnedCopy::end_chunk() {
    if (chunk_.empty()) return;
    chunk_.append(Packer::padding_for(chunk_.size()), Packer::kPadding);
    const std::string_view records = std::string_view(chunk_).substr(sizeof(schema::ChunkHeader));
    const schema::ChunkHeader header{static_cast<uint32_t>(records.size()), crc32(records)};
    std::memcpy(chunk_.data(), &header, sizeof header);
    write(chunk_, length_);
    length_ += chunk_.size();
    chunk_.clear();
    if (length_ - lists_forgotten_at_ < schema::kCommandListSpan) return;
    lists_forgotten_at_ = length_;
    thinner_.forget_copied_lists();
}

void ThinnedCopy::write(std::string_view bytes, uint64_t offset) const {
    const ssize_t written = pwrite(number_of(draft_), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written != std::ssize(bytes)) throw std::system_error(written < 0 ? errno : ENOSPC, std::generic_category());
}

void ThinnedCopy::discard() {
    const std::scoped_lock lock(mutex_);
    if (!draft_path_.empty()) unlink(draft_path_.c_str());
    draft_path_.clear();
}

void ThinnedCopy::close_in_child() {
    trace_.close();
    draft_.close();
}

}  // namespace vkpulse
