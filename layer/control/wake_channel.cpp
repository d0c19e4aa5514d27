#include "control/wake_channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <tuple>

namespace vkpulse {
namespace {

// One byte, and room for one descriptor.
struct Parcel {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

bool WakeChannel::open(HeldFile& far) {
    std::array ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data());
    const bool has_near = near_.hold(ends[0]);
    return far.hold(ends[1]) && has_near;
}

// With write, which every sandbox allows.
void WakeChannel::wake() const {
    if (const int file = near_.number(); file >= 0) std::ignore = write(file, "", 1);
}

bool WakeChannel::take_wakes(int far) {
    std::array<char, 64> wakes{};
    return read(far, wakes.data(), wakes.size()) != 0;
}

void WakeChannel::send(int far, int file) {
    Parcel parcel;
    cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
    header->cmsg_len = CMSG_LEN(sizeof file);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &file, sizeof file);
    sendmsg(far, &parcel.message, MSG_NOSIGNAL);
}

int WakeChannel::receive() const {
    Parcel parcel;
    int file = -1;
    if (recvmsg(near_.number(), &parcel.message, MSG_CMSG_CLOEXEC) <= 0) return file;
    if (const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message)) std::memcpy(&file, CMSG_DATA(header), sizeof file);
    return file;
}

}  // namespace vkpulse
