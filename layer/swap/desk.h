// The one order for substitutes, where the link's and the program's threads meet. See docs/internals/protocol.md.
#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "stream/protocol.h"
#include "swap/order.h"

namespace vkpulse {

class SwapDesk {
  public:
    struct Report {
        protocol::SwapStatus status{};
        std::string question;
    };

    explicit SwapDesk(bool allows_swaps) : allowed(allows_swaps) {}

    // For the link's thread. Neither waits.
    Report handle(const protocol::Swap& request, std::string_view piece);
    void release(uint64_t id);

    // For the program's threads. Null unless a controller attends to an order that is still open.
    std::shared_ptr<SwapOrder> current();
    // Without an answer in time, the order is closed.
    std::optional<SwapAnswer> ask(SwapOrder& order, std::string question);

    const bool allowed;

  private:
    using Lock = std::unique_lock<Mutex>;

    [[nodiscard]] bool is_tended() const;
    void start(const protocol::Swap& request);

    Mutex asking_mutex_;
    Mutex mutex_;
    std::condition_variable_any changed_;
    std::shared_ptr<SwapOrder> order_;
    std::string question_;
    uint32_t questions_ = 0;
    std::string answer_;
    bool answered_ = false;
    int64_t heard_ = 0;
};

}  // namespace vkpulse
