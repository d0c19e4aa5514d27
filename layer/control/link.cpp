#include "control/link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "control/listener.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Holds a listener that must never be closed.
Listener* volatile abandoned_listener = nullptr;

constexpr auto kLongestStart = 5s;
constexpr auto kLongestReturn = 250ms;
constexpr auto kLongestFarewell = 1s;
constexpr auto kFarewellToStalled = 100ms;
constexpr auto kTurn = 20ms;
constexpr auto kTurnWithoutWakes = 200ms;
constexpr auto kLongestWithoutConnections = 200ms;

constexpr int kThreadsOfZeromq = 2;

// ZeroMQ aborts the process when it cannot get either, and the program will want some too.
constexpr size_t kSpareThreadsAndDescriptors = 12;

constexpr const char* kNoRoom = "the program is near its limit of threads or descriptors";
constexpr const char* kSandboxed = "the program has sandboxed itself";

bool is_present(std::optional<Sandbox>& sandbox) {
    return sandbox && !sandbox->absent();
}

}  // namespace

Link::Link(Settings settings, Stream& stream, Target& target, Sandbox& sandbox)
    : settings_(std::move(settings)),
      stream_(stream),
      target_(target),
      sandbox_(sandbox),
      enabled_(settings_.listens),
      awaits_request_(enabled_ && settings_.listen.empty() && settings_.wait == 0ms &&
                      sandbox.began_with_own_filter()) {}

bool Link::is_asked_to_start() const {
    struct stat request{};
    return awaits_request_ && lstat(("/tmp/vkpulse-" + std::to_string(getpid()) + ".listen").c_str(), &request) == 0 &&
           (request.st_uid == geteuid() || request.st_uid == 0);
}

void Link::start() {
    const Uncancellable uncancellable;
    if (!enabled_ || !thread_.join()) return;
    if (!sandbox_.absent()) {
        listening_.close();
        stream_.set_attached(false);
        return;
    }
    if (awaits_request_ && !is_asked_to_start()) return;
    awaits_request_ = false;
    try {
        if (listening_.number() < 0) open_socket();
        start_thread();
    } catch (const std::exception& error) {
        enabled_ = false;
        remove_file();
        close_in_child();
        stream_.stop_retaining();
        warn("not listening for controllers" + (settings_.listen.empty() ? "" : " on " + settings_.listen) + ": " +
             error.what() + ". The program runs on.");
        return;
    }
    if (settings_.wait == 0ms || std::exchange(has_waited_, true)) return;
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, settings_.wait, [&] { return has_controllers_ || phase_ == Phase::Done; }))
        warn("no controller came within VKPULSE_WAIT. The program runs on.");
}

void Link::open_socket() {
    constexpr std::string_view kIpc = "ipc://";
    if (descriptor_limit() <= kFewestDescriptors) throw std::runtime_error(kNoRoom);
    // On the program's thread, which may be inside a dlopen of its own and hold that lock.
    if (library_.ctx_new == nullptr) library_ = zmq::Library::load(settings_.libzmq);

    if (const std::optional tcp = TcpEndpoint::parse(settings_.listen)) {
        if (!settings_.keys.empty()) {
            keys_.emplace(settings_.keys);
            if (library_.has("curve") == 0)
                throw std::runtime_error("this libzmq lacks CURVE; build it with libsodium, or use an SSH tunnel");
        } else if (!tcp->is_loopback()) {
            throw std::runtime_error("beyond loopback it needs keys; run 'vkpulse keys' and set VKPULSE_KEYS");
        }
        listening_.hold(tcp->listen());
        return;
    }
    const bool named = !settings_.listen.empty();
    if (named && !settings_.listen.starts_with("ipc:///"))
        throw std::runtime_error("VKPULSE_LISTEN must be ipc://PATH, tcp://ADDRESS:PORT or off");
    file_ = named ? SocketFile::create(settings_.listen.substr(kIpc.size())) : std::nullopt;
    const bool displaced = named && !file_;
    if (!file_) file_ = SocketFile::create_default(settings_.runtime_folder);
    listening_.hold(file_->descriptor);
    if (displaced)
        warn("another program listens on " + settings_.listen + ", so this one has ipc://" + file_->path + ".");
}

void Link::start_thread() {
    if (listening_.number() < 0 || !channel_.open(far_end_)) throw std::runtime_error(kNoRoom);
    std::unique_lock lock(mutex_);
    request_ = Request::None;
    rechecked_ = false;
    thread_.start("vkpulse-link", [this, listening = listening_.number(), wake = far_end_.number()] {
        Own own{listening, wake};
        run(own);
    });
    phase_ = Phase::Starting;
    threads_ = 1;
    changed_.wait_for(lock, kLongestStart, [&] { return phase_ != Phase::Starting; });
    if (has_own_descriptors_) {
        listening_.close();
        far_end_.close();
    }
    // Until they are back, they would take a crash for the end that they were told of.
    changed_.wait_for(lock, kLongestReturn, [&] { return !awaits_controllers_ || phase_ == Phase::Done; });
    lock.unlock();
    thread_.await_sleep();
}

void Link::pause() {
    const Uncancellable uncancellable;
    if (!thread_.joinable()) return;
    announce([&] {
        request_ = Request::Pause;
        wake_locked();
    });
    if (!thread_.join()) return;
    listening_.close();
    if (sandbox_.absent()) listening_.hold(channel_.receive());
    far_end_.close();
    channel_.close();
}

void Link::program_exits() {
    const Sandbox::State state = sandbox_.state();
    std::unique_lock lock(mutex_);
    if (phase_ == Phase::Listening && (has_controllers_ || state == Sandbox::State::Unknown)) {
        request_ = Request::Exit;
        wake_locked();
        changed_.wait_for(lock, kLongestFarewell, [&] { return phase_ != Phase::Listening; });
    }
    if (file_ && state == Sandbox::State::Absent) file_->remove();
}

void Link::recheck() {
    const std::scoped_lock lock(mutex_);
    if (phase_ == Phase::Listening && !std::exchange(rechecked_, true)) wake_locked();
}

// In another phase the thread's end may be closed, and writing would raise SIGPIPE.
void Link::wake_locked() {
    if (phase_ == Phase::Listening) channel_.wake();
}

void Link::remove_file() {
    const std::scoped_lock lock(mutex_);
    if (file_) file_->remove();
}

void Link::close_in_child() {
    listening_.close();
    far_end_.close();
    channel_.close();
}

bool Link::has_controllers() {
    const std::scoped_lock lock(mutex_);
    return has_controllers_;
}

template <typename Change>
void Link::announce(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
}

void Link::run(Own& own) {
    try {
        listen(own);
    } catch (const std::exception& error) {
        const bool sandboxed = is_present(own.sandbox);
        if (!sandboxed) remove_file();
        if (has_private_descriptors()) close(own.listening);
        stream_.set_attached(false);
        try {
            // A sandbox is no news to the reader of a trace, unless it cut a controller off.
            if (!sandboxed || server_)
                stream_.notice(std::string("The layer stopped listening for controllers: ") + error.what() + ".");
        } catch (const std::bad_alloc&) {
            stream_.notice_lack_of_memory();
        }
        server_.reset();
    }
    // The thread stays, for 'vkpulse doctor' to find. At exit, ending it would only be a risk.
    std::unique_lock lock(mutex_);
    phase_ = Phase::Done;
    has_controllers_ = false;
    changed_.notify_all();
    changed_.wait(lock, [&] { return request_ == Request::Pause; });
    phase_ = Phase::Stopped;
    threads_ = 0;
}

void Link::listen(Own& own) {
    // ZeroMQ aborts if the program closes its descriptors, and a forked child would keep the port.
    take_private_descriptors({&own.listening, &own.wake});
    Sandbox& sandbox = own.sandbox.emplace("/proc/thread-self/status");
    if (server_) server_->resume();
    const bool awaits_controllers = server_ && server_->awaits_controllers();
    announce([&] {
        phase_ = Phase::Listening;
        has_own_descriptors_ = has_private_descriptors();
        has_controllers_ = awaits_controllers_ = awaits_controllers;
    });

    if (awaits_controllers) serve(own);
    while (request_ == Request::None && await_connection(own)) serve(own);

    if (!sandbox.absent()) return;
    if (request_ == Request::Pause && server_ && server_->expects_controllers_back()) {
        WakeChannel::send(own.wake, own.listening);
    } else {
        remove_file();
    }
    // The end of the thread would close it only after it has been joined.
    if (has_private_descriptors()) close(own.listening);
}

// False if the program has a request instead.
bool Link::await_connection(Own& own) {
    while (true) {
        std::array files{pollfd{own.listening, POLLIN}, pollfd{own.can_be_woken ? own.wake : -1, POLLIN}};
        poll(files.data(), files.size(), own.can_be_woken ? -1 : static_cast<int>(kTurnWithoutWakes.count()));
        if (files[1].revents != 0) {
            const bool ours = has_private_descriptors() || far_end_.number() >= 0;
            own.can_be_woken = ours && WakeChannel::take_wakes(own.wake);
        }
        if (request_ != Request::None) return false;
        if (is_present(own.sandbox)) throw std::runtime_error(kSandboxed);
        if (descriptor_limit() < kFewestDescriptors) throw std::runtime_error(kNoRoom);
        if (files[0].revents == 0) continue;
        if (has_private_descriptors() || listening_.number() >= 0) return true;
        throw std::runtime_error("the program closed the socket");
    }
}

// Runs ZeroMQ until nobody is connected, or the program has a request.
void Link::serve(Own& own) {
    // ZeroMQ aborts on whatever the program would print into its descriptors.
    if (!has_private_descriptors() && !standard_streams_are_open())
        throw std::runtime_error("a standard stream is closed, and a socket would take its place");
    if (!has_room_for(kSpareThreadsAndDescriptors)) throw std::runtime_error(kNoRoom);
    auto listener = std::make_unique<Listener>(library_, fcntl(own.listening, F_DUPFD_CLOEXEC, 0), !file_, keys_);
    threads_ = 1 + kThreadsOfZeromq;
    Server& server = server_ ? *server_ : server_.emplace(listener->socket(), stream_, target_);
    server.use(listener->socket());
    try {
        converse(own, *listener, server);
    } catch (const std::exception&) {
        threads_ = 1;
        // ZeroMQ cannot even close a socket without calls that may now fail, and it aborts if they do.
        if (is_present(own.sandbox) || descriptor_limit() == 0) {
            listener->connection_monitor().freeze();
            abandoned_listener = listener.release();
        }
        throw;
    }
    threads_ = 1;
    server.hang_up();
    // Its thread goes on sending for as long as the process lasts.
    if (request_ == Request::Exit) abandoned_listener = listener.release();
}

void Link::converse(Own& own, Listener& listener, Server& server) {
    std::optional<Clock::time_point> farewell_at;
    for (auto visited_at = Clock::now();;) {
        if (is_present(own.sandbox)) throw std::runtime_error(kSandboxed);
        if (!listener.connection_monitor().has_room()) throw std::runtime_error(kNoRoom);
        const auto now = Clock::now();
        if (request_ != Request::None && !farewell_at) {
            server.say_farewell(request_ == Request::Pause);
            farewell_at = now;
        }
        server.turn();
        const bool busy = listener.attend();
        if (farewell_at) {
            if (!server.has_controllers() ||
                now - *farewell_at > (server.attached() ? kLongestFarewell : kFarewellToStalled))
                return;
        } else {
            if (listener.connection_monitor().has_connections() || server.attached()) visited_at = now;
            const bool deserted = now - visited_at > kLongestWithoutConnections;
            announce([&] {
                has_controllers_ = server.has_controllers() && !deserted;
                awaits_controllers_ = server.awaits_controllers();
            });
            if (deserted) return;
        }
        if (!busy) listener.wait(kTurn);
    }
}

}  // namespace vkpulse
