// Which of vkpulse's calls fails. A call is known by its site, the path through vkpulse's code that led to it, which
// stays the same from run to run however the threads interleave. Nothing here allocates.
//
// VKPULSE_TEST_FAIL is "MODE SITE OCCURRENCE". The file VKPULSE_TEST_LOG gets "met SITE OCCURRENCE NAME" for each of a
// site's first occurrences, and "failed SITE OCCURRENCE NAME" for the first failure.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>

// Zero for an address outside vkpulse's layer.
inline uintptr_t offset_in_layer(void* address) {
    dl_find_object found{};
    if (_dl_find_object(address, &found) != 0 || std::strstr(found.dlfo_link_map->l_name, "VkLayer_vkpulse") == nullptr)
        return 0;
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(found.dlfo_map_start);
}

inline uint64_t current_site() {
    uint64_t site = 0;
    const auto add_frame = [](_Unwind_Context* frame, void* sum) {
        if (const uintptr_t offset = offset_in_layer(reinterpret_cast<void*>(_Unwind_GetIP(frame)))) {
            *static_cast<uint64_t*>(sum) = (*static_cast<uint64_t*>(sum) + offset) * 0x9E3779B97F4A7C15;
        }
        return _URC_NO_REASON;
    };
    _Unwind_Backtrace(add_frame, &site);
    return site;
}

class Plan {
  public:
    enum class Mode : uint8_t {
        None,
        Once,   // That call fails.
        From,   // So do all later ones that need resources.
        Tight,  // From then on, the heap has only what vkpulse gives back to it.
    };

    Plan() {
        const char* const text = std::getenv("VKPULSE_TEST_FAIL");
        const char* const numbers = text != nullptr ? std::strchr(text, ' ') : nullptr;
        if (numbers == nullptr) return;
        const std::string_view name(text, numbers);
        mode = name == "once" ? Mode::Once : name == "from" ? Mode::From : Mode::Tight;
        char* rest = nullptr;
        site_ = std::strtoull(numbers, &rest, 16);
        occurrence_ = static_cast<uint32_t>(std::strtoul(rest, nullptr, 10));
    }

    // Counts this call of vkpulse's, and says whether it is the chosen one.
    bool chooses(const char* name) {
        if (begun) return false;
        const uint64_t site = current_site();
        if (site == 0) return false;
        const uint32_t occurrence = count(site);
        if (mode == Mode::None && occurrence <= kLogged) log("met", site, occurrence, name);
        if (site != site_ || occurrence != occurrence_) return false;
        log("failed", site, occurrence, name);
        return begun = true;
    }

    Mode mode = Mode::None;
    std::atomic<bool> begun = false;

  private:
    static constexpr uint32_t kLogged = 2;

    struct Tally {
        std::atomic<uint64_t> site;
        std::atomic<uint32_t> occurrences;
    };

    uint32_t count(uint64_t site) {
        for (size_t i = site >> 40;; ++i) {
            Tally& tally = tallies_[i % tallies_.size()];
            uint64_t known = 0;
            if (tally.site.compare_exchange_strong(known, site) || known == site) return ++tally.occurrences;
        }
    }

    static void log(const char* what, uint64_t site, uint32_t occurrence, const char* name) {
        const char* const path = std::getenv("VKPULSE_TEST_LOG");
        // Opened anew, since some of vkpulse's threads have descriptors of their own.
        const int file = path != nullptr ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
        if (file < 0) return;
        std::array<char, 160> line{};
        const int size =
            std::snprintf(line.data(), line.size(), "%s %" PRIx64 " %u %s\n", what, site, occurrence, name);
        std::ignore = write(file, line.data(), size);
        close(file);
    }

    uint64_t site_ = 0;
    uint32_t occurrence_ = 0;
    std::array<Tally, 16384> tallies_{};
};
