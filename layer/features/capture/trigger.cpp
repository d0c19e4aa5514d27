#include "features/capture/trigger.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "common/system.h"
#include "features/capture/states.h"

namespace vkpulse {
namespace {

using protocol::CaptureStatus;

template <typename Info>
Contents contents_of(std::span<const Info> batches) {
    Contents contents;
    Arena arena;
    Batch batch;
    for (Info copy : batches) {
        batch.read(copy, arena);
        contents.push_back(batch.recordings);
    }
    return contents;
}

bool may_block(Device& device) {
    return DeviceCapture::of(device)->timelines.may_block(device.next, device.handle);
}

VkDebugUtilsLabelEXT label_of(const char* text) {
    return {.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = text};
}

}  // namespace

Trigger::Trigger(std::unique_ptr<Tool> tool, std::string folder, CaptureRequest& capture_request)
    : tool_(std::move(tool)), folder_(std::move(folder)), request_(capture_request) {}

void Trigger::instance_created(const loader::InstanceLink& below) {
    const std::scoped_lock lock(mutex_);
    if (std::string refusal = tool_->attach(below); !refusal.empty()) {
        warn("no captures: " + refusal + ".");
        request_.refuse_all(std::move(refusal));
    }
}

void Trigger::remove_device(const Device& device) {
    const std::scoped_lock lock(mutex_);
    end(&device, Moment::Closing);
    for (const auto& queue : device.queues()) labels_.erase(queue.get());
    search_.seen.clear();
}

void Trigger::program_exits() {
    if (!is_open_) return;
    const std::scoped_lock lock(mutex_);
    if (open_) end(open_->site.device, Moment::Closing);
}

template <typename Info>
VkResult Trigger::submit(Queue& queue, Queue::Command<Info> command, std::span<const Info> batches, VkFence fence) {
    const std::scoped_lock lock(mutex_);
    Device& device = queue.device;
    bool captured = false;
    guarded([&] {
        end(&device, Moment::Resumed);
        captured = begin_if_chosen(queue, contents_of(batches), [&](uint32_t batch) {
            return DeviceCapture::of(device)->timelines.would_block(device.next, device.handle, queue.handle,
                                                                    batches.first(size_t{batch} + 1));
        });
        if (!captured && open_ && open_->site.device == &device && tool_->extent() == Extent::Span) {
            request_.update(open_->order, [](CaptureStatus& status) { ++status.later_submits; });
        }
    });

    const bool labelled = captured && !lifts() && device.next.QueueBeginDebugUtilsLabelEXT != nullptr;
    if (labelled) {
        const VkDebugUtilsLabelEXT label = label_of(open_->site.title.c_str());
        device.next.QueueBeginDebugUtilsLabelEXT(queue.handle, &label);
    }
    queue.untouched = captured;
    const VkResult result = command(queue.handle, static_cast<uint32_t>(batches.size()), batches.data(), fence);
    queue.untouched = false;
    to_lift_.clear();
    if (labelled) device.next.QueueEndDebugUtilsLabelEXT(queue.handle);

    guarded([&] {
        if (result == VK_SUCCESS) {
            for (const Info& batch : batches) DeviceCapture::of(device)->timelines.submitted(queue.handle, batch);
        }
        if (captured) end(&device, result == VK_SUCCESS ? Moment::Submitted : Moment::Closing);
    });
    return result;
}

template VkResult Trigger::submit(Queue&, Queue::Command<VkSubmitInfo>, std::span<const VkSubmitInfo>, VkFence);
template VkResult Trigger::submit(Queue&, Queue::Command<VkSubmitInfo2>, std::span<const VkSubmitInfo2>, VkFence);

void Trigger::presented(const Device& device) {
    const std::scoped_lock lock(mutex_);
    end(&device, Moment::Presented);
}

void Trigger::waited(const Device& device) {
    if (!is_open_) return;
    const std::scoped_lock lock(mutex_);
    end(&device, Moment::Waited);
}

void Trigger::begin_label(const Queue& queue, const char* text) {
    const std::scoped_lock lock(mutex_);
    labels_[&queue].of_queue.push(text != nullptr ? text : "");
}

void Trigger::end_label(const Queue& queue) {
    const std::scoped_lock lock(mutex_);
    labels_[&queue].of_queue.pop();
}

uint32_t Trigger::mark(Recording& recording, const Kernel& kernel) {
    if (lifts() || recording.device.next.CmdInsertDebugUtilsLabelEXT == nullptr) return 0;
    const uint32_t number = ++markers_;
    std::array<char, 48> text{};
    std::ignore =
        std::snprintf(text.data(), text.size(), "vkpulse %" PRIu32 ": kernel %06" PRIx64, number, kernel.hash >> 40);
    const VkDebugUtilsLabelEXT label = label_of(text.data());
    recording.forward(&DeviceTable::CmdInsertDebugUtilsLabelEXT, &label);
    return number;
}

void Trigger::lifted(const Execution& execution, const std::string& file, std::string_view refusal) {
    if (open_) tool_->lifted(open_->site, execution.variant, file, refusal);
}

bool Trigger::begin_if_chosen(Queue& queue, const Contents& contents, const WouldBlock& would_block) {
    const Listing listing(contents, labels_[&queue]);
    // Asked at every submit, since that also lets go of the batches that have run.
    const bool blocked = may_block(queue.device);
    const std::optional order = open_ && !open_->site.several ? std::nullopt : request_.armed();
    if (open_ && open_->site.several && (!order || order->id != open_->order)) end(open_->site.device, Moment::Closing);
    if (order && lifts() && (order->flags & protocol::Watch::kEachKernel) != 0)
        return choose_of_each_kernel(queue, listing, *order, would_block);
    const std::optional target = order ? find_target(queue, listing, *order) : std::nullopt;
    if (!target) return false;
    const Listing::Work& work = listing.works[*target];
    if ((blocked && tool_->extent() == Extent::Span) || (lifts() && would_block(work.batch))) {
        request_.update(order->id, [](CaptureStatus& status) { ++status.passed_over; });
        return false;
    }
    const bool begun = request_.update(order->id, [&](CaptureStatus& status) {
        status.stage = static_cast<uint32_t>(protocol::Stage::Capturing);
        status.variant = work.variant->id;
        status.position = *target + 1;
        status.works = static_cast<uint32_t>(listing.works.size());
        status.marker = work.marker;
        status.next_frame = tool_->extent() == Extent::NextFrame ? 1 : 0;
    }) && begin(queue, *order, work.marker);
    if (begun && lifts()) to_lift_.emplace(work.batch, work.step);
    return begun;
}

// The request stays armed meanwhile, so that the controller can be asked about further kernels.
bool Trigger::choose_of_each_kernel(Queue& queue, const Listing& listing, const Order& order,
                                    const WouldBlock& would_block) {
    const std::optional chosen = find_meant(listing, order);
    if (!chosen || chosen->empty()) return false;
    uint32_t passed_over = 0;
    for (const uint32_t index : *chosen) {
        const Listing::Work& work = listing.works[index];
        const bool apart = chooser_.counts_apart(*work.variant);
        uint64_t& counted = apart ? search_.of_variants[work.variant->id] : search_.of_kernels[work.identity];
        const bool wanted = apart ? counted < order.nth : counted + 1 == order.nth;
        if (wanted && would_block(work.batch)) {
            passed_over = 1;
            continue;
        }
        ++counted;
        if (wanted) to_lift_.emplace(work.batch, work.step);
    }
    request_.update(order.id, [&](CaptureStatus& status) {
        status.executions += chosen->size();
        status.passed_over += passed_over;
    });
    if (!to_lift_.empty() && !open_ && !begin(queue, order, 0)) to_lift_.clear();
    return !to_lift_.empty();
}

std::optional<std::vector<uint32_t>> Trigger::find_meant(const Listing& listing, const Order& order) {
    if (search_.order != order.id) {
        search_ = {.order = order.id};
        chooser_.forget();
        stopwatch.restart(order.slower_than);
    }
    return chooser_.choose(listing, order, request_);
}

std::optional<uint32_t> Trigger::find_target(Queue& queue, const Listing& listing, const Order& order) {
    const std::optional chosen = find_meant(listing, order);
    if (!chosen || chosen->empty()) return std::nullopt;

    if (order.slower_than > 0) queue.device.harvest(Driver::Present);
    const int64_t slow = stopwatch.slow();
    std::optional<uint32_t> target;
    if (order.slower_than > 0 && slow == 0) {
        for (const uint32_t index : *chosen) {
            const Listing::Work& work = listing.works[index];
            // A first execution is slow for reasons of its own.
            if (!work.variant->kernel->executions && search_.seen.insert(work.identity).second) continue;
            stopwatch.expect({queue.id, queue.latest_serial() + 1 + work.batch, work.step});
        }
    } else {
        const uint64_t skipped = order.nth - 1 - std::min(search_.counted, order.nth - 1);
        if (skipped < chosen->size()) target = (*chosen)[skipped];
        search_.counted += chosen->size();
    }
    request_.update(order.id, [&](CaptureStatus& status) {
        if (target) status.execution = status.executions + 1 + (std::ranges::find(*chosen, *target) - chosen->begin());
        status.executions += chosen->size();
        status.slow = slow;
    });
    return target;
}

bool Trigger::begin(Queue& queue, const Order& order, uint32_t marker) {
    std::string folder = folder_ + "/vkpulse-capture-XXXXXX";
    std::string refusal;
    if (mkdtemp(folder.data()) == nullptr) {
        refusal = "the program cannot write to " + folder_ + ": " + std::strerror(errno) +
                  ". Set VKPULSE_CAPTURE_FOLDER to a folder with room";
    } else {
        std::string title = "vkpulse: " + order.title;
        if (marker != 0) title += " follows the marker 'vkpulse " + std::to_string(marker) + "'";
        Site site{&queue.device, queue.handle, folder + "/capture",
                  title,         false,        lifts() && (order.flags & protocol::Watch::kEachKernel) != 0};
        refusal = tool_->begin(site);
        if (refusal.empty()) {
            open_ = {order.id, std::move(site), std::move(folder)};
            is_open_ = true;
            return true;
        }
        rmdir(folder.c_str());
    }
    request_.finish(order.id, {.reason = refusal});
    return false;
}

void Trigger::end(const Device* device, Moment moment) {
    if (!open_ || open_->site.device != device) return;
    open_->site.may_block = may_block(*open_->site.device);
    std::optional outcome = tool_->end(open_->site, moment);
    if (!outcome && moment != Moment::Closing) return;

    const Open ended = std::move(*open_);
    open_.reset();
    is_open_ = false;
    rmdir(ended.folder.c_str());  // If it is empty.
    device->stream.notice("A capture was taken. The program stood still for it, which shows as idle time.");
    request_.finish(ended.order, std::move(outcome).value_or(Outcome{}));
}

}  // namespace vkpulse
