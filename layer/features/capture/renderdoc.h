#pragma once

#include "features/capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_renderdoc();

}  // namespace vkpulse
