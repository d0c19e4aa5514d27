// The thread that does all the work for controllers, so that the program's threads never touch a connection.
// It sleeps in one call of poll until somebody connects, and runs ZeroMQ only for as long as somebody is there.
#pragma once

#include <atomic>
#include <condition_variable>
#include <optional>
#include <string>

#include "common/mutex.h"
#include "common/sandbox.h"
#include "common/settings.h"
#include "common/thread.h"
#include "control/endpoint.h"
#include "control/keys.h"
#include "control/server.h"
#include "control/wake_channel.h"

namespace vkpulse {

class Listener;

class Link {
  public:
    Link(Settings settings, Stream& stream, Target& target, Sandbox& sandbox);

    // Returns once it listens, or has said why not. If the settings say so, it also waits for a first controller.
    void start();

    // Gives the controllers a moment to take the rest, and ends the threads. If there were any controllers, the
    // socket stays: they wait there for the next `start`, and see it close if the program ends instead.
    void pause();

    // Gives the controllers a moment to take the rest.
    void program_exits();

    // A program that had a seccomp filter of its own from the start gets no default socket until a controller asks.
    [[nodiscard]] bool is_asked_to_start() const;

    // Has the thread look whether it may still listen.
    void recheck();

    void close_in_child();

    [[nodiscard]] bool has_controllers();
    [[nodiscard]] int threads() const { return threads_; }

  private:
    enum class Request : uint8_t { None, Pause, Exit };
    enum class Phase : uint8_t { Stopped, Starting, Listening, Done };

    // What the thread has in its own table of descriptors.
    struct Own {
        int listening;
        int wake;
        bool can_be_woken = true;
        std::optional<Sandbox> sandbox;
    };

    void open_socket();
    void start_thread();
    void wake_locked();
    void remove_file();

    void run(Own& own);
    void listen(Own& own);
    bool await_connection(Own& own);
    void serve(Own& own);
    void converse(Own& own, Listener& listener, Server& server);
    template <typename Change>
    void announce(const Change& change);

    const Settings settings_;
    Stream& stream_;
    Target& target_;
    Sandbox& sandbox_;
    zmq::Library library_{};
    std::optional<Keys> keys_;
    std::optional<SocketFile> file_;  // Nothing for TCP.
    std::optional<Server> server_;    // From the first connection on. The thread's.
    HeldFile listening_;              // While the thread does not have these two.
    HeldFile far_end_;
    WakeChannel channel_;
    Thread thread_;
    bool enabled_;
    bool has_waited_ = false;
    std::atomic<bool> awaits_request_;
    std::atomic<int> threads_ = 0;
    std::atomic<Request> request_ = Request::None;

    Mutex mutex_;
    std::condition_variable_any changed_;
    Phase phase_ = Phase::Stopped;
    bool has_controllers_ = false;
    bool awaits_controllers_ = false;  // Those from before a pause.
    bool has_own_descriptors_ = false;
    bool rechecked_ = false;
};

}  // namespace vkpulse
