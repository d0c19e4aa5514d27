#include "features/capture/rgp_queues.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "api/device_table.h"
#include "api/interface.h"
#include "common/handle_map.h"
#include "common/system.h"
#include "common/thread.h"
#include "core/hook.h"
#include "core/session.h"
#include "features/capture/rgp_batch.h"

namespace vkpulse::rgp {
namespace {

// Signals from other processes and APIs pass no hook.
constexpr std::chrono::milliseconds kPollInterval{1};

struct Call {
    VkQueue queue;
    VkFence fence;
    std::vector<HeldBatch> batches;
    std::weak_ptr<Watch> watch;
    VkResult* result = nullptr;  // While the program's own call lasts.
};

// Everything here needs the mutex of `turns`.
class Guard : public std::enable_shared_from_this<Guard> {
  public:
    Guard(VkDevice device, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version, std::shared_ptr<Turns> shared)
        : handle(device), next(device, lookup, api_version), turns(std::move(shared)) {}

    VkResult submit(Call call) {
        VkResult result = VK_SUCCESS;
        call.result = &result;
        const size_t batches = call.batches.size();
        held.push_back(std::move(call));
        const bool released = guarded([&] { release(); });
        const bool polled = held.empty() || guarded([&] { start_polling(); });
        // Nothing would ever submit it, and the program would wait for it for ever.
        if (!released && !polled && held.back().result == &result && held.back().batches.size() == batches) {
            held.pop_back();
            result = VK_ERROR_OUT_OF_HOST_MEMORY;
        }
        for (Call& waiting : held) waiting.result = nullptr;
        return result;
    }

    // Runs all that can run. One call's signals may free an earlier call on another queue.
    void release() {
        while (release_one()) turns->progress.notify_all();
    }

    const VkDevice handle;
    const DeviceTable next;
    const std::shared_ptr<Turns> turns;
    std::set<VkSemaphore> timelines;
    std::list<Call> held;  // In the order of submission.

  private:
    bool release_one() {
        std::set<VkQueue> blocked;
        std::set<VkSemaphore> unsignalled;
        for (auto call = held.begin(); call != held.end(); ++call) {
            if (!blocked.contains(call->queue)) {
                const size_t count = runnable(call->batches, unsignalled);
                if (count > 0 || call->batches.empty()) {
                    if (run(*call, count)) held.erase(call);
                    return true;
                }
            }
            blocked.insert(call->queue);
            for (const HeldBatch& batch : call->batches) {
                unsignalled.insert(batch.signals.handles.begin(), batch.signals.handles.end());
            }
        }
        return false;
    }

    // How many batches, from the first, can finish with no more help from the program.
    [[nodiscard]] size_t runnable(std::span<const HeldBatch> batches, const std::set<VkSemaphore>& unsignalled) const {
        std::map<VkSemaphore, uint64_t> promised;
        for (size_t count = 0; count < batches.size(); ++count) {
            const HeldBatch& batch = batches[count];
            for (size_t i = 0; i < batch.waits.handles.size(); ++i) {
                VkSemaphore semaphore = batch.waits.handles[i];
                const uint64_t value = batch.waits.values[i];
                const bool ready = timelines.contains(semaphore)
                                       ? promised[semaphore] >= value || reached(semaphore, value)
                                       : !unsignalled.contains(semaphore);
                if (!ready) return count;
            }
            for (size_t i = 0; i < batch.signals.handles.size(); ++i) {
                promised[batch.signals.handles[i]] = batch.signals.values[i];
            }
        }
        return batches.size();
    }

    // After an error too: the submit then reports it.
    [[nodiscard]] bool reached(VkSemaphore semaphore, uint64_t value) const {
        const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &semaphore, &value};
        return next.WaitSemaphores(handle, &info, 0) != VK_TIMEOUT;
    }

    // Returns whether the call is done with.
    bool run(Call& call, size_t count) const {
        const bool whole = count == call.batches.size();
        Arena arena;
        const std::span infos = allocate<VkSubmitInfo>(arena, count);
        for (size_t i = 0; i < count; ++i) infos[i] = call.batches[i].info(!timelines.empty(), arena);
        const std::shared_ptr<Watch> watch = std::exchange(call.watch, {}).lock();
        VkFence fence = whole ? call.fence : VK_NULL_HANDLE;

        VkResult result = VK_SUCCESS;
        if (watch && whole) watch->drop.open();
        if (count > 0) {
            result = next.QueueSubmit(call.queue, static_cast<uint32_t>(count), infos.data(),
                                      count == 1 ? std::exchange(fence, VK_NULL_HANDLE) : VK_NULL_HANDLE);
        }
        if (watch) {
            Drop::close();
            watch->state = whole ? Watch::State::Ran : Watch::State::Split;
        }
        if (result == VK_SUCCESS && fence != VK_NULL_HANDLE) {
            const VkSubmitInfo empty{VK_STRUCTURE_TYPE_SUBMIT_INFO};
            result = next.QueueSubmit(call.queue, 1, &empty, fence);
        }
        // RADV does not wait on transfer and video queues, yet `reached` must see their signals.
        if (result == VK_SUCCESS) result = next.QueueWaitIdle(call.queue);

        if (call.result != nullptr) {
            *call.result = result;
        } else if (result != VK_SUCCESS) {
            warn("a submit that was held back for RGP has failed with VkResult " + std::to_string(result) + ".");
        }
        call.batches.erase(call.batches.begin(), call.batches.begin() + static_cast<ptrdiff_t>(count));
        return whole || result != VK_SUCCESS;
    }

    void start_polling() {
        if (polling_) return;
        Thread().start("vkpulse-rgp", [self = shared_from_this()] {
            std::unique_lock lock(self->turns->mutex);
            while (!self->turns->progress.wait_for(lock, kPollInterval, [&] { return self->held.empty(); })) {
                guarded([&] { self->release(); });
            }
            self->polling_ = false;
        });
        polling_ = true;
    }

    bool polling_ = false;
};

constinit Immortal<HandleMap<std::shared_ptr<Guard>*, 4>> guards;

// A plain pointer, since a thread's destructors may run before its last submit.
thread_local const std::shared_ptr<Watch>* next_watch = nullptr;

// Of a device or a queue.
Guard& guard_of(const void* dispatchable) {
    return *guards->at(loader::dispatch_key(dispatchable));
}

template <typename Info>
VkResult submit(VkQueue queue, uint32_t count, const Info* batches, VkFence fence) {
    Guard& guard = guard_of(queue);
    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
    essential([&] {
        Call call{queue, fence};
        if (next_watch != nullptr) call.watch = *std::exchange(next_watch, nullptr);
        for (const Info& batch : std::span(batches, count)) call.batches.emplace_back(batch);
        const std::scoped_lock lock(guard.turns->mutex);
        result = guard.submit(std::move(call));
    });
    return result;
}

// For commands that use a queue, which the polling thread may be using too, or that may free a held batch.
template <auto Command, typename Handle, typename... Arguments>
VkResult in_turn(Handle handle, Arguments... arguments) {
    Guard& guard = guard_of(handle);
    const std::scoped_lock lock(guard.turns->mutex);
    guarded([&] { guard.release(); });
    const VkResult result = (guard.next.*Command)(handle, arguments...);
    guarded([&] { guard.release(); });
    return result;
}

template <auto Command, typename... Arguments>
void label(VkQueue queue, Arguments... arguments) {
    const Guard& guard = guard_of(queue);
    const std::scoped_lock lock(guard.turns->mutex);
    (guard.next.*Command)(queue, arguments...);
}

VkResult QueueWaitIdle(VkQueue queue) {
    Guard& guard = guard_of(queue);
    std::unique_lock lock(guard.turns->mutex);
    guard.turns->progress.wait(lock, [&] { return std::ranges::count(guard.held, queue, &Call::queue) == 0; });
    return guard.next.QueueWaitIdle(queue);
}

VkResult DeviceWaitIdle(VkDevice handle) {
    Guard& guard = guard_of(handle);
    std::unique_lock lock(guard.turns->mutex);
    guard.turns->progress.wait(lock, [&] { return guard.held.empty(); });
    return guard.next.DeviceWaitIdle(handle);
}

VkResult CreateSemaphore(VkDevice handle, const VkSemaphoreCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkSemaphore* semaphore) {
    Guard& guard = guard_of(handle);
    const VkResult result = guard.next.CreateSemaphore(handle, info, allocator, semaphore);
    if (result != VK_SUCCESS) return result;
    const auto* type =
        find_in_chain<VkSemaphoreTypeCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    if (type != nullptr && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE) {
        const std::scoped_lock lock(guard.turns->mutex);
        essential([&] { guard.timelines.insert(*semaphore); });
    }
    return result;
}

void DestroySemaphore(VkDevice handle, VkSemaphore semaphore, const VkAllocationCallbacks* allocator) {
    Guard& guard = guard_of(handle);
    const std::scoped_lock lock(guard.turns->mutex);
    guard.timelines.erase(semaphore);
    guard.next.DestroySemaphore(handle, semaphore, allocator);
}

void DestroyDevice(VkDevice handle, const VkAllocationCallbacks* allocator) {
    const std::unique_ptr<std::shared_ptr<Guard>> owner(guards->take(loader::dispatch_key(handle)));
    Guard& guard = **owner;
    const std::scoped_lock lock(guard.turns->mutex);
    guard.held.clear();
    guard.next.DestroyDevice(handle, allocator);
}

PFN_vkVoidFunction GetDeviceProcAddr(VkDevice handle, const char* name) {
    const PFN_vkVoidFunction next = guard_of(handle).next.GetDeviceProcAddr(handle, name);
    if (next == nullptr) return nullptr;
    for (const Hook& hook : {
             VKPULSE_HOOK_AS(QueueSubmit, submit<VkSubmitInfo>),
             VKPULSE_HOOK_AS(QueueSubmit2, submit<VkSubmitInfo2>),
             VKPULSE_HOOK_AS(QueueSubmit2KHR, submit<VkSubmitInfo2>),
             VKPULSE_HOOK_AS(QueuePresentKHR, in_turn<&DeviceTable::QueuePresentKHR>),
             VKPULSE_HOOK_AS(QueueBindSparse, in_turn<&DeviceTable::QueueBindSparse>),
             VKPULSE_HOOK_AS(SignalSemaphore, in_turn<&DeviceTable::SignalSemaphore>),
             VKPULSE_HOOK_AS(SignalSemaphoreKHR, in_turn<&DeviceTable::SignalSemaphore>),
             VKPULSE_HOOK_AS(QueueBeginDebugUtilsLabelEXT, label<&DeviceTable::QueueBeginDebugUtilsLabelEXT>),
             VKPULSE_HOOK_AS(QueueEndDebugUtilsLabelEXT, label<&DeviceTable::QueueEndDebugUtilsLabelEXT>),
             VKPULSE_HOOK_AS(QueueInsertDebugUtilsLabelEXT, label<&DeviceTable::QueueInsertDebugUtilsLabelEXT>),
             VKPULSE_HOOK(QueueWaitIdle),
             VKPULSE_HOOK(DeviceWaitIdle),
             VKPULSE_HOOK(CreateSemaphore),
             VKPULSE_HOOK(DestroySemaphore),
             VKPULSE_HOOK(DestroyDevice),
         }) {
        if (hook.name == name) return hook.function;
    }
    return next;
}

}  // namespace

PFN_vkGetDeviceProcAddr guard_queues(VkDevice handle, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                                     std::shared_ptr<Turns> turns) {
    auto guard = std::make_shared<Guard>(handle, lookup, api_version, std::move(turns));
    guards->set(loader::dispatch_key(handle), new std::shared_ptr(std::move(guard)));
    return GetDeviceProcAddr;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): DestroyDevice frees the entry.
}

void watch_next_submit(const std::shared_ptr<Watch>* watch) {
    next_watch = watch;
}

}  // namespace vkpulse::rgp
