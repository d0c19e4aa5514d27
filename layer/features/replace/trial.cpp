#include "features/replace/trial.h"

#include <atomic>

#include "common/system.h"
#include "core/device.h"

namespace vkpulse {
namespace {

// The 64-bit values of a trial's results.
enum Slot : uint8_t { kStart, kEnd, kDone, kCounters };

constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
constexpr VkAccessFlags kCopied = VK_ACCESS_TRANSFER_WRITE_BIT;

}  // namespace

std::shared_ptr<Trial> Trial::create(const CommandPool& pool, Replacement replacement,
                                     std::shared_ptr<GridTrials> grid_trials, uint32_t variant, Outputs outputs) {
    auto trial = std::make_shared<Trial>();
    const auto counter_bytes = static_cast<uint32_t>(replacement.counters ? replacement.counters->bytes : 0);
    trial->grid_trials = std::move(grid_trials);
    trial->device_ = &pool.device;
    trial->replacement_ = std::move(replacement);
    trial->outputs_ = std::move(outputs);
    trial->variant_ = variant;
    trial->timestamp_bits_ = pool.family.timestamp_bits;
    if (pool.readback == Readback::Copy) {
        trial->queries_ = pool.device.queries.lease(2);
        if (!trial->queries_) pool.device.note_no_resources();
    }
    trial->results_ = pool.device.results.lease(kCounters + ((counter_bytes + 7) / 8));
    return trial->results_ ? trial : nullptr;
}

void Trial::record_before(VkCommandBuffer command_buffer) const {
    const DeviceTable& next = device_->next;
    if (const auto& counters = replacement_.counters) {
        next.CmdFillBuffer(command_buffer, counters->buffer, 0, counters->bytes, 0);
        device_->next.barrier(command_buffer, kTransfer, kCopied, kAll,
                              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    }
    if (replacement_.on_copies) outputs_.record(next, command_buffer, *replacement_.on_copies);
    if (queries_) next.CmdResetQueryPool(command_buffer, queries_->slab->queries, queries_->first, 2);
    if (replacement_.bindable) replacement_.bindable->bind(next, command_buffer);
    next.execution_barrier(command_buffer);
    stamp(command_buffer, kStart);
}

void Trial::record_after(VkCommandBuffer command_buffer, Bindable original) const {
    const DeviceTable& next = device_->next;
    VkBuffer results = results_->slab->buffer;
    const auto offset = [this](Slot slot) { return (VkDeviceSize{results_->first} + slot) * sizeof(uint64_t); };
    stamp(command_buffer, kEnd);
    device_->next.barrier(command_buffer, kAll, VK_ACCESS_SHADER_WRITE_BIT, kTransfer,
                          VK_ACCESS_TRANSFER_READ_BIT | kCopied);
    if (const auto& counters = replacement_.counters) {
        const VkBufferCopy region{0, offset(kCounters), counters->bytes};
        next.CmdCopyBuffer(command_buffer, counters->buffer, results, 1, &region);
    }
    if (queries_) {
        next.CmdCopyQueryPoolResults(command_buffer, queries_->slab->queries, queries_->first, 2, results,
                                     offset(kStart), sizeof(uint64_t),
                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    }
    // The mark comes last, so whoever sees it may read the rest.
    device_->next.barrier(command_buffer, kTransfer, kCopied, kTransfer | VK_PIPELINE_STAGE_HOST_BIT,
                          kCopied | VK_ACCESS_HOST_READ_BIT);
    next.CmdFillBuffer(command_buffer, results, offset(kDone), sizeof(uint32_t), 1);
    device_->next.barrier(command_buffer, kTransfer, kCopied, kAll | VK_PIPELINE_STAGE_HOST_BIT,
                          VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
    original.bind(next, command_buffer);
}

void Trial::stamp(VkCommandBuffer command_buffer, uint32_t index) const {
    if (queries_) device_->write_timestamp(command_buffer, queries_->slab->queries, queries_->first + index);
}

void Trial::clear_results() {
    submitted_ = now_ns();
    values()[kDone] = 0;
}

bool Trial::results_arrived() const {
    return std::atomic_ref(values()[kDone]).load(std::memory_order_acquire) != 0;
}

std::string_view Trial::counters() const {
    return {reinterpret_cast<const char*>(values() + kCounters),
            static_cast<size_t>(replacement_.counters ? replacement_.counters->bytes : 0)};
}

void Trial::report(uint64_t execution) const {
    const int64_t now = now_ns();
    int64_t duration = -1;
    if (queries_) {
        const uint64_t mask = tick_mask(timestamp_bits_);
        duration = device_->capabilities.nanoseconds((values()[kEnd] - values()[kStart]) & mask);
        // If there was time for one more lap of a short counter, the duration is unknown.
        const double lap = static_cast<double>(mask) * device_->capabilities.tick_ns;
        if (static_cast<double>(now - submitted_ - duration) > lap) duration = -1;
    }
    device_->stream.write(schema::Trial{now, duration, execution, replacement_.substitute, variant_}, counters());
}

}  // namespace vkpulse
