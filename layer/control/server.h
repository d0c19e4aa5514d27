// Answers the controllers. A new request is a structure in protocol.h, a `handle`, and its name in `read`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "control/backlog.h"
#include "control/zmq.h"
#include "format/protocol.h"

namespace vkpulse {

class Server {
  public:
    Server(zmq::Socket& socket, Stream& stream, Target& target);

    // Does what is due, without waiting.
    void turn();

    // The program exits: the rest goes out without being asked for.
    // If it only `pauses`, the controllers are expected back after `resume`, and nothing is lost meanwhile.
    void say_farewell(bool pauses = false);
    void resume();

    // The socket is gone, and so are its peers. `use` has to come before the next turn.
    void hang_up();
    void use(zmq::Socket& socket) { socket_ = &socket; }
    [[nodiscard]] bool awaits_controllers() const { return awaited_ > 0; }
    [[nodiscard]] bool expects_controllers_back() const { return returning_ > 0; }

    // Whether some controller is asking for records.
    [[nodiscard]] bool attached() const { return attached_; }
    [[nodiscard]] bool has_controllers() const {
        return !controllers_.empty() || awaited_ > 0 || (watched_ && !exiting_);
    }

  private:
    using Peer = std::string;

    struct Controller {
        int64_t heard = 0;
        uint64_t joined_at = 0;  // A segment, as are the next two.
        uint64_t confirmed = 0;
        uint64_t segment = 0;
        uint64_t definitions = 0;
        uint64_t order_record = 1;
        uint64_t confirmed_order_record = 1;
        bool asks = false;
        bool told_farewell = false;
        bool gone = false;

        [[nodiscard]] bool stalled(int64_t now) const;
    };

    void read(const Peer& peer, std::string_view message);
    template <typename... Requests>
    bool dispatch(const Peer& peer, uint16_t type, std::string_view fixed, std::string_view tail);
    void handle(const Peer& peer, const protocol::Fetch& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::Leave& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::SetTiming& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::Watch& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::ReadCapture& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::Release& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::Replace& request, std::string_view tail);
    void handle(const Peer& peer, const protocol::Confirm& request, std::string_view tail);

    template <typename Status>
    void send_status(const Peer& peer, Status status, uint64_t known_definitions, std::string_view more_fields);

    bool has_room();
    bool send_update(const Peer& peer, Controller& controller, bool with_records);
    void send_rest(const Peer& peer, Controller& controller);
    template <typename Message>
    bool send(const Peer& peer, const Message& message, std::string_view tail = {});

    zmq::Socket* socket_;
    Stream& stream_;
    Target& target_;
    Backlog backlog_;
    const uint64_t session_;
    std::map<Peer, Controller> controllers_;
    std::optional<int64_t> watched_;  // When a controller last asked about captures, if lately.
    uint64_t order_ = 0;
    uint64_t order_began_ = 1;  // The first record of that order, the latest. Late joiners get those from there on.
    size_t returning_ = 0;      // Controllers that were there when the program paused.
    size_t awaited_ = 0;        // Those of them that have yet to come back since it resumed.
    int64_t resumed_at_ = 0;
    bool pauses_ = false;
    bool attached_ = false;
    bool exiting_ = false;
};

}  // namespace vkpulse
