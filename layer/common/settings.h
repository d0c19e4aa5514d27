#pragma once

#include <string>

#include "stream/schema.h"

namespace vkpulse {

struct Settings {
    std::string output;
    schema::TimingMode timing = schema::TimingMode::Auto;
    double budget = 0.01;  // A fraction of wall time.

    // Nonsense gives a warning and the default.
    static Settings from_environment();
};

}  // namespace vkpulse
