#include "control/confirm_request.h"

#include "common/cancellation.h"

namespace vkpulse {

std::pair<protocol::ConfirmStatus, std::string> ConfirmRequest::handle(const protocol::Confirm& request,
                                                                       std::string_view piece) {
    using protocol::Stage;
    const Lock lock(mutex_);
    if (id_ == 0) id_ = request.request;
    if (id_ != 0 && id_ == request.request) {
        note_controller();
        ended_ |= request.size > protocol::Confirm::kLargestAnswer;
        if (!ended_) receive_answer(request.question, request.size, request.offset, piece);
    }
    const auto stage = static_cast<uint32_t>(ended_ ? Stage::Done : Stage::Armed);
    return {{.request = id_, .received = received(), .stage = stage, .question = questions_}, question_};
}

bool ConfirmRequest::stands() {
    const Lock lock(mutex_);
    return id_ != 0 && !ended_ && has_controller();
}

std::optional<std::string> ConfirmRequest::ask(std::string question) {
    const Uncancellable uncancellable;
    const std::scoped_lock one_at_a_time(asking_mutex_);
    Lock lock(mutex_);
    std::optional answer = await_answer(lock, std::move(question), std::chrono::seconds(60), [&] { return !ended_; });
    ended_ |= !answer;
    return answer;
}

}  // namespace vkpulse
