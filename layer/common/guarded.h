#pragma once

#include "common/reserve.h"

namespace vkpulse {

// Tells the session, if there is one.
void report_exception() noexcept;

// Runs the layer's own work so that no exception reaches the program. False if it failed, which the trace then says.
template <typename Work>
[[gnu::always_inline]] inline bool guarded(const Work& work) noexcept {
    try {
        work();
        return true;
    } catch (...) {
        report_exception();
        return false;
    }
}

// The same for work that the program's call cannot do without.
template <typename Work>
bool essential(const Work& work) noexcept {
    const MayUseReserve permit;
    return guarded(work);
}

}  // namespace vkpulse
