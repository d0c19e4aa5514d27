#include "features/capture/renderdoc_port.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <vector>

#include "common/files.h"

namespace vkpulse::renderdoc {
namespace {

constexpr uint16_t kFirstPort = 38920;
constexpr uint16_t kLastPort = 38927;
constexpr int kBacklog = 4;

struct Socket {
    int descriptor;
    sockaddr_in own;
    std::optional<sockaddr_in> peer;
    bool listens;
};

std::optional<sockaddr_in> address_of(int descriptor, decltype(getsockname)* ask) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    const bool known = ask(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0;
    return known && address.sin_family == AF_INET ? std::optional(address) : std::nullopt;
}

std::vector<Socket> sockets_on_ports(uint16_t first, uint16_t last) {
    std::vector<Socket> sockets;
    for (const std::string& path : matching_paths("/proc/self/fd/*")) {
        const int descriptor = static_cast<int>(std::strtol(&path[path.rfind('/') + 1], nullptr, 10));
        const std::optional own = address_of(descriptor, getsockname);
        if (!own || ntohs(own->sin_port) < first || ntohs(own->sin_port) > last) continue;
        int listens = 0;
        socklen_t size = sizeof listens;
        getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
        sockets.push_back({descriptor, *own, address_of(descriptor, getpeername), listens != 0});
    }
    return sockets;
}

// RenderDoc's thread polls the descriptor, and gives up for good if it ever finds no listening socket there.
void listen_on_loopback(int descriptor, in_port_t port) {
    const int fresh = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fresh < 0) return;
    const int reuse = 1;
    setsockopt(fresh, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fresh, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 && listen(fresh, kBacklog) == 0) {
        dup3(fresh, descriptor, O_CLOEXEC);
    }
    close(fresh);
}

// If any step fails, the port stays closed.
void move_to_loopback(const Socket& listener) {
    const int old = fcntl(listener.descriptor, F_DUPFD_CLOEXEC, 0);
    // The port is not free before the old socket stops, so any other stands in meanwhile.
    if (old >= 0) listen_on_loopback(listener.descriptor, 0);
    // Unlike close, this also stops the copies that forked children hold.
    shutdown(old >= 0 ? old : listener.descriptor, SHUT_RDWR);
    if (old < 0) return;
    close(old);
    listen_on_loopback(listener.descriptor, listener.own.sin_port);
}

bool is_loopback(const sockaddr_in& address) {
    return ntohl(address.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace

void keep_port_local() {
    for (const Socket& listener : sockets_on_ports(kFirstPort, kLastPort)) {
        if (!listener.listens || listener.own.sin_addr.s_addr != htonl(INADDR_ANY)) continue;
        move_to_loopback(listener);
        const uint16_t port = ntohs(listener.own.sin_port);
        for (const Socket& accepted : sockets_on_ports(port, port)) {
            if (accepted.peer && !is_loopback(*accepted.peer)) shutdown(accepted.descriptor, SHUT_RDWR);
        }
    }
}

}  // namespace vkpulse::renderdoc
