#include "output/outbox.h"

#include <algorithm>
#include <utility>

#include "format/shader_schema.h"

namespace vkpulse {
namespace {

constexpr size_t kMostAppended = 8 << 20;

// Each type has its own room, so that pipelines made without end cannot crowd out a kernel.
size_t room_for(uint16_t type) {
    if (type == Outbox::kRecompile) return 64 << 10;
    if (type == schema::Module::kType) return 32 << 20;
    if (type == schema::Trial::kType || type == schema::Executable::kType) return 12 << 20;
    if (type == schema::Substitute::kType || type == schema::Check::kType) return 8 << 20;
    return type == schema::Variant::kType || type == schema::Kernel::kType ? 8 << 20 : 1 << 20;
}

bool is_of_an_order(uint16_t type) {
    return type == schema::Substitute::kType || type == schema::Trial::kType || type == schema::Obstacle::kType ||
           type == schema::Check::kType || type == schema::Applied::kType;
}

}  // namespace

bool Outbox::retain(uint16_t type, std::string_view chunk) {
    const std::scoped_lock lock(mutex_);
    size_t& retained = retained_by_type_[type];
    if (retained + chunk.size() > room_for(type)) return false;
    if (is_of_an_order(type)) {
        order_records_.push_back({type, std::string(chunk)});
    } else {
        definitions_.insert(definitions_.end(), chunk.begin(), chunk.end());
    }
    retained += chunk.size();
    return true;
}

std::string Outbox::definitions(uint64_t from, size_t most) const {
    const std::scoped_lock lock(mutex_);
    if (from >= definitions_.size()) return {};
    std::string bytes(std::min<size_t>(most, definitions_.size() - from), '\0');
    const auto begin = definitions_.begin() + static_cast<ptrdiff_t>(from);
    std::copy(begin, begin + std::ssize(bytes), bytes.data());
    return bytes;
}

uint64_t Outbox::definitions_size() const {
    const std::scoped_lock lock(mutex_);
    return definitions_.size();
}

// The lock is taken for each, since the program's threads wait for it.
std::string Outbox::order_records(uint64_t from, uint64_t to) const {
    std::string chunks;
    for (uint64_t number = from; number < to; ++number) {
        const std::scoped_lock lock(mutex_);
        number = std::max(number, first_order_record_);
        if (number < to) chunks += order_records_[number - first_order_record_].chunk;
    }
    return chunks;
}

uint64_t Outbox::next_order_record() const {
    const std::scoped_lock lock(mutex_);
    return first_order_record_ + order_records_.size();
}

void Outbox::forget_order_records_before(uint64_t number) {
    const std::scoped_lock lock(mutex_);
    for (; first_order_record_ < number && !order_records_.empty(); ++first_order_record_) {
        retained_by_type_[order_records_.front().type] -= order_records_.front().chunk.size();
        order_records_.pop_front();
    }
}

void Outbox::append(std::string_view chunk) {
    const std::scoped_lock lock(mutex_);
    // Raised first, so that it stands if there is no memory.
    if (std::exchange(overflowed_, true) || appended_.size() + chunk.size() > kMostAppended) return;
    appended_.append(chunk);
    overflowed_ = false;
}

size_t Outbox::appended() const {
    const std::scoped_lock lock(mutex_);
    return overflowed_ ? kMostAppended : appended_.size();
}

std::optional<std::string> Outbox::take() {
    std::string taken;
    const std::scoped_lock lock(mutex_);
    taken.swap(appended_);
    if (std::exchange(overflowed_, false)) return std::nullopt;
    return taken;
}

}  // namespace vkpulse
