#include "control/server.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/hash.h"
#include "common/system.h"
#include "control/capture_request.h"
#include "control/confirm_request.h"
#include "control/replace_request.h"

namespace vkpulse {
namespace {

using namespace protocol;

constexpr size_t kMostControllers = 8;
constexpr size_t kUpdateBytes = 512 << 10;
constexpr int64_t kPatience = 10'000'000'000;
constexpr int64_t kTimeToReturn = 3'000'000'000;
constexpr int kRequestsPerTurn = 64;

}  // namespace

bool Server::Controller::stalled(int64_t now) const {
    return now - heard > kPatience;
}

Server::Server(zmq::Socket& socket, Stream& stream, Target& target)
    : socket_(&socket),
      stream_(stream),
      target_(target),
      backlog_(stream, target),
      session_(combine(combine(now_ns(CLOCK_REALTIME), stream.started), getpid()) | 1) {}

void Server::turn() {
    for (int count = 0; count < kRequestsPerTurn; ++count) {
        const std::vector frames = socket_->receive();
        if (frames.empty()) break;
        if (frames.size() == 2) read(frames[0], frames[1]);
    }
    std::erase_if(controllers_, [](const auto& entry) { return entry.second.gone; });

    const int64_t now = now_ns();
    if (watched_ && now - *watched_ > kPatience) watched_.reset();
    if (now - resumed_at_ > kTimeToReturn) awaited_ = 0;
    uint64_t needed = awaited_ > 0 ? 0 : UINT64_MAX;
    uint64_t needed_order_record = order_began_;
    for (const auto& [peer, controller] : controllers_) {
        if (controller.stalled(now)) continue;
        needed = std::min(needed, controller.confirmed);
        needed_order_record = std::min(needed_order_record, controller.confirmed_order_record);
    }
    stream_.outbox.forget_order_records_before(needed_order_record);
    const bool was_attached = std::exchange(attached_, needed != UINT64_MAX);
    if (!exiting_) {
        if (attached_ ? backlog_.due(now) : was_attached) backlog_.cut(attached_);
        backlog_.forget_before(needed);
    }
    for (auto& [peer, controller] : controllers_) {
        if (exiting_) {
            send_rest(peer, controller);
        } else if (controller.asks && send_update(peer, controller, true)) {
            controller.asks = false;
        }
    }
}

void Server::say_farewell(bool pauses) {
    const int64_t now = now_ns();
    exiting_ = true;
    pauses_ = pauses;
    returning_ = std::ranges::count_if(controllers_, [now](const auto& entry) { return !entry.second.stalled(now); });
    backlog_.cut(pauses && attached_);
}

void Server::resume() {
    exiting_ = false;
    awaited_ = std::exchange(returning_, 0);
    resumed_at_ = now_ns();
    if (awaited_ == 0) backlog_.cut(attached_ = false);
}

void Server::hang_up() {
    socket_ = nullptr;
    controllers_.clear();
    watched_.reset();
    awaited_ = 0;
}

void Server::read(const Peer& peer, std::string_view message) {
    const auto head = read_as<Head>(message);
    if (message.size() < sizeof head || head.magic != kMagic) return;
    message.remove_prefix(sizeof head);
    if (head.version != kVersion || head.format != schema::kFormatVersion) {
        send(peer, Refusal{head.type}, "the layer and the controller are of versions that do not fit together");
    } else if (head.fixed_size > message.size() ||
               !dispatch<Fetch, Leave, SetTiming, Watch, ReadCapture, Release, Replace, Confirm>(
                   peer, head.type, message.substr(0, head.fixed_size), message.substr(head.fixed_size))) {
        send(peer, Refusal{head.type}, "the layer does not know this request; upgrade it");
    }
}

template <typename... Requests>
bool Server::dispatch(const Peer& peer, uint16_t type, std::string_view fixed, std::string_view tail) {
    return ((type == Requests::kType && (handle(peer, read_as<Requests>(fixed), tail), true)) || ...);
}

void Server::handle(const Peer& peer, const Fetch& request, std::string_view /*tail*/) {
    const bool resumes = request.session == session_;
    const uint64_t next_order_record = stream_.outbox.next_order_record();
    if (resumes && (request.segment > backlog_.next() || request.definitions > stream_.outbox.definitions_size() ||
                    request.order_record > next_order_record)) {
        send(peer, Refusal{Fetch::kType}, "the controller claims more than the program has written");
        return;
    }
    const bool known = controllers_.contains(peer);
    if (!known && !has_room()) {
        std::string why = "it has ";
        why.append(std::to_string(kMostControllers)).append(" controllers already; close one of them");
        send(peer, Refusal{Fetch::kType}, why);
        return;
    }
    Controller& controller = controllers_[peer];
    if (!known && resumes && awaited_ > 0) --awaited_;
    if (!known && exiting_) ++returning_;
    if (!known) controller.joined_at = backlog_.next() - (exiting_ ? 1 : 0);
    if (!exiting_ && (!known || !attached_)) {
        backlog_.repeat_counts();
        backlog_.cut(attached_ = true);
    }
    controller.heard = now_ns();
    controller.asks = true;
    controller.gone = false;
    if (known && exiting_) return;  // It is being sent everything.
    controller.definitions = resumes ? request.definitions : 0;
    controller.confirmed = controller.segment = resumes ? request.segment : controller.joined_at;
    if (!resumes) {
        controller.order_record = known ? controller.confirmed_order_record : order_began_;
    } else if (request.order_record != 0) {
        controller.order_record = request.order_record;
    } else if (!known) {
        controller.order_record = next_order_record;  // A trial that came twice would count twice.
    }
    controller.confirmed_order_record = controller.order_record;
}

void Server::handle(const Peer& peer, const Leave& /*request*/, std::string_view /*tail*/) {
    controllers_.erase(peer);
}

void Server::handle(const Peer& peer, const SetTiming& request, std::string_view /*tail*/) {
    if (request.mode > static_cast<uint32_t>(schema::TimingMode::Each)) {
        send(peer, Refusal{SetTiming::kType}, "the layer does not know this timing mode");
    } else if (const auto mode = static_cast<schema::TimingMode>(request.mode); mode != target_.timing()) {
        target_.set_timing(mode);
    }
}

void Server::handle(const Peer& peer, const Watch& request, std::string_view tail) {
    watched_ = now_ns();
    CaptureRequest& capture_request = target_.captures();
    const Watch own = request.session == 0 || request.session == session_ ? request : Watch{};
    const auto [status, question, text] = capture_request.watch(own, tail);
    send_status(peer, status, own.definitions, fields({capture_request.tool, question, text}));
}

void Server::handle(const Peer& peer, const Replace& request, std::string_view tail) {
    watched_ = now_ns();
    const Replace own = request.session == 0 || request.session == session_ ? request : Replace{};
    const auto [status, question] = target_.replacements().handle(own, tail);
    // An order has no records before its first answer, which comes through here.
    if (std::exchange(order_, status.request) != status.request) order_began_ = stream_.outbox.next_order_record();
    send_status(peer, status, own.definitions, fields({question}));
}

void Server::handle(const Peer& peer, const Confirm& request, std::string_view tail) {
    watched_ = now_ns();
    const Confirm own = request.session == 0 || request.session == session_ ? request : Confirm{};
    std::pair<ConfirmStatus, std::string> report{{.stage = static_cast<uint32_t>(Stage::Unavailable)}, {}};
    if (ConfirmRequest* confirmations = target_.confirmations()) report = confirmations->handle(own, tail);
    send_status(peer, report.first, own.definitions, fields({report.second}));
}

template <typename Status>
void Server::send_status(const Peer& peer, Status status, uint64_t known_definitions, std::string_view more_fields) {
    status.session = session_;
    status.defined = stream_.outbox.definitions_size();
    status.definitions = std::min(known_definitions, status.defined);
    send(peer, status, fields({stream_.outbox.definitions(status.definitions, kUpdateBytes)}).append(more_fields));
}

// On this thread, so that a transfer costs the program's own threads nothing.
void Server::handle(const Peer& peer, const ReadCapture& request, std::string_view /*tail*/) {
    std::string bytes(ReadCapture::kPieceBytes, '\0');
    std::string path = target_.captures().file_of(request.request);
    if (path.empty()) path = target_.replacements().file_of(request.request);
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    bytes.resize(std::max<ssize_t>(pread(file, bytes.data(), bytes.size(), static_cast<off_t>(request.offset)), 0));
    if (file >= 0) close(file);
    send(peer, Piece{request.request, request.offset, crc32(bytes)}, bytes);
}

void Server::handle(const Peer& /*peer*/, const Release& request, std::string_view /*tail*/) {
    target_.captures().release(request.request);
    target_.replacements().release(request.request);
}

bool Server::has_room() {
    if (controllers_.size() < kMostControllers) return true;
    const int64_t now = now_ns();
    return std::erase_if(controllers_, [now](const auto& entry) { return entry.second.stalled(now); }) > 0;
}

// False if there is nothing new, or no room for it on the way.
bool Server::send_update(const Peer& peer, Controller& controller, bool with_records) {
    Update update{.session = session_,
                  .definitions = controller.definitions,
                  .segment = controller.segment,
                  .next_segment = controller.segment,
                  .started = stream_.started,
                  .mode = static_cast<uint32_t>(target_.timing()),
                  .next_order_record = controller.order_record};
    // Taken first, so that the definitions hold all that these refer to.
    const uint64_t next_order_record = stream_.outbox.next_order_record();
    const std::string definitions = stream_.outbox.definitions(controller.definitions, kUpdateBytes);
    const bool defined = definitions.size() < kUpdateBytes;
    std::string records;
    std::string counts;
    if (defined && with_records) backlog_.read(update, kUpdateBytes, records, counts);
    if (definitions.empty() && update.next_segment == update.segment) return false;
    if (!defined || update.next_segment < backlog_.next()) update.flags |= Update::kMore;
    if ((update.flags & Update::kHasStretch) != 0) {
        const std::string of_orders = stream_.outbox.order_records(controller.order_record, next_order_record);
        records.insert(0, of_orders);
        update.order_bytes = of_orders.size();
        update.next_order_record = next_order_record;
    }

    if (!send(peer, update, fields({definitions, records, counts}))) return false;
    controller.definitions += definitions.size();
    controller.segment = update.next_segment;
    controller.order_record = update.next_order_record;
    return true;
}

// The way to a stalled controller holds little, so the counts go first.
void Server::send_rest(const Peer& peer, Controller& controller) {
    if (!controller.told_farewell) {
        while (send_update(peer, controller, false)) {
        }
        controller.told_farewell =
            controller.definitions == stream_.outbox.definitions_size() &&
            send(peer, Farewell{session_, backlog_.cut_at(), backlog_.batches(), pauses_ ? 1U : 0U}, backlog_.counts());
    }
    while (controller.told_farewell && send_update(peer, controller, true)) {
    }
}

template <typename Message>
bool Server::send(const Peer& peer, const Message& message, std::string_view tail) {
    const Head head{.type = Message::kType, .fixed_size = sizeof message};
    const int error = socket_->send({peer, std::string(bytes_of(head)).append(bytes_of(message)).append(tail)});
    if (const auto found = controllers_.find(peer); error == EHOSTUNREACH && found != controllers_.end()) {
        found->second.gone = true;
    }
    return error == 0;
}

}  // namespace vkpulse
