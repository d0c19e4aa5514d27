// --lines and --replace: runs a controller's shaders in a kernel's place.
#include "features/replace/replacer.h"

namespace vkpulse {

extern constexpr Feature kReplace{
    .enabled = Settings::allows_replacements,
    .start = [](Session& session) { session.takes_requests = true; },
    .attach = [](Device& device) { device.features.add<Replacer>(device); },
};

}  // namespace vkpulse
