// Copies all that a command's arguments point to, so that it can be recorded again after the program's call.
// generate/arguments.py writes a `deepen` for each structure, and a `deepen_arguments` for each command.
#pragma once

#include <cstring>
#include <memory>
#include <unordered_set>

#include "api/chain.h"
#include "state/create_infos.h"
#include "state/descriptors/descriptor_set.h"

namespace vkpulse {

template <auto Command>
struct CommandTag {};

class Copier;

inline const void* copy_link(Copier& copier, const void* link);

class Copier {
  public:
    explicit Copier(SavedCreateInfos& create_infos) : create_infos_(create_infos) {}

    template <typename Item>
    const Item* copy(const Item* items, size_t count) {
        if (items == nullptr || count == 0) return nullptr;
        auto* copies = static_cast<Item*>(arena.allocate(count * sizeof(Item), alignof(Item)));
        std::memcpy(static_cast<void*>(copies), items, count * sizeof(Item));
        for (size_t i = 0; i < count; ++i) deepen(*this, copies[i]);
        return copies;
    }

    template <typename Item>
    void array(const Item*& items, uint64_t count) {
        items = copy(items, static_cast<size_t>(count));
    }
    void array(const void*& bytes, uint64_t count) {
        const auto size = static_cast<size_t>(count);
        bytes = bytes != nullptr && size > 0 ? std::memcpy(arena.allocate(size), bytes, size) : nullptr;
    }
    template <typename Item>
    void strided(const Item*& items, uint32_t count, uint32_t stride) {
        const void* bytes = items;
        array(bytes, count > 0 ? (uint64_t{count - 1} * stride) + sizeof(Item) : 0);
        items = static_cast<const Item*>(bytes);
    }
    void text(const char*& characters) {
        if (characters != nullptr) array(characters, std::strlen(characters) + 1);
    }
    template <typename Void>
    void chain(Void*& link) {
        if (link != nullptr) link = const_cast<Void*>(copy_link(*this, link));
    }
    // A program may destroy a layout once it has ended the recording.
    void layout(VkPipelineLayout& handle) {
        if (handle == VK_NULL_HANDLE) return;
        const Shared<VkPipelineLayout> equal = create_infos_.equal_layout(handle);
        if (!equal) return refuse();
        layouts_.insert(equal);
        handle = *equal;
    }

    void refuse() { refused = true; }

    Arena arena;
    bool refused = false;

  private:
    SavedCreateInfos& create_infos_;
    std::unordered_set<Shared<VkPipelineLayout>> layouts_;
};

// For all that holds no pointer.
template <typename Item>
void deepen(Copier& /*copier*/, Item& /*item*/) {}
template <typename... Arguments>
void deepen_arguments(Copier& /*copier*/, const Arguments&... /*arguments*/) {}

inline void drop_ignored_arrays(VkWriteDescriptorSet& write) {
    const DescriptorKind kind = kind_of(write.descriptorType);
    if (kind != DescriptorKind::Image) write.pImageInfo = nullptr;
    if (kind != DescriptorKind::Buffer) write.pBufferInfo = nullptr;
    if (kind != DescriptorKind::TexelBuffer) write.pTexelBufferView = nullptr;
}

}  // namespace vkpulse

#include <arguments.h>
