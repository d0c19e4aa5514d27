// The layer's server and both requests, with memory in place of ZeroMQ's sockets and this file as the program.
// An input is a series of fields, each with an Action, a peer's number and a message.
#include <unistd.h>

#include <array>
#include <cerrno>
#include <deque>
#include <future>
#include <thread>
#include <utility>

#include "control/capture_request.h"
#include "control/confirm_request.h"
#include "control/replace_request.h"
#include "control/server.h"
#include "format/shader_schema.h"
#include "fuzz/harness.h"

namespace {

using namespace vkpulse;
using protocol::Stage;

enum Action : uint8_t {
    kRequest,
    kRequestInSession,
    kAskForSubstitutes,
    kAskCapture,
    kFinish,
    kWrite,
    kExit,
    kWriteTrial,
    kFailCapture,
    kBlockWay,
    kActions
};

constexpr size_t kMostSteps = 64;

// What ZeroMQ would carry.
struct Wire {
    std::deque<std::string> incoming;
    uint64_t session = 0;
    std::string events;
    int send_error = 0;
    const Outbox* outbox = nullptr;
};
Wire* wire = nullptr;

constexpr std::string_view kQuestion = "question";
constexpr std::string_view kCaptured = "the captured bytes";

template <size_t Count>
std::array<std::string_view, Count> fields_of(std::string_view tail) {
    std::array<std::string_view, Count> parts;
    for (std::string_view& part : parts) {
        require(tail.size() >= sizeof(uint32_t) + uint64_t{read_as<uint32_t>(tail)}, "a reply's fields are whole");
        part = take_field(tail);
    }
    require(tail.empty(), "a reply ends with its fields");
    return parts;
}

void check_definitions(uint64_t from, std::string_view sent) {
    require(from <= wire->outbox->definitions_size() && sent == wire->outbox->definitions(from, sent.size()),
            "definitions are those from the place that the reply names");
}

template <typename Status>
void check_status(const Status& status, std::string_view definitions, std::string_view question) {
    check_definitions(status.definitions, definitions);
    require(status.defined == wire->outbox->definitions_size(), "a status says where the definitions end");
    require(status.stage <= static_cast<uint32_t>(Stage::Ended), "the stage exists");
    require(question.empty() || (question == kQuestion && status.question > 0), "a question is the program's");
}

void check(const protocol::CaptureStatus& status, std::string_view tail) {
    const auto [definitions, tool, question, text] = fields_of<4>(tail);
    check_status(status, definitions, question);
    const auto stage = static_cast<Stage>(status.stage);
    require(text.empty() != (stage == Stage::Done || stage == Stage::Failed), "an end comes with a file or a reason");
    require(stage != Stage::Done || status.size == kCaptured.size(), "the size is the file's");
}

void check(const protocol::ReplaceStatus& status, std::string_view tail) {
    const auto [definitions, question] = fields_of<2>(tail);
    check_status(status, definitions, question);
    require(status.received <= protocol::Replace::kLargestAnswer, "an answer stays within its limit");
}

void check(const protocol::Piece& piece, std::string_view bytes) {
    require(piece.checksum == crc32(bytes), "a piece has its checksum");
    require(bytes.empty() || (piece.offset < kCaptured.size() && bytes == kCaptured.substr(piece.offset)),
            "a piece is of the captured file, and of no other");
}

void check(const protocol::Update& update, std::string_view tail) {
    const auto [definitions, records, counts] = fields_of<3>(tail);
    check_definitions(update.definitions, definitions);
    require(update.order_bytes <= records.size(), "the orders' records are among the records");
    require(update.next_order_record > 0 && update.next_order_record <= wire->outbox->next_order_record(),
            "the next record of an order is one that can come");
}

template <typename... Replies>
void check_as_one_of(const protocol::Head& head, std::string_view body) {
    ((head.type == Replies::kType ? check(read_as<Replies>(body), body.substr(head.fixed_size)) : void()), ...);
}

void check_reply(std::string_view reply) {
    const auto head = read_as<protocol::Head>(reply);
    require(head.magic == protocol::kMagic && sizeof head + head.fixed_size <= reply.size(), "a reply has a head");
    require(reply.size() <= protocol::kLargestReply, "a controller can take the reply");
    check_as_one_of<protocol::CaptureStatus, protocol::ReplaceStatus, protocol::Piece, protocol::Update>(
        head, reply.substr(sizeof head));
    if (head.type != protocol::Refusal::kType && head.type != protocol::Piece::kType)
        wire->session = read_as<uint64_t>(reply.substr(sizeof head));
    wire->events += std::to_string(head.type) + " ";
}

constexpr zmq::Library kInMemory{
    .socket = [](void*, int) -> void* { return &wire; },
    .close = [](void*) { return 0; },
    .setsockopt = [](void*, int, const void*, size_t) { return 0; },
    .getsockopt = [](void*, int, void* more, size_t*) { return *static_cast<int*>(more) = !wire->incoming.empty(), 0; },
    .send =
        [](void*, const void* data, size_t size, int flags) {
            if (wire->send_error != 0) return errno = std::exchange(wire->send_error, 0), -1;
            if ((flags & zmq::kSndmore) == 0) check_reply({static_cast<const char*>(data), size});
            return 0;
        },
    .recv =
        [](void*, void* buffer, size_t room, int) {
            if (wire->incoming.empty()) return -1;
            const std::string frame = std::move(wire->incoming.front());
            wire->incoming.pop_front();
            frame.copy(static_cast<char*>(buffer), room);
            return static_cast<int>(frame.size());
        },
};

// A call of the program's that waits for a controller.
class Call {
  public:
    [[nodiscard]] bool running() const {
        return result_.valid() && result_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
    }

    // Returns once the call waits or is over, so that an input always takes the same course.
    void start(std::function<std::string()> body, const std::function<bool()>& waits) {
        finish();
        result_ = std::async(std::launch::async, std::move(body));
        while (running() && !waits()) std::this_thread::yield();
    }

    void finish() {
        if (result_.valid()) wire->events += result_.get() + " ";
    }

  private:
    std::future<std::string> result_;
};

class Program final : public Target {
  public:
    Census cut(const std::function<void()>& at_cut) override {
        at_cut();
        return {1, std::string(Chunk(schema::Counts{}, {}).sealed())};
    }
    void set_timing(schema::TimingMode mode) override {
        require(mode <= schema::TimingMode::Each, "the timing mode exists");
        mode_ = mode;
    }
    [[nodiscard]] schema::TimingMode timing() const override { return mode_; }
    CaptureRequest& captures() override { return captures_; }
    ReplaceRequest& replacements() override { return replacements_; }
    ConfirmRequest* confirmations() override { return &confirmations_; }

    void ask_for_substitutes() {
        const std::shared_ptr order = replacements_.current();
        if (!order || replace_asked()) return;
        replace_call_.start([this, order] { return adopt(replacements_.ask(*order, std::string(kQuestion))); },
                            [this] { return replace_asked(); });
    }

    void ask_what_to_capture() {
        const std::optional order = captures_.armed();
        if (!order || capture_call_.running()) return;
        capture_call_.start(
            [this, id = order->id] { return captures_.ask(id, std::string(kQuestion), 2) ? "meant" : "unanswered"; },
            [this] { return !capture().question.empty(); });
    }

    void finish_capture(bool succeeds) {
        const std::optional order = captures_.armed();
        if (!order || !capture().question.empty()) return;
        capture_call_.finish();
        constexpr auto kCapturing = static_cast<uint32_t>(Stage::Capturing);
        if (!captures_.update(order->id, [](CaptureRequest::Status& status) { status.stage = kCapturing; })) return;
        capture_call_.start(
            [this, id = order->id, succeeds] {
                return captures_.finish(id, {.file = succeeds ? new_file() : ""}), succeeds ? "captured" : "failed";
            },
            [this] { return capture().status.stage != kCapturing; });
    }

    // After each request: a call whose question is gone must end by itself.
    void settle() {
        if (replace_call_.running() && !replace_asked()) replacements_.release(kNobody);
        if (!replace_asked()) replace_call_.finish();
        if (const auto stage = static_cast<Stage>(capture().status.stage);
            capture().question.empty() && stage != Stage::Done && stage != Stage::Failed)
            capture_call_.finish();
    }

    void withdraw_all() {
        captures_.release(capture().status.request);
        replacements_.release(replacements_.handle({.request = kNobody}, {}).status.request);
        capture_call_.finish();
        replace_call_.finish();
    }

  private:
    static constexpr uint64_t kNobody = 0x5EED5EED5EED5EED;

    bool replace_asked() { return !replacements_.handle({.request = kNobody}, {}).question.empty(); }
    CaptureRequest::Report capture() { return captures_.watch({.request = kNobody}, {}); }

    // As Replacements::adopt does.
    static std::string adopt(std::optional<ReplaceAnswer> answer) {
        if (!answer) return "refused";
        require(answer->substitutes.size() <= protocol::Replace::kMostTurns, "there are few substitutes");
        for (Substitute& substitute : answer->substitutes) {
            if (substitute.counter_bytes > 0)
                substitute.code[substitute.address_low] = substitute.code[substitute.address_high] = 0;
        }
        return "adopted";
    }

    static std::string new_file() {
        std::string path = "/tmp/vkpulse-fuzz-XXXXXX";
        require(mkdtemp(path.data()) != nullptr, "a folder can be made");
        FILE* file = std::fopen(path.append("/capture").c_str(), "w");
        require(
            file != nullptr && std::fwrite(kCaptured.data(), kCaptured.size(), 1, file) == 1 && std::fclose(file) == 0,
            "a file can be written");
        return path;
    }

    schema::TimingMode mode_ = schema::TimingMode::Auto;
    CaptureRequest captures_{"renderdoc", [](bool) {}};
    ReplaceRequest replacements_{true};
    ConfirmRequest confirmations_;
    Call capture_call_;
    Call replace_call_;
};

std::string with_session(std::string message) {
    if (message.size() >= sizeof(protocol::Head) + sizeof wire->session)
        message.replace(sizeof(protocol::Head), sizeof wire->session, bytes_of(wire->session));
    return message;
}

}  // namespace

std::string exercise(std::string_view input) {
    Wire own;
    wire = &own;
    Stream stream{Settings{}};
    own.outbox = &stream.outbox;
    Program program;
    zmq::Socket socket(kInMemory, nullptr, zmq::kRouter);
    Server server(socket, stream, program);
    for (size_t steps = 0; !input.empty() && steps < kMostSteps; ++steps) {
        const std::string_view step = take_field(input);
        if (step.size() < 2) continue;
        const std::string message(step.substr(2, protocol::kLargestRequest));
        const int action = static_cast<uint8_t>(step[0]) % kActions;
        if (action <= kRequestInSession)
            own.incoming = {std::string(1, step[1]), action == kRequest ? message : with_session(message)};
        if (action == kAskForSubstitutes) program.ask_for_substitutes();
        if (action == kAskCapture) program.ask_what_to_capture();
        if (action == kFinish || action == kFailCapture) program.finish_capture(action == kFinish);
        if (action == kWriteTrial) stream.write(schema::Trial{}, message);
        if (action == kBlockWay) own.send_error = step[1] % 2 == 0 ? EAGAIN : EHOSTUNREACH;
        if (action == kWrite) stream.write(schema::Name{}, message), stream.write(schema::Upkeep{});
        if (action == kExit) server.say_farewell();
        server.turn();
        program.settle();
    }
    program.withdraw_all();
    wire = nullptr;
    return own.events;
}
