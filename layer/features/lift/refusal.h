#pragma once

#include <stdexcept>

namespace vkpulse {

// Why a dispatch cannot be lifted: the cause and the remedy, in one line. It never leaves this feature.
struct LiftRefusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

}  // namespace vkpulse
