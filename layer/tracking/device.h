// All that the layer keeps for one VkDevice.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/timelines.h"
#include "common/mutex.h"
#include "frames/activity.h"
#include "frames/frames.h"
#include "frames/memory.h"
#include "loader/capabilities.h"
#include "loader/device_table.h"
#include "loader/interface.h"
#include "swap/swaps.h"
#include "timing/command_pool.h"
#include "timing/costs.h"
#include "timing/reuse.h"
#include "timing/script_cache.h"
#include "timing/slabs.h"
#include "timing/stamp_forecast.h"
#include "tracking/pipelines.h"
#include "tracking/resources.h"
#include "tracking/session.h"
#include "tracking/totals.h"

namespace vkpulse {

class Geometry;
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

    // A buffer for the layer's own use, or null.
    [[nodiscard]] VkCommandBuffer allocate_command_buffer(VkCommandPool pool, VkCommandBufferLevel level) const;

    void harvest(Driver driver) const;
    void report_upkeep();

    // The backstop's turn.
    void tend();

    // A twin that lacked one command would corrupt the program's output, as would a submit that knows of no twins.
    void check_unknown_command(const char* name);
    void note_no_resources() const;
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
    Trigger* const trigger;  // Null unless captures are allowed.
    const uint32_t id;

    KernelCatalog catalog;
    Pipelines pipelines;
    Resources resources;
    Timelines timelines;  // Kept only for the trigger.
    SlabPool queries;
    SlabPool invocation_queries;
    SlabPool results;
    const std::unique_ptr<Swaps> swaps;  // Null unless they are allowed.
    Costs costs;
    ReuseForecast reuse;
    std::array<StampForecast, 3> stamp_forecasts;  // By Level.
    std::atomic<bool> twins_allowed = true;
    std::atomic<bool> knows_all_passes = true;
    std::atomic<bool> has_racing_secondaries = false;

    // Submits take it while they plan, never while they call the driver's submit.
    Mutex planning_mutex;
    Totals totals;
    ScriptCache scripts;

    Frames frames;
    MemoryUse memory;
    const std::unique_ptr<Geometry> geometry;  // Null without --geometry.

  private:
    static constinit Immortal<HandleMap<Device*, 6>> by_key;

    void note_loss() const;
    void read_clock();
    void tend_frames();
    void finish();

    int64_t created_;
    int64_t next_clock_reading_ = 0;
    std::shared_ptr<Monitor::Watch> watch_;
    Activity activity_;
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
