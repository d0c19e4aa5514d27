#include "core/timing/in_flight.h"

#include <algorithm>
#include <ranges>

#include "common/system.h"

namespace vkpulse {
namespace {

// For programs that signal and never wait.
constexpr size_t kMaxSignals = 4096;

// Serials wrap.
bool after(uint32_t serial, uint32_t other) {
    return static_cast<int32_t>(serial - other) > 0;
}

}  // namespace

void InFlight::add(std::unique_ptr<Sample> sample) {
    const std::scoped_lock lock(mutex_);
    samples_.push_back(std::move(sample));
    ++unretired_;
    ++unharvested_;
}

void InFlight::add(Signal signal, uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    add_locked(signal, serial);
}

void InFlight::add(const Stretch& call, VkFence fence) {
    const std::scoped_lock lock(mutex_);
    if (seen_ == stretch_.serial) {
        stretch_ = call;
    } else {
        stretch_.append(call);
    }
    if (fence != VK_NULL_HANDLE) add_locked({VK_OBJECT_TYPE_FENCE, handle_bits(fence)}, call.serial);
}

void InFlight::add_locked(Signal signal, uint32_t serial) {
    if (signals_.size() == kMaxSignals) signals_.pop_front();
    signals_.push_back({signal, serial});
}

void InFlight::withdraw_signals_after(uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    while (!signals_.empty() && after(signals_.back().serial, serial)) signals_.pop_back();
}

void InFlight::withdraw_samples_after(uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    for (; unharvested_ > 0 && after(samples_.back()->serial, serial); --unharvested_, --unretired_) {
        samples_.back()->let_go();
        // One that stayed would hold up all later ones, so without memory it is destroyed.
        guarded([this] { reusable_.push_back(std::move(samples_.back())); });
        samples_.pop_back();
    }
}

void InFlight::stop_believing() {
    const std::scoped_lock lock(mutex_);
    believes_ = false;
}

void InFlight::lock_and_harvest() {
    const std::scoped_lock lock(mutex_);
    harvest_locked();
}

// The lock is held until the record is written, or a waiter could return, and the program end, in between.
void InFlight::harvest_locked() {
    for (; unharvested_ > 0 && believes_; --unharvested_) {
        Sample& sample = *samples_[samples_.size() - unharvested_];
        if (!sample.results_arrived(!after(sample.serial, ended_))) break;
        sample.report(queue_, now_ns(), scratch_);
        if (!sample.holds_until_ended()) sample.let_go();
    }
    for (; samples_.size() > unharvested_ && !after(samples_.front()->serial, ended_); --unretired_) {
        samples_.front()->let_go();
        reusable_.push_back(std::move(samples_.front()));
        samples_.pop_front();
    }
}

void InFlight::signalled(Signal signal, Sighting sighting) {
    const std::scoped_lock lock(mutex_);
    const auto latest = std::find_if(signals_.rbegin(), signals_.rend(), [&](const PendingSignal& pending) {
        return pending.signal.handle == signal.handle && pending.signal.type == signal.type &&
               pending.signal.value <= signal.value;
    });
    if (latest != signals_.rend()) seen_locked(latest->serial, sighting);
}

void InFlight::seen(uint32_t serial, Sighting sighting) {
    const std::scoped_lock lock(mutex_);
    seen_locked(serial, sighting);
}

void InFlight::seen_locked(uint32_t serial, Sighting sighting) {
    while (!signals_.empty() && !after(signals_.front().serial, serial)) signals_.pop_front();
    if (!after(serial, seen_) || !believes_) return;
    seen_ = serial;
    if (after(serial, ended_)) ended_ = serial;
    if (!samples_.empty()) harvest_locked();
    stream_.write_at(sighting.ended, schema::Seen{sighting.ended, sighting.began, queue_, serial});

    device_.session.budget.note_wait(sighting.began, sighting.ended);
    if (serial == stretch_.serial) turnarounds_.learn(stretch_, sighting.ended, device_.costs);
}

void InFlight::retire(uint32_t serial) {
    const std::scoped_lock lock(mutex_);
    if (after(serial, ended_)) ended_ = serial;
    harvest_locked();
}

std::unique_ptr<Sample> InFlight::reusable() {
    const std::scoped_lock lock(mutex_);
    if (reusable_.empty()) return nullptr;
    std::unique_ptr<Sample> sample = std::move(reusable_.back());
    reusable_.pop_back();
    return sample;
}

void InFlight::give_back(std::unique_ptr<Sample> unused) {
    unused->let_go();
    const std::scoped_lock lock(mutex_);
    reusable_.push_back(std::move(unused));
}

}  // namespace vkpulse
