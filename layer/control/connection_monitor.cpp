#include "control/connection_monitor.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/system.h"
#include "format/chunk.h"

namespace vkpulse {
namespace {

constexpr int64_t kMostConnections = 64;
constexpr const char* kArrivals = "inproc://arrivals";

}  // namespace

ConnectionMonitor::ConnectionMonitor(const zmq::Library& library, void* context, zmq::Socket& watched, int listening)
    : watched_(watched), arrivals_(library, context, zmq::kPair), listening_(listening) {
    // ZeroMQ's thread would wait for room.
    arrivals_.set(zmq::kRcvhwm, 0);
    arrivals_.connect(kArrivals);
    watched_.monitor(kArrivals, zmq::kEventAccepted | zmq::kEventDisconnected);
    // In the program's table, a number says nothing, and may be one of the program's files a moment later.
    if (!has_private_descriptors()) return;
    while (fcntl(static_cast<int>(first_connection_), F_GETFD) >= 0) ++first_connection_;
}

ConnectionMonitor::~ConnectionMonitor() {
    watched_.stop_monitoring();
}

void ConnectionMonitor::take_events() {
    // The other half is for those that come before this thread has its turn.
    const int64_t room = std::min(kMostConnections, (descriptor_limit() - first_connection_) / 2);
    for (std::vector event = arrivals_.receive(); !event.empty(); event = arrivals_.receive()) {
        // The event's number in 16 bits, then the descriptor.
        const auto connection = read_as<int32_t>(std::string_view(event[0]).substr(sizeof(uint16_t)));
        const bool accepted = read_as<uint16_t>(event[0]) == zmq::kEventAccepted;
        connections_ += accepted ? 1 : -1;
        if (accepted && has_private_descriptors() && connection >= first_connection_ + room)
            shutdown(connection, SHUT_RDWR);
    }
}

bool ConnectionMonitor::has_room() const {
    return descriptor_limit() >= std::max<int64_t>(kFewestDescriptors, first_connection_ + 2);
}

void ConnectionMonitor::freeze() const {
    for (int file = listening_; has_private_descriptors() && file < first_connection_ + (2 * kMostConnections);
         ++file) {
        if (struct stat status{}; fstat(file, &status) == 0 && S_ISSOCK(status.st_mode)) close(file);
    }
}

}  // namespace vkpulse
