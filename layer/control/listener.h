// ZeroMQ on the socket that controllers connect to, and the check of who they are. One thread owns it.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "control/connection_monitor.h"
#include "control/keys.h"
#include "control/zmq.h"

namespace vkpulse {

class Listener {
  public:
    // ZeroMQ takes over `listening`. Throws std::runtime_error.
    Listener(const zmq::Library& library, int listening, bool tcp, const std::optional<Keys>& keys);

    // Admits controllers, and says whether there may be more to do at once.
    bool attend();

    // Until there is news since `attend`, at the most. It makes no call but poll.
    void wait(std::chrono::milliseconds longest) const;

    [[nodiscard]] zmq::Socket& socket() { return socket_; }
    [[nodiscard]] const ConnectionMonitor& connection_monitor() const { return connection_monitor_; }

  private:
    void admit();

    const zmq::Library& library_;
    const std::optional<Keys>& keys_;
    std::unique_ptr<void, int (*)(void*)> context_;
    zmq::Socket socket_;
    zmq::Socket authenticator_;
    ConnectionMonitor connection_monitor_;
    std::array<int, 3> descriptors_;
};

}  // namespace vkpulse
