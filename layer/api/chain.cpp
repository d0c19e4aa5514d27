#include "api/chain.h"

#include <registry.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "api/interface.h"

namespace vkpulse {
namespace {

struct StructureSize {
    VkStructureType type;
    size_t size;
};

#define VKPULSE_SIZE(type, Structure) {type, sizeof(Structure)},
constexpr auto kSizes = std::to_array<StructureSize>(
    {{loader::DeviceCreateInfo::kType, sizeof(loader::DeviceCreateInfo)}, VKPULSE_CHAINED_STRUCTURES(VKPULSE_SIZE)});
#undef VKPULSE_SIZE

}  // namespace

void* make_writable(const void*& chain, VkStructureType type, Arena& arena) {
    VkBaseInStructure head{.pNext = static_cast<const VkBaseInStructure*>(chain)};
    for (VkBaseInStructure* last = &head; last->pNext != nullptr;) {
        const auto* known = std::ranges::find(kSizes, last->pNext->sType, &StructureSize::type);
        if (known == kSizes.end()) return nullptr;
        auto* copy = static_cast<VkBaseInStructure*>(arena.allocate(known->size));
        std::memcpy(copy, last->pNext, known->size);
        std::exchange(last, copy)->pNext = copy;
        if (copy->sType == type) {
            chain = head.pNext;
            return copy;
        }
    }
    return nullptr;
}

}  // namespace vkpulse
