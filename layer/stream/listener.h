// The socket that controllers connect to, and the check of who they are. One thread owns it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "common/settings.h"
#include "stream/doorkeeper.h"
#include "stream/endpoint.h"
#include "stream/keys.h"
#include "stream/zmq.h"

namespace vkpulse {

class Listener {
  public:
    // Throws std::runtime_error, with the cause and the remedy.
    Listener(const zmq::Library& library, const Settings& settings);

    // Until a request is there, at the most. Meanwhile it admits controllers.
    // False if the program has lowered its limit on descriptors too far to go on.
    [[nodiscard]] bool wait(std::chrono::milliseconds longest);

    // True if it must not be destroyed.
    [[nodiscard]] bool freeze_if_needed() const { return doorkeeper_.freeze_if_needed(); }

    [[nodiscard]] zmq::Socket& socket() { return socket_; }
    [[nodiscard]] const std::optional<SocketFile>& file() const { return file_; }

    // Another program has the path that was asked for, so this one has the default.
    [[nodiscard]] bool displaced() const { return displaced_; }

  private:
    void listen_on(const TcpEndpoint& endpoint, const std::string& keys);
    void admit();

    const zmq::Library& library_;
    std::unique_ptr<void, int (*)(void*)> context_;
    zmq::Socket socket_;
    zmq::Socket authenticator_;
    Doorkeeper doorkeeper_;
    std::optional<Keys> keys_;
    std::optional<SocketFile> file_;
    bool displaced_ = false;
};

}  // namespace vkpulse
