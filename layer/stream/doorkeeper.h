// Keeps ZeroMQ within the limit on descriptors: it accepts any connection, and aborts the process when that fails.
#pragma once

#include <cstdint>

#include "stream/zmq.h"

namespace vkpulse {

class Doorkeeper {
  public:
    // Before `watched` is bound.
    Doorkeeper(const zmq::Library& library, void* context, zmq::Socket& watched);
    ~Doorkeeper();
    Doorkeeper(const Doorkeeper&) = delete;
    Doorkeeper& operator=(const Doorkeeper&) = delete;

    [[nodiscard]] const zmq::Socket& arrivals() const { return arrivals_; }

    // Hangs up on the new connections for which there is no room.
    void turn_away();

    // False if the program has lowered its limit so far that no controller fits.
    [[nodiscard]] bool has_room() const;

    // Under a limit of 0, ZeroMQ cannot even close a socket. This keeps its threads asleep instead, and returns true
    // if none of its functions may be called any more.
    [[nodiscard]] bool freeze_if_needed() const;

  private:
    zmq::Socket& watched_;
    zmq::Socket arrivals_;
    int64_t first_connection_ = 0;  // Descriptors are given out from the lowest, so a connection's tells their count.
};

}  // namespace vkpulse
