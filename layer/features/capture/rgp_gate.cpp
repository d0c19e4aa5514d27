#include "features/capture/rgp_gate.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <vector>

namespace vkpulse::rgp {
namespace {

// A child inherits the process name, and may have some other folder under the same descriptor.
constexpr const char* kInner = "/vkpulse-rgp";

struct Gate {
    Gate() {
        const int null = ::open("/dev/null", O_PATH | O_CLOEXEC);
        shut = fcntl(null, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        descriptor = fcntl(null, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (null >= 0) ::close(null);
    }

    int shut;
    int descriptor;
};

// Mesa reads its process name once, so a forked child must keep the number.
const Gate& gate() {
    static const Gate instance;
    return instance;
}

std::vector<std::string> files_in(const std::string& folder) {
    std::vector<std::string> paths;
    DIR* listing = opendir(folder.c_str());
    if (listing == nullptr) return paths;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this listing.
    while (const dirent* entry = readdir(listing)) {
        if (entry->d_name[0] != '.') paths.push_back(folder + "/" + entry->d_name);
    }
    closedir(listing);
    return paths;
}

}  // namespace

std::string gate_path() {
    // A program that closes all descriptors may have put its own files under these numbers.
    for (const int descriptor : {gate().shut, gate().descriptor}) {
        const int flags = fcntl(descriptor, F_GETFL);
        if (flags < 0 || (flags & O_PATH) == 0) return {};
    }
    // /tmp may be a link to some deeper folder. At the root, ".." stays there.
    const std::string path = "../../../../../../proc/self/fd/" + std::to_string(gate().descriptor);
    return access(("/tmp/" + path).c_str(), F_OK) == 0 ? path + kInner : "";
}

Drop::Drop(const std::string& stem) : outer_(stem + ".radv"), inner_(outer_ + kInner) {
    if (mkdir(outer_.c_str(), S_IRWXU) == 0 && mkdir(inner_.c_str(), S_IRWXU) == 0) {
        descriptor_ = ::open(outer_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (descriptor_ < 0) error_ = errno;
}

Drop::~Drop() {
    for (const std::string& path : files_in(inner_)) unlink(path.c_str());
    rmdir(inner_.c_str());
    rmdir(outer_.c_str());
    if (descriptor_ >= 0) ::close(descriptor_);
}

void Drop::open() const {
    dup3(descriptor_, gate().descriptor, O_CLOEXEC);
}

void Drop::close() {
    dup3(gate().shut, gate().descriptor, O_CLOEXEC);
}

bool Drop::create(const char* name) const {
    return mknod((inner_ + "/" + name).c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) == 0;
}

bool Drop::holds(const char* name) const {
    return access((inner_ + "/" + name).c_str(), F_OK) == 0;
}

bool Drop::disk_is_full() const {
    struct statvfs disk{};
    if (statvfs(inner_.c_str(), &disk) != 0) return false;
    return (disk.f_blocks > 0 && disk.f_bavail == 0) || (disk.f_files > 0 && disk.f_favail == 0);
}

bool Drop::take_trace(const std::string& destination) const {
    for (const std::string& path : files_in(inner_)) {
        if (path.ends_with(".rgp")) return std::rename(path.c_str(), destination.c_str()) == 0;
    }
    return false;
}

}  // namespace vkpulse::rgp
