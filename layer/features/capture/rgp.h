// Radeon GPU Profiler traces, taken by RADV. docs/guides/captures.md explains the two modes.
#pragma once

#include <memory>

#include "features/capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_rgp();

}  // namespace vkpulse
