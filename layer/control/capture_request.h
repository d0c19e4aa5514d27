// A controller's request for a capture. See docs/internals/protocol.md.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "control/request.h"
#include "format/protocol.h"

namespace vkpulse {

// What a controller wants.
struct Order {
    uint64_t id = 0;
    uint64_t nth = 0;
    int64_t slower_than = 0;
    uint32_t flags = 0;
    std::string title;
};

struct Outcome {
    std::string file;    // Finished. The trigger owns it from here on.
    std::string reason;  // If there is no file: the cause and the remedy, in one line.
};

class CaptureRequest : Request {
  public:
    using Status = protocol::CaptureStatus;

    struct Report {
        Status status;
        std::string question;
        std::string text;
    };

    // `time_each` is told when every execution has to be timed, and when no longer.
    CaptureRequest(std::string tool_name, std::function<void(bool)> time_each);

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
    [[nodiscard]] bool is_at(uint64_t id, protocol::Stage stage) const;
    void set_stage(protocol::Stage stage, std::string text = {});
    void start(const protocol::Watch& request, std::string_view title);
    void adjust_timing();

    const std::function<void(bool)> time_each_;
    std::string refusal_;
    Order order_;
    Status status_{};
    std::string text_;  // The file, or why there is none.
    int64_t fetched_ = 0;
    bool told_ = false;
    bool times_each_ = false;
};

}  // namespace vkpulse
