// A controller's standing request, where the link's thread and the program's threads meet.
// The controller repeats it many times a second. The program may put a question into the reply, and waits for the
// answer, which comes with a later repetition.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "common/mutex.h"

namespace vkpulse {

// All of this is used with `mutex_` held.
class Request {
  protected:
    using Lock = std::unique_lock<Mutex>;

    // Silence wakes nobody, so a wait looks for it this often.
    static constexpr std::chrono::milliseconds kBetweenLooks{100};

    void note_controller();
    [[nodiscard]] bool has_controller() const;

    // Nothing if the time runs out, the controller falls silent, or the request no longer `stands`.
    std::optional<std::string> await_answer(Lock& lock, std::string question, std::chrono::seconds limit,
                                            const std::function<bool()>& stands);
    // Ignores a piece that is not the next of the open question's answer, which has `size` bytes in all.
    void receive_answer(uint32_t question, uint64_t size, uint64_t offset, std::string_view piece);
    [[nodiscard]] size_t received() const { return answer_.size(); }

    Mutex mutex_;
    std::condition_variable_any changed_;
    std::string question_;    // Empty unless one is open.
    uint32_t questions_ = 0;  // So far, and so the number of the latest.

  private:
    std::string answer_;
    bool answered_ = false;
    int64_t heard_ = 0;
};

}  // namespace vkpulse
