#include "api/device_table.h"

#include <array>
#include <cstddef>
#include <cstring>

namespace vkpulse {
namespace {

struct Entry {
    const char* name;
    size_t offset;
    uint32_t promoted_in;
};

#define VKPULSE_COMMAND(name) {"vk" #name, offsetof(DeviceTable, name), 0},
#define VKPULSE_ALIAS(alias, name, version) {"vk" #alias, offsetof(DeviceTable, name), version},
constexpr auto kCommands = std::to_array<Entry>({VKPULSE_DEVICE_COMMANDS(VKPULSE_COMMAND)});
constexpr auto kAliases = std::to_array<Entry>({VKPULSE_COMMAND_ALIASES(VKPULSE_ALIAS)});
#undef VKPULSE_COMMAND
#undef VKPULSE_ALIAS

}  // namespace

DeviceTable::DeviceTable(VkDevice device, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                         const VkAllocationCallbacks* callbacks)
    : allocator(callbacks) {
    const auto slot = [this](const Entry& entry) { return reinterpret_cast<char*>(this) + entry.offset; };
    const auto load = [&](const Entry& entry) {
        const PFN_vkVoidFunction function = lookup(device, entry.name);
        if (function != nullptr) std::memcpy(slot(entry), static_cast<const void*>(&function), sizeof function);
    };
    for (const Entry& command : kCommands) load(command);
    for (const Entry& alias : kAliases) {
        PFN_vkVoidFunction promoted = nullptr;
        std::memcpy(static_cast<void*>(&promoted), slot(alias), sizeof promoted);
        // Drivers hand out core names that the program's Vulkan version does not allow it to call.
        if (promoted == nullptr || api_version < alias.promoted_in) load(alias);
    }
    GetDeviceProcAddr = lookup;
}

}  // namespace vkpulse
