// When a device is worth slow readings. An idle program writes nothing.
#pragma once

#include <cstdint>
#include <utility>

namespace vkpulse {

class Activity {
  public:
    // `batches` is any number that changes with each submit.
    bool working(int64_t now, uint32_t batches, bool in_flight) {
        if (std::exchange(batches_, batches) != batches || in_flight) working_until_ = now + kAfterglow;
        return now < working_until_;
    }

    // Also once for each controller that finds the program idle.
    bool report_due(int64_t now, bool recorded) {
        const bool joined = !std::exchange(recorded_, recorded) && recorded;
        if (!joined && (!recorded || now >= working_until_ || now < next_report_)) return false;
        next_report_ = now + kBetweenReports;
        return true;
    }

  private:
    static constexpr int64_t kAfterglow = 1'000'000'000;
    static constexpr int64_t kBetweenReports = 1'000'000'000;

    uint32_t batches_ = 0;
    int64_t working_until_ = 0;
    int64_t next_report_ = 0;
    bool recorded_ = false;
};

}  // namespace vkpulse
