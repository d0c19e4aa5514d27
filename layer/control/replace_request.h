// A controller's request to run other shaders in some kernels' place. See docs/internals/protocol.md.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "control/replace_order.h"
#include "control/request.h"
#include "format/protocol.h"

namespace vkpulse {

class ReplaceRequest : Request {
  public:
    struct Report {
        protocol::ReplaceStatus status{};
        std::string question;
    };

    explicit ReplaceRequest(bool allows_replacements) : allowed(allows_replacements) {}

    // For the link's thread. None of these waits.
    Report handle(const protocol::Replace& request, std::string_view piece);
    void release(uint64_t id);
    // The lifted file that the order's open question is about, if any.
    [[nodiscard]] std::string file_of(uint64_t id);

    // For the program's threads. Null unless a controller attends to an order that is still open.
    std::shared_ptr<ReplaceOrder> current();
    // Without an answer in time, the order is closed.
    std::optional<ReplaceAnswer> ask(ReplaceOrder& order, std::string question);
    std::optional<std::vector<ShapeDecision>> ask_about_shape(ReplaceOrder& order, std::string question,
                                                              const std::string& file = {});

    const bool allowed;

  private:
    void start(const protocol::Replace& request);
    template <typename Read>
    auto ask(ReplaceOrder& order, std::string question, const std::string& file, Read read) -> decltype(read({}));

    Mutex asking_mutex_;
    std::string file_;
    std::shared_ptr<ReplaceOrder> order_;
};

}  // namespace vkpulse
