#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace vkpulse {

// Adds an extension to an instance's or a device's create-info. `names` holds the longer list.
template <typename CreateInfo>
void enable_extension(CreateInfo& info, std::vector<const char*>& names, const char* extension) {
    if (names.empty())
        names.assign(info.ppEnabledExtensionNames, info.ppEnabledExtensionNames + info.enabledExtensionCount);
    if (std::ranges::find(names, std::string_view(extension)) == names.end()) names.push_back(extension);
    info.ppEnabledExtensionNames = names.data();
    info.enabledExtensionCount = static_cast<uint32_t>(names.size());
}

}  // namespace vkpulse
