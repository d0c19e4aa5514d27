#include "common/settings.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "common/system.h"

namespace vkpulse {
namespace {

// A setuid program must not write to a path that its caller chose.
std::string_view variable(const char* name) {
    const char* value = secure_getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace

Settings Settings::from_environment() {
    Settings settings;
    settings.output = variable("VKPULSE_OUTPUT");

    const std::string_view timing = variable("VKPULSE_TIMING");
    if (timing == "each") {
        settings.timing = schema::TimingMode::Each;
    } else if (timing == "barriers") {
        settings.timing = schema::TimingMode::Barriers;
    } else if (!timing.empty() && timing != "auto") {
        warn("VKPULSE_TIMING must be auto, barriers or each; using auto.");
    }

    std::string_view budget = variable("VKPULSE_BUDGET");
    if (budget.ends_with('%')) budget.remove_suffix(1);
    if (!budget.empty()) {
        double percent = 0;
        const auto parsed = std::from_chars(budget.begin(), budget.end(), percent);
        if (parsed.ptr == budget.end() && percent > 0 && percent <= 100) {
            settings.budget = percent / 100;
        } else {
            warn("VKPULSE_BUDGET must be a percentage above 0 and at most 100; using 1.");
        }
    }
    return settings;
}

}  // namespace vkpulse
