// The thread that does all the work for controllers, so that the program's threads never touch a socket.
#pragma once

#include <atomic>
#include <condition_variable>
#include <optional>
#include <string>

#include "common/mutex.h"
#include "common/settings.h"
#include "stream/endpoint.h"
#include "stream/stream.h"
#include "stream/target.h"
#include "stream/zmq.h"

namespace vkpulse {

class Listener;

class Link {
  public:
    Link(Settings settings, Stream& stream, Target& target);

    // Returns once it listens, or has said why not. If the settings say so, it also waits for a controller.
    void open();

    // Gives the controllers a moment to take the rest.
    void program_exits();

  private:
    struct Progress {
        bool started = false;
        bool has_controllers = false;
        std::string failure;
        bool displaced = false;
        std::optional<SocketFile> file;
    };

    void run();
    bool serve(Listener& listener);
    template <typename Change>
    void announce(const Change& change);

    const Settings settings_;
    Stream& stream_;
    Target& target_;
    zmq::Library library_{};
    std::atomic<bool> exiting_ = false;

    Mutex mutex_;
    std::condition_variable_any changed_;
    Progress progress_;
};

}  // namespace vkpulse
