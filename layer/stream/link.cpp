#include "stream/link.h"

#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "stream/listener.h"
#include "stream/server.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestStart = 5s;
constexpr auto kLongestExit = 1s;
constexpr auto kBusyTurn = 20ms;
constexpr auto kIdleTurn = 1s;
constexpr int64_t kFlushToStalled = 100'000'000;

// This thread, its keeper, and ZeroMQ's two.
constexpr int kOwnThreads = 4;

// ZeroMQ aborts the process when it cannot get either, and the program will want some too.
constexpr size_t kSpareThreadsAndDescriptors = 12;

// An exception that left a thread would end the program.
void describe(const std::exception& error, std::string& failure) noexcept {
    constexpr const char* kNoMemory = "out of memory";  // Short enough to need none.
    try {
        failure = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? kNoMemory : error.what();
    } catch (const std::bad_alloc&) {
        failure = kNoMemory;
    }
}

}  // namespace

Link::Link(Settings settings, Stream& stream, Target& target)
    : settings_(std::move(settings)), stream_(stream), target_(target) {}

void Link::open() {
    if (!settings_.listens) return;
    const Uncancellable uncancellable;
    std::unique_lock lock(mutex_);
    try {
        // On the program's thread, which may be inside a dlopen of its own and hold that lock.
        library_ = zmq::Library::load(settings_.libzmq);
        // The keeper holds on to the program's descriptors: as the last thread, it would flush their buffers.
        start_thread("vkpulse-keeper", [this] { run(); });
        changed_.wait_for(lock, kLongestStart, [&] { return progress_.started; });
    } catch (const std::exception& error) {
        describe(error, progress_.failure);
    }
    if (!progress_.failure.empty()) {
        stream_.stop_retaining();
        warn("not listening for controllers" + (settings_.listen.empty() ? "" : " on " + settings_.listen) + ": " +
             progress_.failure + ". The program runs on.");
    } else if (progress_.displaced && progress_.file) {
        warn("another program listens on " + settings_.listen + ", so this one has ipc://" + progress_.file->path +
             ".");
    } else if (settings_.wait > 0ms && !changed_.wait_for(lock, settings_.wait, [&] {
                   return progress_.has_controllers || !progress_.failure.empty();
               })) {
        warn("no controller came within VKPULSE_WAIT. The program runs on.");
    }
}

template <typename Change>
void Link::announce(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change(progress_);
    changed_.notify_all();
}

void Link::run() {
    const auto attempt = [this](const auto& work) {
        try {
            work();
        } catch (const std::exception& error) {
            stream_.set_attached(false);
            stream_.stop_retaining();
            announce([&](Progress& progress) {
                if (progress.started)
                    stream_.notice("The link to controllers failed, and the layer stopped listening.");
                progress.started = true;
                progress.has_controllers = false;
                describe(error, progress.failure);
            });
        }
    };
    const auto listen = [this] {
        pthread_setname_np(pthread_self(), "vkpulse-link");
        // ZeroMQ aborts if the program closes its descriptors, and a forked child would keep the port.
        take_private_descriptors();
        // It also aborts on whatever the program would print into them.
        if (!has_private_descriptors() && !standard_streams_are_open()) {
            throw std::runtime_error("a standard stream is closed, and a socket would take its place");
        }
        if (!has_room_for(kSpareThreadsAndDescriptors)) {
            throw std::runtime_error("the program is near its limit of threads or descriptors");
        }
        auto listener = std::make_unique<Listener>(library_, settings_);
        announce([&](Progress& progress) {
            progress = {.started = true, .displaced = listener->displaced(), .file = listener->file()};
        });
        if (serve(*listener)) return;
        if (listener->freeze_if_needed()) std::ignore = listener.release();
        throw std::runtime_error("the program lowered its limit of descriptors");
    };
    attempt([&] { std::thread([&] { attempt(listen); }).join(); });
}

// False if it had to stop before the program did.
bool Link::serve(Listener& listener) {
    Server server(listener.socket(), stream_, target_);
    std::optional<int64_t> farewell_at;
    for (int64_t checked_at = now_ns();;) {
        if (!listener.wait(server.has_controllers() ? kBusyTurn : kIdleTurn)) return false;
        const int64_t now = now_ns();
        if (std::chrono::nanoseconds(now - checked_at) >= kIdleTurn) {
            checked_at = now;
            // After pthread_exit in main, a process lasts as long as any thread does.
            if (only_threads_left(kOwnThreads)) exiting_ = true;
        }
        if (exiting_ && !farewell_at) {
            server.say_farewell();
            farewell_at = now;
        }
        server.turn();
        const bool done =
            farewell_at && (!server.has_controllers() || (!server.attached() && now - *farewell_at > kFlushToStalled) ||
                            std::chrono::nanoseconds(now - *farewell_at) > kLongestExit);
        announce([&](Progress& progress) { progress.has_controllers = server.has_controllers() && !done; });
        // While the process is being torn down, closing the sockets would only be a risk.
        if (done && only_threads_left(kOwnThreads)) return true;
    }
}

void Link::program_exits() {
    exiting_ = true;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kLongestExit, [&] { return !progress_.has_controllers; });
    if (progress_.file) progress_.file->remove();
}

}  // namespace vkpulse
