#include "output/lift_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "format/chunk.h"

namespace vkpulse {
namespace {

[[noreturn]] void throw_errno(int number = errno) {
    throw std::system_error(number, std::generic_category());
}

// Less than `size` only at the end of the file.
std::string read_at(int descriptor, uint64_t place, size_t size) {
    std::string bytes(size, '\0');
    const ssize_t count = TEMP_FAILURE_RETRY(pread(descriptor, bytes.data(), size, static_cast<off_t>(place)));
    if (count < 0) throw_errno();
    bytes.resize(static_cast<size_t>(count));
    return bytes;
}

}  // namespace

LiftFile::LiftFile(const std::string& folder)
    : path_(folder + "/vkpulse-lift-XXXXXX"), descriptor_(mkostemp(path_.data(), O_CLOEXEC)) {
    if (descriptor_ < 0) throw_errno();
}

LiftFile::~LiftFile() {
    close(descriptor_);
    unlink(path_.c_str());
}

uint64_t LiftFile::append(std::string_view bytes) {
    // Past the limit, a signal would end the program.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ + bytes.size() > limit.rlim_cur)
        throw_errno(EFBIG);
    const uint64_t place = size_;
    while (!bytes.empty()) {
        const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
        if (count <= 0) throw_errno();
        bytes.remove_prefix(static_cast<size_t>(count));
        size_ += static_cast<uint64_t>(count);
    }
    return place;
}

bool LiftFile::holds(uint64_t place, std::string_view bytes) const {
    return read_at(descriptor_, place, bytes.size()) == bytes;
}

void LiftFile::end_entry(std::string_view facts) {
    const std::array<uint64_t, 2> sizes{size_ - entry_start_, facts.size()};
    append(std::string(facts).append(bytes_in(sizes)).append("VKPLIFT1"));
    entry_start_ = size_;
}

void LiftFile::append_entries_of(const std::string& other) {
    const int source = open(other.c_str(), O_RDONLY | O_CLOEXEC);
    if (source < 0) throw_errno();
    const std::unique_ptr<const int, void (*)(const int*)> closer(&source, [](const int* file) { close(*file); });
    for (std::string piece; !(piece = read_at(source, size_ - entry_start_, 1 << 20)).empty();) append(piece);
    entry_start_ = size_;
}

}  // namespace vkpulse
