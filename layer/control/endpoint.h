// Where the layer listens. Failures are std::runtime_error, with the cause and the remedy.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace vkpulse {

struct TcpEndpoint {
    // Nothing for another transport. The host is an address, *, an interface's name or a host's name.
    static std::optional<TcpEndpoint> parse(const std::string& endpoint);

    [[nodiscard]] bool is_loopback() const;

    // Returns the socket.
    [[nodiscard]] int listen() const;

    sockaddr_storage address{};
};

// A Unix socket that only its owner can connect to. ZeroMQ's own would first delete whatever is at the path.
class SocketFile {
  public:
    // Nothing if a running program listens there.
    static std::optional<SocketFile> create(const std::string& path);

    // Named after the process, in a folder that is private to the user.
    static SocketFile create_default(const std::string& runtime_folder);

    // Once, and unless another has taken its place.
    void remove();

    std::string path;
    int descriptor = -1;  // For its creator to take.
    ino_t inode = 0;
};

}  // namespace vkpulse
