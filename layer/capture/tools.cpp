#include "capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_tool(std::string_view /*name*/) {
    return nullptr;
}

}  // namespace vkpulse
