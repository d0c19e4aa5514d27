#include "control/listener.h"

#include <poll.h>

#include <algorithm>

#include "format/chunk.h"
#include "format/protocol.h"

namespace vkpulse {
namespace {

constexpr int kQueuedMessages = 16;
constexpr int kHandshakeMilliseconds = 10'000;
constexpr int kKeepaliveSeconds = 30;
constexpr size_t kKeyBytes = 32;

}  // namespace

Listener::Listener(const zmq::Library& library, int listening, bool tcp, const std::optional<Keys>& keys)
    : library_(library),
      keys_(keys),
      context_(library.ctx_new(), library.ctx_term),
      socket_(library, context_.get(), zmq::kRouter),
      authenticator_(library, context_.get(), zmq::kRep),
      connection_monitor_(library, context_.get(), socket_, listening),
      descriptors_{socket_.descriptor(), authenticator_.descriptor(), connection_monitor_.arrivals().descriptor()} {
    socket_.set(zmq::kRouterMandatory, 1);
    socket_.set(zmq::kSndhwm, kQueuedMessages);
    socket_.set(zmq::kRcvhwm, kQueuedMessages);
    socket_.set(zmq::kHandshakeIvl, kHandshakeMilliseconds);
    socket_.set(zmq::kMaxmsgsize, bytes_of(int64_t{protocol::kLargestRequest}));
    // With a socket that is given to it, ZeroMQ takes only the transport from an endpoint.
    socket_.set(zmq::kUseFd, listening);
    if (!tcp) {
        socket_.bind("ipc:///dev/null/unused");
        return;
    }
    if (keys_) {
        socket_.set(zmq::kCurveServer, 1);
        socket_.set(zmq::kCurveSecretkey, {keys_->secret().c_str(), keys_->secret().size() + 1});
    }
    // Without keys too: it shuts out ZeroMQ's oldest protocol, which stray bytes from a browser can pass for.
    authenticator_.bind("inproc://zeromq.zap.01");
    socket_.set(zmq::kZapDomain, "vkpulse");
    socket_.set(zmq::kTcpKeepalive, 1);
    socket_.set(zmq::kTcpKeepaliveIdle, kKeepaliveSeconds);
    socket_.bind("tcp://*:1");
}

bool Listener::attend() {
    std::array items{socket_.readable(), authenticator_.readable(), connection_monitor_.arrivals().readable()};
    library_.poll(items.data(), items.size(), 0);
    if (items[2].revents != 0) connection_monitor_.take_events();
    if (items[1].revents != 0) admit();
    return std::ranges::any_of(items, &zmq::PollItem::revents);
}

// Not inside ZeroMQ, which would abort on waking if the limit on descriptors had fallen meanwhile.
void Listener::wait(std::chrono::milliseconds longest) const {
    std::array files{pollfd{descriptors_[0], POLLIN}, pollfd{descriptors_[1], POLLIN}, pollfd{descriptors_[2], POLLIN}};
    poll(files.data(), files.size(), static_cast<int>(longest.count()));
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
