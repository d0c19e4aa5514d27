// Fails vkpulse's own Vulkan calls as planned, and never one of the program's.
#pragma once

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "failing/observer.h"
#include "failing/plan.h"

class Refusals {
  public:
    template <Command Which, typename Next, typename... Arguments>
    VkResult call(const char* name, Next next, Arguments... arguments) {
        if constexpr (Which == Command::EndCommandBuffer) end_below_ = next;
        if (is_own<Which>(arguments...) && (plan_.chooses(name) || is_exhausted(name))) {
            return refuse<Which>(name, arguments...);
        }
        if constexpr (Which == Command::BeginCommandBuffer) before_begin(arguments...);
        const VkResult result = next(arguments...);
        if (result == VK_SUCCESS) forget_if_reset<Which>(arguments...);
        return result;
    }

  private:
    template <Command Which, typename... Arguments>
    bool is_own(Arguments... arguments) {
        const ProgramsCall* const programs = Observer::current;
        // Loaders look this one up through the instance, and so past the observer.
        if (programs == nullptr) return Which != Command::SetDebugUtilsObjectNameEXT;
        if constexpr (kIsSubmit<Which>) {
            return is_own(Submission(arguments...), *programs);
        } else {
            // The program's pipelines come with a request for feedback, which takes no resources.
            return programs->command != Which ||
                   (Which != Command::CreateComputePipelines && Which != Command::CreateGraphicsPipelines &&
                    programs->arguments != bits_of(arguments...));
        }
    }

    // One that holds the program's work fails only once: a shadow may be all that there is of that work.
    bool is_own(const Submission& submission, const ProgramsCall& programs) {
        const std::scoped_lock lock(mutex_);
        return submission != programs.submission && !(programs.was_refused && holds_work(submission));
    }

    [[nodiscard]] bool holds_work(const Submission& submission) const {
        return !std::ranges::all_of(submission.buffers, [this](auto buffer) { return helpers_.contains(buffer); });
    }

    // A buffer that got its memory still ends, and the second attempt at a device is the program's.
    [[nodiscard]] bool is_exhausted(std::string_view name) const {
        return plan_.mode == Plan::Mode::From && plan_.begun && name.find("Wait") == std::string_view::npos &&
               !name.starts_with("vkGet") && name != "vkEndCommandBuffer" && name != "vkCreateDevice";
    }

    template <Command Which, typename... Arguments>
    VkResult refuse(std::string_view name, Arguments... arguments) {
        const std::scoped_lock lock(mutex_);
        const auto last = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
        if constexpr (kIsSubmit<Which>) {
            if (Observer::current != nullptr) Observer::current->was_refused |= holds_work(Submission(arguments...));
        } else if constexpr (Which == Command::EndCommandBuffer) {
            unended_.insert(last);
        } else if constexpr (Which != Command::CreateDevice && requires { *last = nullptr; }) {
            // Only these promise null handles; what the others leave behind is undefined.
            const bool nulls = name.ends_with("Buffers") || name.ends_with("Pipelines") || name.ends_with("ShadersEXT");
            *last = reinterpret_cast<std::remove_pointer_t<decltype(last)>>(uintptr_t{nulls ? 0U : 0xBAD0U});
        }
        return Which == Command::MapMemory ? VK_ERROR_MEMORY_MAP_FAILED : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }

    // A buffer whose end failed stays open, so that validation objects to any use of it, until it is begun anew.
    void before_begin(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* /*info*/) {
        const std::scoped_lock lock(mutex_);
        if (unended_.erase(buffer) > 0) end_below_.load()(buffer);
        if (Observer::current != nullptr && Observer::current->is_submit()) {
            helpers_.insert(buffer);
        } else {
            helpers_.erase(buffer);
        }
    }

    template <Command Which, typename... Arguments>
    void forget_if_reset(Arguments... arguments) {
        const std::scoped_lock lock(mutex_);
        [[maybe_unused]] const std::tuple all(arguments...);
        if constexpr (Which == Command::ResetCommandPool)
            std::erase_if(unended_, [this](auto buffer) { return !helpers_.contains(buffer); });
        if constexpr (Which == Command::ResetCommandBuffer) unended_.erase(std::get<0>(all));
        if constexpr (Which == Command::AllocateCommandBuffers) unended_.erase(*std::get<2>(all));
    }

    Plan plan_;
    std::mutex mutex_;
    std::set<VkCommandBuffer> helpers_;  // What vkpulse records inside a submit holds none of the program's work.
    std::set<VkCommandBuffer> unended_;
    std::atomic<PFN_vkEndCommandBuffer> end_below_ = nullptr;
};
