// The one capture request, where the link's thread and the program's threads meet. See docs/internals/protocol.md.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "capture/tool.h"
#include "common/mutex.h"
#include "stream/protocol.h"

namespace vkpulse {

// What a controller wants.
struct Order {
    uint64_t id = 0;
    uint64_t nth = 0;
    int64_t slower_than = 0;
    uint32_t flags = 0;
    std::string title;
};

class Desk {
  public:
    using Status = protocol::CaptureStatus;

    struct Report {
        Status status;
        std::string question;
        std::string text;
    };

    // `time_each` is told when every execution has to be timed, and when no longer.
    Desk(std::string tool_name, std::function<void(bool)> time_each);

    // For the link's thread. None of these waits.
    Report watch(const protocol::Watch& request, std::string_view tail);
    void release(uint64_t id);
    [[nodiscard]] std::string file_of(uint64_t id);

    // For the program's threads. A call about an order that is no longer the current one does nothing.
    void refuse_all(std::string reason);
    std::optional<Order> armed();
    // One byte for each place in the question; nothing if the controller does not answer in time.
    std::optional<std::string> ask(uint64_t id, std::string question, size_t places);
    bool update(uint64_t id, const std::function<void(Status&)>& change);
    // Returns once the controller knows, since the program may crash in its next step.
    void finish(uint64_t id, Outcome outcome);
    // Waits for as long as a controller goes on fetching.
    void program_exits();

    const std::string tool;

  private:
    using Lock = std::unique_lock<Mutex>;

    [[nodiscard]] bool is_at(uint64_t id, protocol::Stage stage) const;
    [[nodiscard]] bool is_tended() const;
    void set_stage(protocol::Stage stage, std::string text = {});
    void start(const protocol::Watch& request, std::string_view title);
    void adjust_timing();

    const std::function<void(bool)> time_each_;
    Mutex mutex_;
    std::condition_variable_any changed_;
    std::string refusal_;
    Order order_;
    Report report_;
    std::optional<std::string> verdicts_;
    int64_t heard_ = 0;
    int64_t fetched_ = 0;
    bool told_ = false;
    bool times_each_ = false;
};

}  // namespace vkpulse
