// Every feature of the layer.
#include <vector>

#include "core/feature.h"

namespace vkpulse {

extern const Feature kTracking, kLift, kCapture, kReplace, kFrames, kTelemetry, kGeometry, kBarriers;

// Events reach them in this order. A later feature's hook wraps an earlier one's, and so sees a command first.
std::span<const Feature> enabled_features() {
    static const auto* const enabled = [] {
        std::vector all{kTracking, kLift, kCapture, kReplace, kFrames, kTelemetry, kGeometry, kBarriers};
        std::erase_if(all, [](const Feature& feature) { return feature.enabled != nullptr && !feature.enabled(); });
        return new std::vector(std::move(all));  // Never destroyed: programs call Vulkan from exit handlers.
    }();
    return *enabled;
}

}  // namespace vkpulse
