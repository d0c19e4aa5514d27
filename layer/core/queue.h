// One of the program's queues: counts every batch, and turns those that the budget allows into samples.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "common/mutex.h"
#include "core/batch.h"
#include "core/timing/in_flight.h"

namespace vkpulse {

class Queue {
  public:
    static Queue& of(VkQueue queue) { return by_handle->at(queue); }
    // Null if there was no memory for it: vkGetDeviceQueue has no way to fail.
    static Queue* find(VkQueue queue) { return by_handle->get(queue); }

    Queue(Device& owner, VkQueue queue, uint32_t family, uint32_t index);
    ~Queue();
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;

    template <typename Info>
    using Command = VkResult (*)(VkQueue, uint32_t, const Info*, VkFence);

    // For VkSubmitInfo and VkSubmitInfo2.
    template <typename Info>
    VkResult submit(Command<Info> command, std::span<const Info> batches, VkFence fence);

    // While a thread sets these, its submits note which of them the driver was given.
    struct Watched {
        VkCommandBuffer handle = VK_NULL_HANDLE;
        bool submitted = false;
    };
    static inline constinit thread_local std::span<Watched> watched;

    void begin_label(const char* text);
    void end_label();

    // The serial of the latest batch that the driver accepted.
    [[nodiscard]] uint32_t accepted() const { return accepted_; }
    // Only for a caller that keeps other submits out.
    [[nodiscard]] uint32_t latest_serial() const { return serial_; }
    [[nodiscard]] uint32_t family_index() const { return family_index_; }
    [[nodiscard]] VkQueueFlags flags() const { return family_.flags; }
    [[nodiscard]] bool own_fence_pending() const { return own_fence_after_.has_value(); }
    [[nodiscard]] bool reads_through_driver() const { return family_.readback == Readback::Host; }

    Device& device;
    const VkQueue handle;
    const uint32_t id;
    InFlight in_flight;
    // While it is set, batches get nothing of the layer's. Only for a feature that keeps other submits out.
    bool untouched = false;

  private:
    static constinit Immortal<HandleMap<Queue*, 8>> by_handle;

    template <typename Info>
    void prepare(std::span<Info> copies, VkFence fence, Arena& arena);
    template <typename Info>
    std::span<const Info> without_additions(std::span<const Info> batches, Arena& arena);
    template <typename Info>
    void uncount(std::span<const Info> batches, Arena& arena);
    bool plan_batch(int64_t now);
    [[nodiscard]] Choice choose_shadows(Priority priority) const;
    bool plan_feature_shadows();
    void withdraw_after(uint32_t serial);
    void withdraw_additions_after(uint32_t serial);
    void reset_on_host(const TimedVersion& version) const;
    void pick_versions(Choice choice);
    bool plan_sample(SampleKind sample_kind, int64_t now);
    std::unique_ptr<Sample> take_sample();
    void retire_unseen();

    const Family& family_;
    uint32_t family_index_;
    std::atomic<uint32_t> accepted_ = 0;

    // Programs may leave a queue's synchronisation to the driver.
    Mutex mutex_;
    uint32_t serial_ = 0;
    bool altered_ = false;  // The latest batch.
    Stretch call_;
    SubmitTimes submit_times_;
    uint64_t batch_key_ = 0;
    VkCommandPool pool_ = VK_NULL_HANDLE;
    VkFence own_fence_ = VK_NULL_HANDLE;
    std::optional<uint32_t> own_fence_after_;

    // Kept between calls for their memory.
    Batch batch_;
    std::vector<Variant*> owed_;
    std::vector<Picked> picked_;
    std::vector<Planned> planned_;
    std::vector<uint32_t> command_list_ids_;
    Chunk chunk_;
};

}  // namespace vkpulse
