// Loses the first device. VKPULSE_TEST_LOSE is "N HOW": from the program's Nth submit on, nothing runs, and HOW says
// which call tells of it first.
//   wait    the next wait
//   submit  the submit after that one
//   late    the first call after the next wait, which succeeds as it does where a reset signals all fences
#pragma once

#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include "failing/observer.h"

class Loss {
  public:
    Loss() {
        if (const char* const text = std::getenv("VKPULSE_TEST_LOSE")) {
            char* rest = nullptr;
            fatal_submit_ = static_cast<uint32_t>(std::strtoul(text, &rest, 10));
            how_ = rest + 1;
        }
    }

    // Nothing where the call should go to the driver.
    template <Command Which>
    std::optional<VkResult> answer() {
        constexpr bool kWaits = Which == Command::WaitForFences || Which == Command::GetFenceStatus ||
                                Which == Command::WaitSemaphores || Which == Command::GetSemaphoreCounterValue ||
                                Which == Command::QueueWaitIdle || Which == Command::DeviceWaitIdle;
        const std::scoped_lock lock(mutex_);
        if (Which == Command::CreateDevice && told_) fatal_submit_ = 0;
        if (fatal_submit_ == 0 || Observer::submits < fatal_submit_ || !(kWaits || kIsSubmit<Which>))
            return std::nullopt;

        if (told_) return VK_ERROR_DEVICE_LOST;
        const bool is_programs = Observer::current != nullptr && Observer::current->command == Which;
        if (kIsSubmit<Which>) {
            told_ = how_ == "submit" && Observer::submits > fatal_submit_;
            return told_ ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
        }
        if (!is_programs) return VK_NOT_READY;
        told_ = true;
        return how_ == "late" ? VK_SUCCESS : VK_ERROR_DEVICE_LOST;
    }

  private:
    std::mutex mutex_;
    uint32_t fatal_submit_ = 0;
    std::string_view how_;
    bool told_ = false;
};
