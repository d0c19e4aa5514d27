#include "capture/renderdoc.h"
#include "capture/rgp.h"
#include "capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_tool(std::string_view name) {
    if (name == "renderdoc") return make_renderdoc();
    if (name == "rgp") return make_rgp();
    return nullptr;
}

}  // namespace vkpulse
