// Several queues on lavapipe's only one. Each has a thread that holds a batch back until its waits are over, and now
// and then for longer, so that queues overtake each other as a GPU's do.
#pragma once

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <set>
#include <string_view>
#include <thread>
#include <utility>

#include "api/chain.h"
#include "fault_layer/held_batch.h"

class ManyQueues {
  public:
    static constexpr uint32_t count = 4;

    static void start(VkDevice device, PFN_vkGetDeviceProcAddr find) { only = new ManyQueues(device, find); }
    // Not a static's destructor: a program may exit with its device alive.
    static void stop() { delete std::exchange(only, nullptr); }

    // What to offer in place of the driver's command, or null.
    static PFN_vkVoidFunction function(std::string_view name, PFN_vkVoidFunction driver) {
        if (name == "vkGetDeviceQueue") return reinterpret_cast<PFN_vkVoidFunction>(get_queue);
        if (name == "vkCreateSemaphore") return reinterpret_cast<PFN_vkVoidFunction>(create_semaphore);
        if (name == "vkQueueSubmit") return reinterpret_cast<PFN_vkVoidFunction>(submit<VkSubmitInfo>);
        if (name.starts_with("vkQueueSubmit2")) return reinterpret_cast<PFN_vkVoidFunction>(submit<VkSubmitInfo2>);
        if (name == "vkQueueWaitIdle") return reinterpret_cast<PFN_vkVoidFunction>(wait_for_queue);
        if (name == "vkGetQueryPoolResults") return while_idle<PFN_vkGetQueryPoolResults>(driver);
        if (name.starts_with("vkResetQueryPool")) return while_idle<PFN_vkResetQueryPool>(driver);
        return name == "vkDeviceWaitIdle" ? reinterpret_cast<PFN_vkVoidFunction>(wait_for_device) : nullptr;
    }

    ManyQueues(const ManyQueues&) = delete;
    ManyQueues& operator=(const ManyQueues&) = delete;

  private:
    // A pointer to one is a queue's handle.
    struct Queue {
        void* dispatch_key{};
        std::deque<HeldBatch>* held{};
    };

    ManyQueues(VkDevice device, PFN_vkGetDeviceProcAddr find) : device_(device), find_(find) {
        below<PFN_vkGetDeviceQueue>("vkGetDeviceQueue")(device, 0, 0, &real_);
        for (uint32_t index = 0; index < count; ++index) {
            queues_.at(index).held = &held_.at(index);
            threads_.at(index) = std::jthread([this, index](const std::stop_token& stop) { serve(index, stop); });
        }
    }
    ~ManyQueues() = default;

    template <class Command>
    Command below(const char* name) const {
        return reinterpret_cast<Command>(find_(device_, name));
    }

    static std::deque<HeldBatch>& held_by(VkQueue queue) { return *reinterpret_cast<Queue*>(queue)->held; }

    static void get_queue(VkDevice device, uint32_t /*family*/, uint32_t index, VkQueue* queue) {
        Queue& made_up = only->queues_.at(index);
        made_up.dispatch_key = *reinterpret_cast<void**>(device);
        *queue = reinterpret_cast<VkQueue>(&made_up);
    }

    static VkResult create_semaphore(VkDevice device, const VkSemaphoreCreateInfo* info,
                                     const VkAllocationCallbacks* allocator, VkSemaphore* semaphore) {
        const VkResult result = only->create_semaphore_(device, info, allocator, semaphore);
        const auto* type = vkpulse::find_in_chain<VkSemaphoreTypeCreateInfo>(
            info->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
        const std::scoped_lock lock(only->mutex_);
        only->signalled_.erase(*semaphore);
        only->timelines_.erase(*semaphore);
        if (type != nullptr && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE) only->timelines_.insert(*semaphore);
        return result;
    }

    template <class Info>
    static VkResult submit(VkQueue queue, uint32_t batches, const Info* infos, VkFence fence) {
        const std::scoped_lock lock(only->mutex_);
        std::deque<HeldBatch>& held = held_by(queue);
        for (const Info& info : std::span(infos, batches)) held.emplace_back(info);
        if (batches == 0) held.emplace_back(Info{});
        held.back().fence = fence;
        only->changed_.notify_all();
        return VK_SUCCESS;
    }

    static VkResult wait_for_queue(VkQueue queue) {
        std::unique_lock lock(only->mutex_);
        only->changed_.wait(lock, [queue] { return held_by(queue).empty(); });
        return only->wait_idle_(only->real_);
    }

    static VkResult wait_for_device(VkDevice /*device*/) {
        std::unique_lock lock(only->mutex_);
        only->changed_.wait(lock, [] { return std::ranges::all_of(only->held_, &std::deque<HeldBatch>::empty); });
        return only->wait_idle_(only->real_);
    }

    // lavapipe's commands for queries share a context with its queue, and take no lock.
    template <class Command>
    static PFN_vkVoidFunction while_idle(PFN_vkVoidFunction driver) {
        static std::atomic<Command> next;
        next = reinterpret_cast<Command>(driver);
        const Command wrapped = [](auto... arguments) {
            const std::scoped_lock lock(only->mutex_);
            only->wait_idle_(only->real_);
            return next.load()(arguments...);
        };
        return reinterpret_cast<PFN_vkVoidFunction>(wrapped);
    }

    void serve(uint32_t index, const std::stop_token& stop) {
        std::deque<HeldBatch>& held = held_.at(index);
        std::minstd_rand random(index + 1);
        std::unique_lock lock(mutex_);
        while (changed_.wait(lock, stop, [&] { return !held.empty(); })) {
            const HeldBatch& batch = held.front();
            for (const VkSemaphoreSubmitInfo& wait : batch.waits) await(wait, lock);
            if (random() % 4 == 0) {
                lock.unlock();
                std::this_thread::sleep_for(std::chrono::microseconds(random() % 1000));
                lock.lock();
            }
            batch.submit(real_, submit_, submit2_);
            for (const VkSemaphoreSubmitInfo& signal : batch.signals) signalled_.insert(signal.semaphore);
            held.pop_front();
            changed_.notify_all();
        }
    }

    // Afterwards the real queue, which runs in order, cannot be held up by this wait.
    void await(const VkSemaphoreSubmitInfo& wait, std::unique_lock<std::mutex>& lock) {
        if (!timelines_.contains(wait.semaphore)) {
            changed_.wait(lock, [&] { return signalled_.contains(wait.semaphore); });
            signalled_.erase(wait.semaphore);
            return;
        }
        const VkSemaphoreWaitInfo info{
            VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &wait.semaphore, &wait.value};
        lock.unlock();
        wait_semaphores_(device_, &info, UINT64_MAX);
        lock.lock();
    }

    static inline ManyQueues* only{};

    VkDevice device_;
    PFN_vkGetDeviceProcAddr find_;
    PFN_vkCreateSemaphore create_semaphore_ = below<PFN_vkCreateSemaphore>("vkCreateSemaphore");
    PFN_vkWaitSemaphores wait_semaphores_ = below<PFN_vkWaitSemaphores>("vkWaitSemaphores");
    PFN_vkQueueSubmit submit_ = below<PFN_vkQueueSubmit>("vkQueueSubmit");
    PFN_vkQueueSubmit2 submit2_ = below<PFN_vkQueueSubmit2>("vkQueueSubmit2");
    PFN_vkQueueWaitIdle wait_idle_ = below<PFN_vkQueueWaitIdle>("vkQueueWaitIdle");
    VkQueue real_{};

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::set<VkSemaphore> timelines_;
    std::set<VkSemaphore> signalled_;
    std::array<std::deque<HeldBatch>, count> held_;
    std::array<Queue, count> queues_;
    std::array<std::jthread, count> threads_;
};
