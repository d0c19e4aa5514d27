#include "control/replace_request.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/cancellation.h"
#include "control/replace_answer.h"

namespace vkpulse {

ReplaceRequest::Report ReplaceRequest::handle(const protocol::Replace& request, std::string_view piece) {
    using protocol::Stage;
    const Lock lock(mutex_);
    if (!allowed) return {.status = {.stage = static_cast<uint32_t>(Stage::Unavailable)}};
    const bool is_new = !order_ || order_->id != request.request;
    if (request.turns > 0 && is_new && !(order_ && order_->open && has_controller())) start(request);
    if (!order_) return {};

    if (order_->id == request.request) {
        note_controller();
        // Otherwise the program would wait out its deadline for an answer that is never taken.
        if (request.size > protocol::Replace::kLargestAnswer) {
            order_->open = false;
            question_.clear();
            changed_.notify_all();
        }
        receive_answer(request.question, request.size, request.offset, piece);
    }
    return {{.request = order_->id,
             .executions = order_->executions,
             .trials_begun = order_->trials_begun,
             .trials_ended = order_->trials_ended,
             .received = received(),
             .stage = static_cast<uint32_t>(order_->open ? Stage::Armed : Stage::Done),
             .question = questions_},
            question_};
}

void ReplaceRequest::start(const protocol::Replace& request) {
    if (order_) order_->open = false;
    order_ = std::make_shared<ReplaceOrder>();
    order_->id = request.request;
    order_->nth = request.nth;
    order_->turns = std::min(request.turns, protocol::Replace::kMostTurns);
    order_->trials_per_grid = request.trials_per_grid;
    order_->by_shape = (request.flags & protocol::Watch::kByShape) != 0;
    order_->checked = (request.flags & protocol::Replace::kChecked) != 0;
    order_->applied = order_->checked && (request.flags & protocol::Replace::kApplied) != 0;
    question_.clear();
}

void ReplaceRequest::release(uint64_t id) {
    const Lock lock(mutex_);
    if (order_ && order_->id == id) order_->open = false;
    changed_.notify_all();
}

std::shared_ptr<ReplaceOrder> ReplaceRequest::current() {
    const Lock lock(mutex_);
    if (order_ && !has_controller()) order_->open = false;
    return order_ && order_->open ? order_ : nullptr;
}

std::string ReplaceRequest::file_of(uint64_t id) {
    const Lock lock(mutex_);
    return order_ && order_->id == id && !question_.empty() ? file_ : std::string();
}

template <typename Read>
auto ReplaceRequest::ask(ReplaceOrder& order, std::string question, const std::string& file, Read read)
    -> decltype(read({})) {
    const Uncancellable uncancellable;
    const std::scoped_lock one_at_a_time(asking_mutex_);
    Lock lock(mutex_);
    if (!order.open) return std::nullopt;
    file_ = file;
    // A lifted file may be large, and may have to cross a slow link before it is replayed.
    const std::chrono::seconds limit(file.empty() ? 60 : 600);
    const std::optional bytes = await_answer(lock, std::move(question), limit, [&] { return order.open.load(); });
    auto answer = bytes ? read(*bytes) : std::nullopt;
    if (!answer) order.open = false;
    return answer;
}

std::optional<ReplaceAnswer> ReplaceRequest::ask(ReplaceOrder& order, std::string question) {
    return ask(order, std::move(question), {}, read_replace_answer);
}

std::optional<std::vector<ShapeDecision>> ReplaceRequest::ask_about_shape(ReplaceOrder& order, std::string question,
                                                                          const std::string& file) {
    return ask(order, std::move(question), file, read_shape_answer);
}

}  // namespace vkpulse
