#include "swap/desk.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "swap/answer.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kSilence = 5s;
constexpr auto kLongestQuestion = 60s;
constexpr auto kBetweenLooks = 100ms;

}  // namespace

SwapDesk::Report SwapDesk::handle(const protocol::Swap& request, std::string_view piece) {
    using protocol::Stage;
    const Lock lock(mutex_);
    if (!allowed) return {.status = {.stage = static_cast<uint32_t>(Stage::Unavailable)}};
    const bool is_new = !order_ || order_->id != request.request;
    if (request.turns > 0 && is_new && !(order_ && order_->open && is_tended())) start(request);
    if (!order_) return {};

    if (order_->id == request.request) {
        heard_ = now_ns();
        // Otherwise the program would wait out its deadline for an answer that is never taken.
        if (request.size > protocol::Swap::kLargestAnswer) {
            order_->open = false;
            question_.clear();
            changed_.notify_all();
        }
        if (!question_.empty() && request.question == questions_ && request.offset == answer_.size() &&
            request.offset + piece.size() <= request.size) {
            answer_.append(piece);
            answered_ = answer_.size() == request.size;
            if (answered_) question_.clear();
            changed_.notify_all();
        }
    }
    return {{.request = order_->id,
             .executions = order_->executions,
             .trials_begun = order_->trials_begun,
             .trials_ended = order_->trials_ended,
             .received = answer_.size(),
             .stage = static_cast<uint32_t>(order_->open ? Stage::Armed : Stage::Done),
             .question = questions_},
            question_};
}

void SwapDesk::start(const protocol::Swap& request) {
    if (order_) order_->open = false;
    order_ = std::make_shared<SwapOrder>();
    order_->id = request.request;
    order_->nth = request.nth;
    order_->turns = std::min(request.turns, protocol::Swap::kMostTurns);
    order_->trials_per_grid = request.trials_per_grid;
    order_->by_shape = (request.flags & protocol::Watch::kByShape) != 0;
    question_.clear();
}

void SwapDesk::release(uint64_t id) {
    const Lock lock(mutex_);
    if (order_ && order_->id == id) order_->open = false;
    changed_.notify_all();
}

std::shared_ptr<SwapOrder> SwapDesk::current() {
    const Lock lock(mutex_);
    if (order_ && !is_tended()) order_->open = false;
    return order_ && order_->open ? order_ : nullptr;
}

std::optional<SwapAnswer> SwapDesk::ask(SwapOrder& order, std::string question) {
    const Uncancellable uncancellable;
    const std::scoped_lock one_at_a_time(asking_mutex_);
    Lock lock(mutex_);
    if (!order.open) return std::nullopt;
    question_ = std::move(question);
    ++questions_;
    answered_ = false;
    const auto deadline = std::chrono::steady_clock::now() + kLongestQuestion;
    while (!answered_ && order.open && is_tended() && std::chrono::steady_clock::now() < deadline) {
        changed_.wait_for(lock, kBetweenLooks);
    }
    question_.clear();
    const std::string bytes = std::exchange(answer_, {});
    std::optional<SwapAnswer> answer = answered_ ? read_swap_answer(bytes) : std::nullopt;
    if (!answer) order.open = false;
    return answer;
}

bool SwapDesk::is_tended() const {
    return now_ns() - heard_ < kSilence.count();
}

}  // namespace vkpulse
