// All that the layer keeps for one VkDevice.
#pragma once

#include <atomic>
#include <memory>
#include <shared_mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "api/capabilities.h"
#include "api/device_table.h"
#include "api/interface.h"
#include "common/mutex.h"
#include "core/command_pool.h"
#include "core/feature.h"
#include "core/session.h"
#include "core/timing/costs.h"
#include "core/timing/durations.h"
#include "core/timing/reuse.h"
#include "core/timing/stamp_forecast.h"
#include "core/timing/upkeep.h"
#include "state/command_list_cache.h"
#include "state/pipelines.h"
#include "state/resources.h"
#include "state/slabs.h"
#include "state/totals.h"

namespace vkpulse {

class Queue;

// Exit handlers may already have shut the driver down.
enum class Driver : uint8_t { Present, MayBeGone };

class Device {
  public:
    static Device& of(VkDevice handle) { return by_key->at(loader::dispatch_key(handle)); }
    static Device& of(VkQueue queue) { return by_key->at(loader::dispatch_key(queue)); }
    static void adopt(VkDevice handle, PFN_vkGetDeviceProcAddr lookup, Capabilities capabilities);
    static void release(VkDevice handle);

    Device(VkDevice device, PFN_vkGetDeviceProcAddr lookup, Capabilities granted);
    ~Device();
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;

    void add_queue(VkQueue queue, uint32_t family, uint32_t index);
    [[nodiscard]] std::span<const std::unique_ptr<Queue>> queues() const { return {queues_.data(), queue_count_}; }

    void add_pool(VkCommandPool pool, const VkCommandPoolCreateInfo& info);
    void remove_pool(VkCommandPool pool);
    [[nodiscard]] CommandPool& pool(VkCommandPool pool) const { return pools_by_handle_.at(pool); }

    // After a pipeline or a shader object is destroyed.
    void forget_unused_kernels();

    void harvest(Driver driver) const;
    void report_upkeep();

    // On the polling thread.
    void poll();

    // A shadow that lacked one command would corrupt the program's output, as would a submit that knows of no shadows.
    void check_unknown_command(const char* name);
    void note_no_resources() const;
    // Outside a render pass.
    void write_timestamp(VkCommandBuffer command_buffer, VkQueryPool pool, uint32_t query,
                         VkPipelineStageFlagBits stage = VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT) const;
    void note_conditional_work();

    // For the result of any of the program's calls that can tell of a lost device.
    VkResult noting_loss(VkResult result) const {
        if (result == VK_ERROR_DEVICE_LOST) [[unlikely]]
            note_loss();
        return result;
    }
    [[nodiscard]] bool lost() const { return lost_; }

    const VkDevice handle;
    const Capabilities capabilities;
    const DeviceTable next;
    Session& session;
    Stream& stream;
    const uint32_t id;

    KernelCatalog catalog;
    Resources resources;
    Pipelines pipelines;
    SlabPool queries;
    SlabPool invocation_queries;
    SlabPool results;
    Costs costs;
    mutable Upkeep upkeep;
    Durations durations;
    ReuseForecast reuse;
    std::array<StampForecast, 3> stamp_forecasts;  // By Level.
    std::atomic<bool> shadows_allowed = true;
    std::atomic<bool> knows_all_passes = true;
    std::atomic<bool> has_racing_secondaries = false;

    // Submits take it while they plan, never while they call the driver's submit.
    Mutex planning_mutex;
    Totals totals;
    CommandListCache command_lists;

    // Where lifts are allowed, shared around each call on a queue. Its sole holder may submit to any queue.
    mutable std::shared_mutex queue_use;
    const bool shares_queues = Settings::allows_lifts();

    // Features set these; see DeviceFeature.
    std::atomic<size_t> pending_results = 0;  // That submitted shadows have yet to deliver.
    std::atomic<bool> has_frames = false;
    bool keeps_originals_clean = false;  // Timestamps go into shadows only.
    bool reports_work_times = false;

    FeatureStates<DeviceFeature> features;

  private:
    static constinit Immortal<HandleMap<Device*, 6>> by_key;

    void note_loss() const;
    void read_clock();
    void finish();

    int64_t created_;
    int64_t next_clock_reading_ = 0;
    std::atomic<bool> noted_conditional_work_ = false;

    mutable Mutex loss_mutex_;
    mutable std::atomic<bool> lost_ = false;

    Mutex mutex_;
    std::vector<std::unique_ptr<Queue>> queues_;  // Sized once, so that it can be read without the lock.
    std::atomic<size_t> queue_count_ = 0;
    std::unordered_map<VkCommandPool, std::unique_ptr<CommandPool>> pools_;
    HandleMap<CommandPool*, 8> pools_by_handle_;
};

}  // namespace vkpulse
