#include "features/capture/renderdoc.h"
#include "features/capture/rgp.h"
#include "features/capture/snapshots.h"
#include "features/capture/tool.h"

namespace vkpulse {

std::unique_ptr<Tool> make_tool(std::string_view name) {
    if (name == "renderdoc") return make_renderdoc();
    if (name == "rgp") return make_rgp();
    if (name == "snapshot") return std::make_unique<Snapshots>();
    return nullptr;
}

}  // namespace vkpulse
