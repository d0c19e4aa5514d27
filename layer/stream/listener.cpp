#include "stream/listener.h"

#include <ifaddrs.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "stream/chunk.h"
#include "stream/protocol.h"

namespace vkpulse {
namespace {

constexpr int kQueuedMessages = 16;
constexpr int kHandshakeMilliseconds = 10'000;
constexpr int kKeepaliveSeconds = 30;
constexpr size_t kKeyBytes = 32;

}  // namespace

Listener::Listener(const zmq::Library& library, const Settings& settings)
    : library_(library),
      context_(library.ctx_new(), library.ctx_term),
      socket_(library, context_.get(), zmq::kRouter),
      authenticator_(library, context_.get(), zmq::kRep),
      doorkeeper_(library, context_.get(), socket_) {
    socket_.set(zmq::kRouterMandatory, 1);
    socket_.set(zmq::kSndhwm, kQueuedMessages);
    socket_.set(zmq::kRcvhwm, kQueuedMessages);
    socket_.set(zmq::kHandshakeIvl, kHandshakeMilliseconds);
    socket_.set(zmq::kMaxmsgsize, bytes_of(int64_t{protocol::kLargestRequest}));

    if (const std::optional tcp = TcpEndpoint::parse(settings.listen)) {
        listen_on(*tcp, settings.keys);
        return;
    }
    if (!settings.listen.empty()) {
        constexpr std::string_view kScheme = "ipc://";
        if (!settings.listen.starts_with("ipc:///")) {
            throw std::runtime_error("VKPULSE_LISTEN must be ipc://PATH, tcp://ADDRESS:PORT or off");
        }
        file_ = SocketFile::create(settings.listen.substr(kScheme.size()));
        displaced_ = !file_;
    }
    if (!file_) file_ = SocketFile::create_default(settings.runtime_folder);
    socket_.set(zmq::kUseFd, file_->descriptor);
    socket_.bind("ipc://" + file_->path);
}

void Listener::listen_on(const TcpEndpoint& endpoint, const std::string& keys) {
    if (!keys.empty()) {
        const std::string& secret = keys_.emplace(keys).secret();
        try {
            socket_.set(zmq::kCurveServer, 1);
            socket_.set(zmq::kCurveSecretkey, {secret.c_str(), secret.size() + 1});
        } catch (const std::runtime_error&) {
            throw std::runtime_error("this libzmq lacks CURVE; build it with libsodium, or use an SSH tunnel");
        }
    } else if (!endpoint.loopback) {
        throw std::runtime_error("beyond loopback it needs keys; run 'vkpulse keys' and set VKPULSE_KEYS");
    }
    // ZeroMQ aborts the process where a sandbox forbids this look-up, which it makes for any address but *.
    if (ifaddrs* interfaces = nullptr; getifaddrs(&interfaces) == 0) {
        freeifaddrs(interfaces);
    } else if (!endpoint.address.starts_with("tcp://*:")) {
        throw std::runtime_error("the network's interfaces cannot be listed; allow AF_NETLINK, or use tcp://*:PORT");
    }
    // Without keys too: it shuts out ZeroMQ's oldest protocol, which stray bytes from a browser can pass for.
    authenticator_.bind("inproc://zeromq.zap.01");
    socket_.set(zmq::kZapDomain, "vkpulse");
    socket_.set(zmq::kTcpKeepalive, 1);
    socket_.set(zmq::kTcpKeepaliveIdle, kKeepaliveSeconds);
    socket_.set(zmq::kIpv6, endpoint.ipv6 ? 1 : 0);
    socket_.bind(endpoint.address);
}

bool Listener::wait(std::chrono::milliseconds longest) {
    if (!doorkeeper_.has_room()) return false;
    const zmq::Socket& arrivals = doorkeeper_.arrivals();
    std::array items{socket_.readable(), authenticator_.readable(), arrivals.readable()};
    // Not inside ZeroMQ, which would abort on waking if the limit had fallen meanwhile.
    if (library_.poll(items.data(), items.size(), 0) == 0) {
        std::array files{pollfd{socket_.descriptor(), POLLIN}, pollfd{authenticator_.descriptor(), POLLIN},
                         pollfd{arrivals.descriptor(), POLLIN}};
        poll(files.data(), files.size(), static_cast<int>(longest.count()));
        if (!doorkeeper_.has_room()) return false;
        library_.poll(items.data(), items.size(), 0);
    }
    if (items[2].revents != 0) doorkeeper_.turn_away();
    if (items[1].revents != 0) admit();
    return true;
}

// ZeroMQ's authentication protocol: version, request, domain, address, identity, mechanism, then the public key.
void Listener::admit() {
    const std::vector request = authenticator_.receive();
    if (request.size() < 2) return;
    bool admitted = !keys_;
    if (keys_ && request.size() == 7 && request[5] == "CURVE" && request[6].size() == kKeyBytes) {
        std::array<char, kKeyLength + 1> key{};
        library_.z85_encode(key.data(), reinterpret_cast<const uint8_t*>(request[6].data()), kKeyBytes);
        admitted = std::ranges::count(keys_->authorized(), key.data()) > 0;
    }
    authenticator_.send({"1.0", request[1], admitted ? "200" : "400", "", "", ""});
}

}  // namespace vkpulse
