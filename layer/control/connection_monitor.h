// Keeps ZeroMQ within the limit on descriptors: it accepts any connection, and aborts the process when that fails.
#pragma once

#include <cstdint>

#include "control/zmq.h"

namespace vkpulse {

class ConnectionMonitor {
  public:
    // Before `watched` is bound to `listening`, which is the lowest of ZeroMQ's descriptors.
    ConnectionMonitor(const zmq::Library& library, void* context, zmq::Socket& watched, int listening);
    ~ConnectionMonitor();
    ConnectionMonitor(const ConnectionMonitor&) = delete;
    ConnectionMonitor& operator=(const ConnectionMonitor&) = delete;

    [[nodiscard]] const zmq::Socket& arrivals() const { return arrivals_; }

    // Hangs up on the new connections for which there is no room, and keeps count of all.
    void take_events();
    [[nodiscard]] bool has_connections() const { return connections_ > 0; }

    // False if the program has lowered its limit so far that no controller fits.
    [[nodiscard]] bool has_room() const;

    // Closes ZeroMQ's sockets behind its back, so that nothing wakes its threads again. None of its functions may be
    // called afterwards.
    void freeze() const;

  private:
    zmq::Socket& watched_;
    zmq::Socket arrivals_;
    const int listening_;
    int connections_ = 0;
    int64_t first_connection_ = 0;  // Descriptors are given out from the lowest, so a connection's tells their count.
};

}  // namespace vkpulse
