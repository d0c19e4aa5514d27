#include "core/device.h"

#include <algorithm>
#include <numeric>

#include "common/system.h"
#include "core/queue.h"

namespace vkpulse {
namespace {

// Clocks drift apart by tens of microseconds a second, and a young run has few readings to fit.
constexpr int64_t kLongestBetweenReadings = 250'000'000;
constexpr int kTriesPerReading = 3;

}  // namespace

constinit Immortal<HandleMap<Device*, 6>> Device::by_key;

void Device::adopt(VkDevice handle, PFN_vkGetDeviceProcAddr lookup, Capabilities capabilities) {
    auto device = std::make_unique<Device>(handle, lookup, std::move(capabilities));
    by_key->set(loader::dispatch_key(handle), device.get());
    Device& kept = *device.release();
    guarded([&] { kept.stream.begin_file(); });
    guarded([&] { kept.session.add_device(kept); });
}

void Device::release(VkDevice handle) {
    Device* device = by_key->take(loader::dispatch_key(handle));
    // In a forked child, the threads that held its locks, and the driver's own, are gone.
    if (device->session.belongs_to_parent()) return;
    device->features.tell(&DeviceFeature::device_closing);
    device->session.remove_device(*device);
    guarded([&] { device->finish(); });
    delete device;
}

Device::Device(VkDevice device, PFN_vkGetDeviceProcAddr lookup, Capabilities granted)
    : handle(device),
      capabilities(std::move(granted)),
      next(device, lookup, capabilities.api_version, capabilities.allocator),
      session(Session::current()),
      stream(session.stream),
      id(stream.new_id()),
      catalog(stream, session.modules, id),
      pipelines(stream, catalog, resources, id),
      queries(device, next, VK_QUERY_TYPE_TIMESTAMP),
      invocation_queries(device, next, VK_QUERY_TYPE_PIPELINE_STATISTICS),
      results(device, next, capabilities.memory),
      costs(capabilities.overlaps_work),
      totals(stream, id),
      command_lists(stream, catalog, totals),
      created_(now_ns()),
      queues_(std::transform_reduce(capabilities.families.begin(), capabilities.families.end(), size_t{0}, std::plus{},
                                    std::mem_fn(&Family::queues))) {
    schema::Device description = capabilities.description;
    description.id = id;
    stream.write(description, fields({capabilities.name, capabilities.driver}));
    if (Settings::wants_executables() && !capabilities.executables) {
        stream.notice(
            "This driver gives no registers or assembly. 'vkpulse report --kernel KERNEL --amd CHIP' shows them for an "
            "AMD chip.");
    }
    // There, complete times matter more than speed.
    if (!capabilities.overlaps_work) session.budget.release_opening();
    for (const Feature& feature : enabled_features()) {
        if (feature.attach != nullptr) feature.attach(*this);
    }
    read_clock();
}

Device::~Device() = default;

// The program has waited for its own work, but perhaps not in a way that covers what the layer added.
void Device::finish() {
    if (std::ranges::any_of(queues(), [](const auto& queue) {
            return queue->in_flight.unretired() > 0 || queue->own_fence_pending();
        })) {
        next.DeviceWaitIdle(handle);
    }
    harvest(Driver::Present);
    read_clock();
    report_upkeep();
    features.tell(&DeviceFeature::device_closed);
}

void Device::add_queue(VkQueue queue, uint32_t family, uint32_t index) {
    const std::scoped_lock lock(mutex_);
    if (queue == VK_NULL_HANDLE ||
        std::ranges::any_of(queues(), [&](const auto& known) { return known->handle == queue; })) {
        return;
    }
    queues_.at(queue_count_) = std::make_unique<Queue>(*this, queue, family, index);
    ++queue_count_;
}

void Device::add_pool(VkCommandPool pool, const VkCommandPoolCreateInfo& info) {
    const Probe probe(upkeep);
    const std::scoped_lock lock(mutex_);
    pools_by_handle_.set(pool, (pools_[pool] = std::make_unique<CommandPool>(*this, pool, info)).get());
}

void Device::remove_pool(VkCommandPool pool) {
    const Probe probe(upkeep);
    pools_by_handle_.take(pool);
    std::unique_lock lock(mutex_);
    const auto removed = pools_.extract(pool);
    lock.unlock();
}

void Device::forget_unused_kernels() {
    if (!pipelines.kernels.has_too_many_unused()) return;
    if (std::ranges::any_of(enabled_features(), &Feature::keeps_kernels)) return;
    const std::scoped_lock planning(planning_mutex);
    command_lists.forget();
    pipelines.forget_unused(totals);
}

void Device::harvest(Driver driver) const {
    for (const auto& queue : queues()) {
        if (driver == Driver::Present || !queue->reads_through_driver()) queue->in_flight.harvest();
    }
    if (pending_results > 0 && !lost()) features.tell(&DeviceFeature::collect_results);
}

void Device::report_upkeep() {
    if (const int64_t cost = upkeep.unreported.exchange(0); cost > 0) stream.write(schema::Upkeep{cost});
}

void Device::poll() {
    harvest(Driver::Present);
    features.tell(&DeviceFeature::poll);
    // An idle program writes nothing.
    if (now_ns() < next_clock_reading_ || upkeep.unreported == 0) return;
    read_clock();
    report_upkeep();
}

// Between two readings of our own clock, since not every driver offers CLOCK_MONOTONIC.
void Device::read_clock() {
    const int64_t now = now_ns();
    next_clock_reading_ = now + std::min((now - created_) / 4, kLongestBetweenReadings);
    if (!capabilities.calibrated || next.GetCalibratedTimestampsKHR == nullptr || !stream.active() || lost()) return;

    const VkCalibratedTimestampInfoKHR info{VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_KHR, nullptr,
                                            VK_TIME_DOMAIN_DEVICE_KHR};
    schema::Clock best{.device = id, .uncertainty = UINT32_MAX};
    for (int attempt = 0; attempt < kTriesPerReading; ++attempt) {
        uint64_t tick = 0;
        uint64_t deviation = 0;
        const int64_t before = now_ns();
        if (next.GetCalibratedTimestampsKHR(handle, 1, &info, &tick, &deviation) != VK_SUCCESS) continue;
        const int64_t half = (now_ns() - before) / 2;
        if (half < int64_t{best.uncertainty}) best = {before + half, tick, id, static_cast<uint32_t>(half)};
    }
    if (best.time != 0) stream.write(best);
}

void Device::check_unknown_command(const char* name) {
    if (next.GetDeviceProcAddr(handle, name) == nullptr) return;
    shadows_allowed = false;
    stream.notice(std::string("The program can call ") + name +
                  ", which is newer than this vkpulse. Such commands are not counted, and buffers that are reused get "
                  "fewer samples.");
    if (std::string_view(name).starts_with("vkCmd")) {
        stream.notice(
            "If a command that is newer than this vkpulse binds a kernel, that kernel's dispatches are counted under "
            "the name of the one that was bound before.");
    }
    if (!std::string_view(name).starts_with("vkCmdBeginRender")) return;
    knows_all_passes = false;
    stream.notice("The program can begin render passes that vkpulse does not see, so its submits are timed whole.");
}

void Device::note_conditional_work() {
    if (noted_conditional_work_.load(std::memory_order_relaxed) || noted_conditional_work_.exchange(true)) return;
    stream.notice(
        "The program uses conditional rendering. The number of draws includes any that the GPU skipped, and no other "
        "shader runs in the place of a conditional dispatch.");
}

// The lock is held until the record is written: any thread that learns of the loss may end the program.
void Device::note_loss() const {
    const std::scoped_lock lock(loss_mutex_);
    if (lost_) return;
    guarded([this] { harvest(Driver::MayBeGone); });
    for (const auto& queue : queues()) queue->in_flight.stop_believing();
    essential([this] { stream.write(schema::Lost{now_ns(), id}); });
    lost_ = true;
}

void Device::write_timestamp(VkCommandBuffer command_buffer, VkQueryPool pool, uint32_t query,
                             VkPipelineStageFlagBits stage) const {
    next.CmdWriteTimestamp(command_buffer, stage, pool, query);
    // Once lavapipe has rendered, it leaves a timestamp to its rasteriser, which would take it after the next dispatch
    // or copy. Any barrier runs the rasteriser, also this one, which orders nothing.
    if (capabilities.defers_timestamps)
        next.barrier(command_buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, 0, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0);
}

void Device::note_no_resources() const {
    stream.notice("The driver could not spare the resources for some timestamps; that work was only counted.");
}

}  // namespace vkpulse
