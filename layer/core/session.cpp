#include "core/session.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "core/device.h"

namespace vkpulse {
namespace {

constexpr std::chrono::milliseconds kPollingPeriod{25};
constexpr std::chrono::milliseconds kProcessCheckPeriod{1000};

constinit Mutex creation_mutex;
constinit std::atomic<Session*> session = nullptr;

template <typename Work>
void at_exit(const Work& work) {
    Session* ending = session;
    // A child that cut its parent's trace to the length that it knows would end the parent with SIGBUS.
    if (ending == nullptr || !ending->is_of_this_process() || Mutex::held_by_this_thread()) return;
    const Uncancellable uncancellable;
    guarded([&] { work(*ending); });
}

void write_state(Stream& stream, schema::State state, uint32_t code = 0) {
    stream.write(schema::ProcessState{static_cast<uint32_t>(getpid()), static_cast<uint32_t>(state), code});
}

// This runs after the exit handlers, from which some programs still use Vulkan.
[[gnu::destructor]] void close_link() {
    at_exit([](Session& ending) { ending.capture_request.program_exits(); });
    at_exit([](Session& ending) { ending.link.program_exits(); });
}

}  // namespace

Session& Session::current() {
    const std::scoped_lock lock(creation_mutex);
    if (session == nullptr) {
        static std::once_flag once;
        std::call_once(once, install_process_handlers);
        const MayUseReserve permit;
        session = new Session(Settings::from_environment());
    }
    return *session;
}

void report_exception() noexcept {
    if (Session* existing = session) existing->stream.notice_lack_of_memory();
}

Session::Session(Settings given)
    : settings(std::move(given)),
      stream(settings),
      budget(settings.budget),
      capture_request(settings.capture, [this](bool needed) { time_each(needed); }),
      link(settings, stream, *this, sandbox),
      process_(getpid()) {
    set_timing(settings.timing);
    for (const Feature& feature : enabled_features()) {
        if (feature.start != nullptr) feature.start(*this);
    }
    write_state(stream, schema::State::Running);
}

bool Session::is_of_this_process() const {
    return process_ == getpid();
}

Census Session::cut(const std::function<void()>& at_cut) {
    const std::scoped_lock lock(mutex_);
    Census census{batches_of_former_devices_};
    Chunk counts;
    std::vector<std::unique_lock<Mutex>> planning;
    for (Device* device : devices_) {
        planning.emplace_back(device->planning_mutex);
        device->command_lists.forget();
        census.batches += device->totals.record().batches;
        counts.add(device->totals.record(), device->totals.tail());
        device->pipelines.kernels.add_unkept_names(counts);
    }
    at_cut();
    planning.clear();
    if (!devices_.empty()) census.counts = counts.sealed();
    return census;
}

void Session::set_timing(schema::TimingMode mode) {
    budget.set_mode(mode);
    const schema::Timing record{now_ns(), static_cast<uint32_t>(mode),
                                static_cast<uint32_t>(std::lround(budget.rate() * 1e6))};
    // Modes can change without end. A controller that joins late needs only those that occur; updates tell it the rest.
    const uint32_t bit = 1U << record.mode;
    (modes_used_.fetch_or(bit) & bit) == 0 ? stream.write(record) : stream.write_unkept(record);
}

void Session::time_each(bool needed) {
    stream.set_awaited(needed);
    if (needed) usual_timing_ = timing();
    // A controller may have chosen another mode meanwhile.
    if (needed || timing() == schema::TimingMode::Each) set_timing(needed ? schema::TimingMode::Each : usual_timing_);
}

// Holding both locks across a fork keeps the polling thread, which the child will not have, out of all others.
void Session::install_process_handlers() {
    // A signal handler that forks may have interrupted the layer, with a lock that the polling thread is waiting for.
    static thread_local bool interrupts_layer = false;
    constexpr auto before = [] {
        interrupts_layer = Mutex::held_by_this_thread();
        if (interrupts_layer) return;
        creation_mutex.lock();
        if (Session* parent = session) parent->mutex_.lock();
    };
    constexpr auto in_parent = [] {
        if (interrupts_layer) return;
        if (Session* parent = session) parent->mutex_.unlock();
        creation_mutex.unlock();
    };
    constexpr auto in_child = [] {
        if (Session* parent = session.exchange(nullptr)) {
            parent->belongs_to_parent_ = true;
            parent->stream.drop_sinks_in_child();
            parent->link.close_in_child();
            parent->sandbox.close_in_child();
            if (!interrupts_layer) parent->mutex_.unlock();
        }
        if (!interrupts_layer) creation_mutex.unlock();
    };
    pthread_atfork(before, in_parent, in_child);
    static constexpr auto finish_file = [](int status, void* /*unused*/) {
        at_exit([status](Session& ending) { ending.record_exit(status); });
        at_exit([](Session& ending) { ending.stream.program_exits(); });
    };
#ifdef __GLIBC__
    std::ignore = on_exit(finish_file, nullptr);
#else
    std::ignore = std::atexit([] { finish_file(0, nullptr); });
#endif
}

void Session::add_instance() noexcept {
    const std::scoped_lock lock(threads_mutex_);
    ++instances_;
    guarded([this] { start_threads(); });
}

void Session::remove_instance() noexcept {
    if (belongs_to_parent_ || !is_of_this_process()) return;
    const std::scoped_lock lock(threads_mutex_);
    --instances_;
    guarded([this] { stop_threads_if_unused(); });
}

void Session::start_threads() {
    if (std::exchange(threads_started_, true)) return;
    const MayUseReserve permit;
    sandbox.reopen_if_closed();
    // A sandbox may forbid new threads.
    if (sandbox.absent() && polling_thread_.join()) {
        stops_polling_ = false;
        try {
            polling_thread_.start("vkpulse", [this] { run_polling_thread(); });
        } catch (const std::exception&) {
            // Said below.
        }
    }
    if (!polling_thread_.joinable())
        stream.notice("The layer could not start its thread, so work that the program never waits for may lack times.");
    link.start();
}

void Session::stop_threads_if_unused() {
    const Uncancellable uncancellable;
    std::unique_lock lock(mutex_);
    if (instances_ > 0 || !devices_.empty()) return;
    lock.unlock();
    // A capture is still to be fetched, and an order is meant for the next instance too.
    if (takes_requests && link.has_controllers()) return;
    threads_started_ = false;
    lock.lock();
    stops_polling_ = true;
    changed_.notify_all();
    lock.unlock();
    polling_thread_.join();
    link.pause();
    if (sandbox.absent()) await_removal_of_ended_threads();
}

void Session::add_device(Device& device) {
    std::unique_lock lock(mutex_);
    for (const std::string& name : unknown_commands_) device.check_unknown_command(name.c_str());
    devices_.push_back(&device);
    changed_.notify_all();

    // Registered after the driver's own handlers, it runs before them, while mapped memory is still there.
    [[maybe_unused]] static const int registered = std::atexit([] {
        if (Session* ending = session) ending->exiting_ = true;
        at_exit([](Session& ending) { ending.program_exits(); });
    });
    lock.unlock();
    // A forked child may use its parent's instance.
    const std::scoped_lock threads(threads_mutex_);
    start_threads();
}

void Session::remove_device(Device& device) {
    std::unique_lock lock(mutex_);
    remove_locked(device);
    lock.unlock();
    const std::scoped_lock threads(threads_mutex_);
    guarded([this] { stop_threads_if_unused(); });
}

void Session::remove_devices_of(VkInstance instance) {
    Session* own = session;
    if (own == nullptr) return;
    const std::scoped_lock lock(own->mutex_);
    for (size_t i = own->devices_.size(); i-- > 0;) {
        Device* device = own->devices_[i];
        if (device->capabilities.instance != instance) continue;
        guarded([&] { device->harvest(Driver::Present); });
        own->remove_locked(*device);
    }
}

void Session::remove_locked(Device& device) {
    if (std::erase(devices_, &device) == 0) return;
    const std::scoped_lock planning(device.planning_mutex);
    device.command_lists.forget();
    batches_of_former_devices_ += device.totals.record().batches;
    guarded([&] { stream.retain(device.totals.record(), device.totals.tail()); });
    guarded([&] { write_state(stream, schema::State::DestroyedDevice); });
}

void Session::add_unknown_command(const char* name) {
    const std::scoped_lock lock(mutex_);
    unknown_commands_.emplace(name);
    for (Device* device : devices_) device->check_unknown_command(name);
}

void Session::run_polling_thread() {
    auto checked_at = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    while (!stops_polling_) {
        changed_.wait_for(lock, devices_.empty() ? kProcessCheckPeriod : kPollingPeriod);
        if (stops_polling_ || exiting_) continue;
        for (Device* device : devices_) guarded([&] { device->poll(); });
        stream.prepare_file();
        lock.unlock();
        features.tell(&ProcessFeature::poll);
        if (const auto now = std::chrono::steady_clock::now(); now - checked_at >= kProcessCheckPeriod) {
            checked_at = now;
            bool goes_on = true;
            guarded([&] { goes_on = check_process(); });
            if (!goes_on) return;
        }
        lock.lock();
    }
}

// False if the program's threads have all ended. After pthread_exit in main, a process lasts as long as any thread
// does. This one has to be the last: it shares the program's descriptors, and so can flush their buffers.
bool Session::check_process() {
    const int threads_before = link.threads();
    const Sandbox::State state = sandbox.state();
    if (state == Sandbox::State::Unknown) return true;
    if (state == Sandbox::State::Present || descriptor_limit() < kFewestDescriptors) link.recheck();
    if (state == Sandbox::State::Absent && link.is_asked_to_start()) {
        // Whoever holds that lock may be waiting for this thread.
        if (const std::unique_lock lock(threads_mutex_, std::try_to_lock); lock) link.start();
    }
    if (!sandbox.only_threads_left(1 + std::min(threads_before, link.threads()))) return true;
    link.pause();
    await_removal_of_ended_threads();
    return false;
}

void Session::record_exit(int status) {
    if (!stream.active()) return;
    std::unique_lock lock(mutex_);
    const bool has_devices = !devices_.empty();
    lock.unlock();
    // A program that is done with Vulkan may have forbidden the system calls that a write needs.
    if (has_devices || sandbox.absent()) write_state(stream, schema::State::Exited, status & 0xff);
}

void Session::program_exits() {
    features.tell(&ProcessFeature::program_exits);
    const std::scoped_lock lock(mutex_);
    for (Device* device : devices_) {
        device->harvest(Driver::MayBeGone);
        device->report_upkeep();
        device->features.tell(&DeviceFeature::program_exits);
    }
}

}  // namespace vkpulse
