#include "capture/desk.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"
#include "stream/chunk.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;
using protocol::Stage;

// A controller asks many times a second; one that is silent for this long has gone.
constexpr std::chrono::nanoseconds kSilence = 5s;
constexpr auto kLongestQuestion = 30s;
constexpr std::chrono::nanoseconds kLongestExitWithoutFetching = 10s;
constexpr auto kLongestTelling = 2s;
constexpr auto kLongestSending = 250ms;
constexpr auto kBetweenLooks = 100ms;

void remove_with_folder(const std::string& file) {
    unlink(file.c_str());
    rmdir(file.substr(0, file.rfind('/')).c_str());
}

}  // namespace

Desk::Desk(std::string tool_name, std::function<void(bool)> time_each)
    : tool(std::move(tool_name)), time_each_(std::move(time_each)), report_{} {}

Desk::Report Desk::watch(const protocol::Watch& request, std::string_view tail) {
    const std::string_view wanted_tool = take_field(tail);
    const std::string_view title = take_field(tail);
    const Lock lock(mutex_);
    if (!refusal_.empty() || tool.empty()) {
        return {.status = {.stage = static_cast<uint32_t>(Stage::Unavailable)}, .text = refusal_};
    }
    const bool occupied = is_at(order_.id, Stage::Capturing) || is_at(order_.id, Stage::Ended) ||
                          ((is_at(order_.id, Stage::Armed) || is_at(order_.id, Stage::Done)) && is_tended());
    const bool has_tool = wanted_tool.empty() || wanted_tool == tool;
    if (request.nth > 0 && request.request != order_.id && has_tool && !occupied) start(request, title);
    if (request.request == order_.id) {
        heard_ = now_ns();
        told_ = true;
        if (!report_.question.empty() && request.question == report_.status.question) {
            verdicts_ = take_field(tail);
            report_.question.clear();
        }
        changed_.notify_all();
    }
    return report_;
}

void Desk::start(const protocol::Watch& request, std::string_view title) {
    if (is_at(order_.id, Stage::Done)) remove_with_folder(report_.text);
    order_ = {request.request, request.nth, request.slower_than, request.flags, std::string(title)};
    report_ = {.status = {.request = order_.id}};
    set_stage(Stage::Armed);
}

void Desk::release(uint64_t id) {
    const Lock lock(mutex_);
    if (id != order_.id) return;
    if (is_at(id, Stage::Done)) remove_with_folder(report_.text);
    set_stage(Stage::Idle);
}

std::string Desk::file_of(uint64_t id) {
    const Lock lock(mutex_);
    if (!is_at(id, Stage::Done)) return {};
    heard_ = fetched_ = now_ns();
    return report_.text;
}

void Desk::refuse_all(std::string reason) {
    const Lock lock(mutex_);
    refusal_ = std::move(reason);
    if (is_at(order_.id, Stage::Armed)) set_stage(Stage::Idle);
}

std::optional<Order> Desk::armed() {
    const Lock lock(mutex_);
    if (!is_at(order_.id, Stage::Armed)) return std::nullopt;
    if (is_tended()) return order_;
    set_stage(Stage::Failed, "the program gave the request up, since it lost touch with the controller. Ask again");
    return std::nullopt;
}

std::optional<std::string> Desk::ask(uint64_t id, std::string question, size_t places) {
    const Uncancellable uncancellable;
    Lock lock(mutex_);
    if (!is_at(id, Stage::Armed)) return std::nullopt;
    verdicts_.reset();
    report_.question = std::move(question);
    ++report_.status.question;
    const auto deadline = std::chrono::steady_clock::now() + kLongestQuestion;
    while (!verdicts_ && is_at(id, Stage::Armed) && is_tended() && std::chrono::steady_clock::now() < deadline) {
        changed_.wait_for(lock, kBetweenLooks);
    }
    if (!is_at(id, Stage::Armed)) return std::nullopt;
    if (verdicts_ && verdicts_->size() == places) return std::exchange(verdicts_, std::nullopt);
    set_stage(Stage::Failed, "the program gave the request up, since the controller did not answer in time. Ask again");
    return std::nullopt;
}

bool Desk::update(uint64_t id, const std::function<void(Status&)>& change) {
    const Lock lock(mutex_);
    if (!is_at(id, Stage::Armed) && !is_at(id, Stage::Capturing)) return false;
    change(report_.status);
    adjust_timing();
    return true;
}

void Desk::finish(uint64_t id, Outcome outcome) {
    const Uncancellable uncancellable;
    Lock lock(mutex_);
    if (!is_at(id, Stage::Capturing)) {
        if (!outcome.file.empty()) remove_with_folder(outcome.file);
        return;
    }
    if (struct stat file{}; !outcome.file.empty() && stat(outcome.file.c_str(), &file) == 0) {
        report_.status.size = file.st_size;
        set_stage(Stage::Done, std::move(outcome.file));
    } else {
        set_stage(Stage::Failed, outcome.reason.empty() ? "the tool wrote no file" : std::move(outcome.reason));
    }
    if (!is_tended()) return;
    const auto is_over = [&] { return order_.id != id || is_at(id, Stage::Idle); };
    changed_.wait_for(lock, kLongestTelling, [&] { return told_ || is_over(); });
    // The news is only queued by then, and would die with a program that crashes now.
    changed_.wait_for(lock, kLongestSending, is_over);
}

void Desk::program_exits() {
    Lock lock(mutex_);
    if (is_at(order_.id, Stage::Armed) || is_at(order_.id, Stage::Capturing)) set_stage(Stage::Ended);
    // A controller that only repeats its request must not keep the program from ending.
    fetched_ = now_ns();
    while (!is_at(order_.id, Stage::Idle) && is_tended() && now_ns() - fetched_ < kLongestExitWithoutFetching.count()) {
        changed_.wait_for(lock, kBetweenLooks);
    }
    if (is_at(order_.id, Stage::Done))
        warn("no controller fetched the capture, so it is left in " + report_.text + ".");
}

bool Desk::is_at(uint64_t id, Stage stage) const {
    return id == order_.id && report_.status.stage == static_cast<uint32_t>(stage);
}

bool Desk::is_tended() const {
    return now_ns() - heard_ < kSilence.count();
}

void Desk::set_stage(Stage stage, std::string text) {
    report_.status.stage = static_cast<uint32_t>(stage);
    report_.text = std::move(text);
    report_.question.clear();
    told_ = false;
    adjust_timing();
    changed_.notify_all();
}

void Desk::adjust_timing() {
    const bool needed = is_at(order_.id, Stage::Armed) && order_.slower_than > 0 && report_.status.slow == 0;
    if (needed != std::exchange(times_each_, needed)) time_each_(needed);
}

}  // namespace vkpulse
