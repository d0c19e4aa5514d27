#pragma once

#include "capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_renderdoc();

}  // namespace vkpulse
