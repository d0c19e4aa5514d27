// A controller's offer to say which barriers a command buffer can do without. See docs/internals/protocol.md.
#pragma once

#include "control/request.h"
#include "format/protocol.h"

namespace vkpulse {

class ConfirmRequest : Request {
  public:
    // For the link's thread, which it does not hold up. Gives the status and the open question.
    std::pair<protocol::ConfirmStatus, std::string> handle(const protocol::Confirm& request, std::string_view piece);

    // For the program's threads.
    [[nodiscard]] bool stands();
    // Without an answer in time, the request ends.
    std::optional<std::string> ask(std::string question);

  private:
    Mutex asking_mutex_;
    uint64_t id_ = 0;
    bool ended_ = false;
};

}  // namespace vkpulse
