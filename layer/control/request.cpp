#include "control/request.h"

#include <utility>

#include "common/system.h"

namespace vkpulse {

void Request::note_controller() {
    heard_ = now_ns();
}

bool Request::has_controller() const {
    constexpr std::chrono::nanoseconds kLongestSilence = std::chrono::seconds(5);
    return now_ns() - heard_ < kLongestSilence.count();
}

std::optional<std::string> Request::await_answer(Lock& lock, std::string question, std::chrono::seconds limit,
                                                 const std::function<bool()>& stands) {
    question_ = std::move(question);
    ++questions_;
    answered_ = false;
    const auto deadline = std::chrono::steady_clock::now() + limit;
    while (!answered_ && stands() && has_controller() && std::chrono::steady_clock::now() < deadline) {
        changed_.wait_for(lock, kBetweenLooks);
    }
    question_.clear();
    std::string answer = std::exchange(answer_, {});
    return answered_ ? std::optional(std::move(answer)) : std::nullopt;
}

void Request::receive_answer(uint32_t question, uint64_t size, uint64_t offset, std::string_view piece) {
    if (question_.empty() || question != questions_ || offset != answer_.size() || offset + piece.size() > size) return;
    answer_.append(piece);
    answered_ = answer_.size() == size;
    if (answered_) question_.clear();
    changed_.notify_all();
}

}  // namespace vkpulse
