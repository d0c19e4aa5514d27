// Reads a controller's answers: which shaders are to run in a kernel's place, and at which shapes.
#pragma once

#include <optional>
#include <string_view>

#include "control/replace_order.h"

namespace vkpulse {

// Nothing if any part of it is malformed.
std::optional<ReplaceAnswer> read_replace_answer(std::string_view bytes);
std::optional<std::vector<ShapeDecision>> read_shape_answer(std::string_view bytes);

}  // namespace vkpulse
