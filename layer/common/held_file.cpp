#include "common/held_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cancellation.h"
#include "common/system.h"

namespace vkpulse {

bool HeldFile::hold(int file) {
    // A limit on descriptors bounds their numbers, so these take nothing from a program that lowers its own.
    // From 64 on, the kernel would have to grow the table, which stalls a program with threads.
    constexpr int kAside = 56;
    const Uncancellable uncancellable;
    close();
    if (file < 0) return false;
    int moved = fcntl(file, F_DUPFD_CLOEXEC, kAside);
    if (moved < 0) moved = fcntl(file, F_DUPFD_CLOEXEC, kFewestDescriptors);
    ::close(file);
    struct stat status{};
    if (moved < 0 || fstat(moved, &status) != 0) return false;
    device_ = status.st_dev;
    inode_ = status.st_ino;
    number_ = moved;
    return true;
}

int HeldFile::number() const {
    const int file = number_;
    struct stat status{};
    return file >= 0 && fstat(file, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_ ? file : -1;
}

void HeldFile::close() {
    const Uncancellable uncancellable;
    const int file = number();
    number_ = -1;
    if (file >= 0) ::close(file);
}

}  // namespace vkpulse
