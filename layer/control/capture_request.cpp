#include "control/capture_request.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "format/chunk.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;
using protocol::Stage;

constexpr std::chrono::nanoseconds kLongestExitWithoutFetching = 10s;
constexpr auto kLongestTelling = 2s;
constexpr auto kLongestSending = 250ms;

void remove_with_folder(const std::string& file) {
    unlink(file.c_str());
    rmdir(file.substr(0, file.rfind('/')).c_str());
}

}  // namespace

CaptureRequest::CaptureRequest(std::string tool_name, std::function<void(bool)> time_each)
    : tool(std::move(tool_name)), time_each_(std::move(time_each)) {}

CaptureRequest::Report CaptureRequest::watch(const protocol::Watch& request, std::string_view tail) {
    const std::string_view wanted_tool = take_field(tail);
    const std::string_view title = take_field(tail);
    const Lock lock(mutex_);
    if (!refusal_.empty() || tool.empty()) {
        return {.status = {.stage = static_cast<uint32_t>(Stage::Unavailable)}, .text = refusal_};
    }
    const bool occupied = is_at(order_.id, Stage::Capturing) || is_at(order_.id, Stage::Ended) ||
                          ((is_at(order_.id, Stage::Armed) || is_at(order_.id, Stage::Done)) && has_controller());
    const bool has_tool = wanted_tool.empty() || wanted_tool == tool;
    if (request.nth > 0 && request.request != order_.id && has_tool && !occupied) start(request, title);
    if (request.request == order_.id) {
        note_controller();
        told_ = true;
        const std::string_view verdicts = take_field(tail);
        receive_answer(request.question, verdicts.size(), 0, verdicts);
        changed_.notify_all();
    }
    status_.question = questions_;
    return {status_, question_, text_};
}

void CaptureRequest::start(const protocol::Watch& request, std::string_view title) {
    if (is_at(order_.id, Stage::Done)) remove_with_folder(text_);
    order_ = {request.request, request.nth, request.slower_than, request.flags, std::string(title)};
    status_ = {.request = order_.id};
    questions_ = 0;
    set_stage(Stage::Armed);
}

void CaptureRequest::release(uint64_t id) {
    const Lock lock(mutex_);
    if (id != order_.id) return;
    if (is_at(id, Stage::Done)) remove_with_folder(text_);
    set_stage(Stage::Idle);
}

std::string CaptureRequest::file_of(uint64_t id) {
    const Lock lock(mutex_);
    if (!is_at(id, Stage::Done)) return {};
    note_controller();
    fetched_ = now_ns();
    return text_;
}

void CaptureRequest::refuse_all(std::string reason) {
    const Lock lock(mutex_);
    refusal_ = std::move(reason);
    if (is_at(order_.id, Stage::Armed)) set_stage(Stage::Idle);
}

std::optional<Order> CaptureRequest::armed() {
    const Lock lock(mutex_);
    if (!is_at(order_.id, Stage::Armed)) return std::nullopt;
    if (has_controller()) return order_;
    set_stage(Stage::Failed, "the program gave the request up, since it lost touch with the controller. Ask again");
    return std::nullopt;
}

std::optional<std::string> CaptureRequest::ask(uint64_t id, std::string question, size_t places) {
    const Uncancellable uncancellable;
    Lock lock(mutex_);
    if (!is_at(id, Stage::Armed)) return std::nullopt;
    std::optional verdicts = await_answer(lock, std::move(question), 30s, [&] { return is_at(id, Stage::Armed); });
    if (!is_at(id, Stage::Armed)) return std::nullopt;
    if (verdicts && verdicts->size() == places) return verdicts;
    set_stage(Stage::Failed, "the program gave the request up, since the controller did not answer in time. Ask again");
    return std::nullopt;
}

bool CaptureRequest::update(uint64_t id, const std::function<void(Status&)>& change) {
    const Lock lock(mutex_);
    if (!is_at(id, Stage::Armed) && !is_at(id, Stage::Capturing)) return false;
    change(status_);
    adjust_timing();
    return true;
}

void CaptureRequest::finish(uint64_t id, Outcome outcome) {
    const Uncancellable uncancellable;
    Lock lock(mutex_);
    if (!is_at(id, Stage::Capturing) && !is_at(id, Stage::Armed)) {
        if (!outcome.file.empty()) remove_with_folder(outcome.file);
        return;
    }
    if (struct stat file{}; !outcome.file.empty() && stat(outcome.file.c_str(), &file) == 0) {
        status_.size = file.st_size;
        set_stage(Stage::Done, std::move(outcome.file));
    } else {
        set_stage(Stage::Failed, outcome.reason.empty() ? "the tool wrote no file" : std::move(outcome.reason));
    }
    if (!has_controller()) return;
    const auto is_over = [&] { return order_.id != id || is_at(id, Stage::Idle); };
    changed_.wait_for(lock, kLongestTelling, [&] { return told_ || is_over(); });
    // The news is only queued by then, and would die with a program that crashes now.
    changed_.wait_for(lock, kLongestSending, is_over);
}

void CaptureRequest::program_exits() {
    Lock lock(mutex_);
    if (is_at(order_.id, Stage::Armed) || is_at(order_.id, Stage::Capturing)) set_stage(Stage::Ended);
    // A controller that only repeats its request must not keep the program from ending.
    fetched_ = now_ns();
    while (!is_at(order_.id, Stage::Idle) && has_controller() &&
           now_ns() - fetched_ < kLongestExitWithoutFetching.count()) {
        changed_.wait_for(lock, kBetweenLooks);
    }
    if (is_at(order_.id, Stage::Done)) warn("no controller fetched the capture, so it is left in " + text_ + ".");
}

bool CaptureRequest::is_at(uint64_t id, Stage stage) const {
    return id == order_.id && status_.stage == static_cast<uint32_t>(stage);
}

void CaptureRequest::set_stage(Stage stage, std::string text) {
    status_.stage = static_cast<uint32_t>(stage);
    text_ = std::move(text);
    question_.clear();
    told_ = false;
    adjust_timing();
    changed_.notify_all();
}

void CaptureRequest::adjust_timing() {
    const bool needed = is_at(order_.id, Stage::Armed) && order_.slower_than > 0 && status_.slow == 0;
    if (needed != std::exchange(times_each_, needed)) time_each_(needed);
}

}  // namespace vkpulse
