// Switches features on in a copy of the program's create-info. False if an unknown structure is in the way.
#pragma once

#include "api/chain.h"

namespace vkpulse {

template <typename Features>
bool enable_feature(VkDeviceCreateInfo& info, VkStructureType type, VkBool32 Features::* feature, Arena& arena) {
    const auto* chained = find_in_chain<Features>(info.pNext, type);
    if (chained != nullptr && chained->*feature == VK_TRUE) return true;
    Features* own = nullptr;
    if (chained != nullptr) {
        own = static_cast<Features*>(make_writable(info.pNext, type, arena));
    } else {
        own = allocate<Features>(arena, 1).data();
        *own = {type, const_cast<void*>(info.pNext)};
        info.pNext = own;
    }
    if (own != nullptr) own->*feature = VK_TRUE;
    return own != nullptr;
}

inline bool enable_core_feature(VkDeviceCreateInfo& info, VkBool32 VkPhysicalDeviceFeatures::* feature, Arena& arena) {
    constexpr VkStructureType kType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    if (const auto* chained = find_in_chain<VkPhysicalDeviceFeatures2>(info.pNext, kType)) {
        if (chained->features.*feature == VK_TRUE) return true;
        auto* copy = static_cast<VkPhysicalDeviceFeatures2*>(make_writable(info.pNext, kType, arena));
        if (copy != nullptr) copy->features.*feature = VK_TRUE;
        return copy != nullptr;
    }
    VkPhysicalDeviceFeatures& copy = allocate<VkPhysicalDeviceFeatures>(arena, 1)[0];
    if (info.pEnabledFeatures != nullptr) copy = *info.pEnabledFeatures;
    copy.*feature = VK_TRUE;
    info.pEnabledFeatures = &copy;
    return true;
}

}  // namespace vkpulse
