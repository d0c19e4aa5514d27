#include "control/zmq.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <stdexcept>

#include "format/chunk.h"
#include "format/protocol.h"

namespace vkpulse::zmq {
namespace {

constexpr size_t kMostFrames = 8;

std::optional<Library> open(const char* path) {
    void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle == nullptr) return std::nullopt;
    const auto find = [handle]<typename Function>(Function& function, const char* name) {
        function = reinterpret_cast<Function>(dlsym(handle, name));
        return function != nullptr;
    };
    Library library{};
    // zmq_curve_public came with 4.2, as did the newest option that we set.
    const bool whole = dlsym(handle, "zmq_curve_public") != nullptr && find(library.ctx_new, "zmq_ctx_new") &&
                       find(library.ctx_term, "zmq_ctx_term") && find(library.socket, "zmq_socket") &&
                       find(library.close, "zmq_close") && find(library.setsockopt, "zmq_setsockopt") &&
                       find(library.getsockopt, "zmq_getsockopt") && find(library.bind, "zmq_bind") &&
                       find(library.connect, "zmq_connect") && find(library.socket_monitor, "zmq_socket_monitor") &&
                       find(library.send, "zmq_send") && find(library.recv, "zmq_recv") &&
                       find(library.poll, "zmq_poll") && find(library.z85_encode, "zmq_z85_encode") &&
                       find(library.strerror, "zmq_strerror") && find(library.has, "zmq_has");
    return whole ? std::optional(library) : std::nullopt;
}

}  // namespace

Library Library::load(const std::string& path) {
    std::optional<Library> library;
    // A second copy's calls to itself would land in the first.
    if (Dl_info own{}; dladdr(dlsym(RTLD_DEFAULT, "zmq_ctx_new"), &own) != 0) library = open(own.dli_fname);
    if (!library && !path.empty()) library = open(path.c_str());
    if (!library) library = open("libzmq.so.5");
    dlerror();  // The program must not find our failures there.
    if (!library) throw std::runtime_error("libzmq.so.5 (4.2 or newer) is missing; install it, or set VKPULSE_LIBZMQ");
    return *library;
}

Socket::Socket(const Library& library, void* context, int type)
    : library_(library), handle_(library.socket(context, type)) {
    check(handle_ != nullptr);
    set(kLinger, 0);
}

void Socket::check(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(library_.strerror(errno));
}

void Socket::set(int option, int value) {
    set(option, bytes_of(value));
}

void Socket::set(int option, std::string_view bytes) {
    check(library_.setsockopt(handle_, option, bytes.data(), bytes.size()) == 0);
}

void Socket::bind(const std::string& endpoint) {
    check(library_.bind(handle_, endpoint.c_str()) == 0);
}

void Socket::connect(const char* endpoint) {
    check(library_.connect(handle_, endpoint) == 0);
}

void Socket::monitor(const char* endpoint, int events) {
    check(library_.socket_monitor(handle_, endpoint, events) == 0);
}

int Socket::descriptor() const {
    int file = -1;
    size_t length = sizeof file;
    library_.getsockopt(handle_, kFd, &file, &length);
    return file;
}

int Socket::send(std::initializer_list<std::string_view> frames) {
    size_t left = frames.size();
    for (const std::string_view frame : frames) {
        if (library_.send(handle_, frame.data(), frame.size(), kDontwait | (--left > 0 ? kSndmore : 0)) < 0)
            return errno;
    }
    return 0;
}

std::vector<std::string> Socket::receive() {
    buffer_.resize(protocol::kLargestRequest);
    std::vector<std::string> frames;
    for (int more = 1; more != 0;) {
        const int size = library_.recv(handle_, buffer_.data(), buffer_.size(), kDontwait);
        size_t length = sizeof more;
        if (size < 0 || library_.getsockopt(handle_, kRcvmore, &more, &length) != 0) return {};
        if (frames.size() < kMostFrames) frames.emplace_back(buffer_, 0, size);
    }
    return frames;
}

}  // namespace vkpulse::zmq
