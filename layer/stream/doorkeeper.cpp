#include "stream/doorkeeper.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "common/system.h"
#include "stream/chunk.h"

namespace vkpulse {
namespace {

constexpr int64_t kMostConnections = 64;
constexpr const char* kArrivals = "inproc://arrivals";

int64_t descriptor_limit() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace

Doorkeeper::Doorkeeper(const zmq::Library& library, void* context, zmq::Socket& watched)
    : watched_(watched), arrivals_(library, context, zmq::kPair) {
    // ZeroMQ's thread would wait for room.
    arrivals_.set(zmq::kRcvhwm, 0);
    arrivals_.connect(kArrivals);
    // In the program's table, a number says nothing, and may be one of the program's files a moment later.
    if (!has_private_descriptors()) return;
    watched_.monitor(kArrivals, zmq::kEventAccepted);
    while (fcntl(static_cast<int>(first_connection_), F_GETFD) >= 0) ++first_connection_;
    ++first_connection_;  // The listening socket has yet to be made.
}

Doorkeeper::~Doorkeeper() {
    watched_.stop_monitoring();
}

void Doorkeeper::turn_away() {
    // The other half is for those that come before this thread has its turn.
    const int64_t room = std::min(kMostConnections, (descriptor_limit() - first_connection_) / 2);
    for (std::vector event = arrivals_.receive(); !event.empty(); event = arrivals_.receive()) {
        // The event's number in 16 bits, then the descriptor.
        const auto connection = read_as<int32_t>(std::string_view(event[0]).substr(sizeof(uint16_t)));
        if (connection >= first_connection_ + room) shutdown(connection, SHUT_RDWR);
    }
}

bool Doorkeeper::has_room() const {
    constexpr int64_t kFewest = 3;  // As many as one call of poll takes.
    return descriptor_limit() >= std::max(kFewest, first_connection_ + 2);
}

bool Doorkeeper::freeze_if_needed() const {
    if (descriptor_limit() > 0) return false;
    for (int file = 0; has_private_descriptors() && file < first_connection_ + kMostConnections; ++file) {
        if (struct stat status{}; fstat(file, &status) == 0 && S_ISSOCK(status.st_mode)) close(file);
    }
    return true;
}

}  // namespace vkpulse
