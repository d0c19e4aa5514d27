// This process's records, on their way to the sinks.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "common/settings.h"
#include "common/system.h"
#include "format/chunk.h"
#include "output/outbox.h"

namespace vkpulse {

class TraceWriter;

class Stream {
  public:
    explicit Stream(const Settings& settings);
    ~Stream();

    // False while nobody takes the records: timing would be wasted.
    [[nodiscard]] bool active() const { return takers_.load(std::memory_order_relaxed) != 0; }

    // `now` spares a second reading of the clock, which the file needs for its checks.
    void write(Chunk& chunk, int64_t now);

    template <typename Record>
    void write(const Record& record, std::string_view tail = {}) {
        write_unkept(record, tail);
    }

    // Not for the controllers to come, even if it is a definition.
    template <typename Record>
    void write_unkept(const Record& record, std::string_view tail = {}) {
        if (active()) write_at(now_ns(), record, tail);
    }

    // The same, for a caller that has just read the clock.
    template <typename Record>
    void write_at(int64_t now, const Record& record, std::string_view tail = {}) {
        if (!active()) return;
        const std::scoped_lock lock(mutex_);
        scratch_.clear();
        scratch_.add(record, tail);
        deliver(scratch_, now);
    }

    template <schema::Definition Record>
    void write(const Record& record, std::string_view tail = {}) {
        if (active() || retains_) define(Record::kType, Chunk(record, tail).sealed(), true);
    }

    // A kernel can be compiled again without end, so few of these are kept.
    void write_recompile(const schema::Compile& record) {
        if (active() || retains_) define(Outbox::kRecompile, Chunk(record, {}).sealed(), true);
    }

    // For controllers only, those to come included.
    template <typename Record>
    void retain(const Record& record, std::string_view tail = {}) {
        if (retains_) define(Record::kType, Chunk(record, tail).sealed(), false);
    }

    void set_attached(bool attached) { attached ? takers_ |= kControllers : takers_ &= ~kControllers; }
    void set_awaited(bool awaited) { awaited ? takers_ |= kTrigger : takers_ &= ~kTrigger; }
    void stop_retaining() { retains_ = false; }

    // Tells the user, through the report and only once, where the layer had to do less.
    void notice(std::string_view sentence, bool data_lost = false) noexcept;
    // The same, but it needs no memory.
    void notice_lack_of_memory() noexcept;

    // An id for a device, queue, kernel or variant; never 0.
    uint32_t new_id() { return ++last_id_; }

    // Command lists can be made without end, so they do not use up the others' ids. Theirs are odd, and may wrap.
    uint32_t new_command_list_id() { return last_command_list_id_ += 2; }

    // Rises when command lists have to be written again, since the file has lost them or may lose them.
    [[nodiscard]] uint32_t list_generation() const { return list_generation_.load(std::memory_order_relaxed); }

    // The run has started in earnest, and may take an older trace's name.
    void begin_file();
    void prepare_file();
    void program_exits();
    void drop_sinks_in_child();

    const int64_t started;
    Outbox outbox;

  private:
    static constexpr uint32_t kFile = 1;
    static constexpr uint32_t kControllers = 2;
    static constexpr uint32_t kTrigger = 4;  // It takes no records, but waits for a slow execution.

    void define(uint16_t type, std::string_view chunk, bool for_file);
    void deliver(Chunk& chunk, int64_t now);
    void drop_file();

    Mutex mutex_;
    std::atomic<uint32_t> list_generation_ = 0;
    std::shared_ptr<TraceWriter> file_;
    Chunk scratch_;
    Chunk lack_of_memory_;
    std::atomic<bool> lacked_memory_ = false;
    std::set<std::string, std::less<>> noticed_;
    std::atomic<uint32_t> takers_ = 0;
    std::atomic<bool> retains_;
    std::atomic<bool> outgrown_ = false;
    std::atomic<bool> outgrown_by_compiles_ = false;
    std::atomic<uint32_t> last_id_ = 0;
    std::atomic<uint32_t> last_command_list_id_ = 1;
};

}  // namespace vkpulse
