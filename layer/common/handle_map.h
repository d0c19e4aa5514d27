// A map from handles to small values that takes no lock, so that recording threads never meet in it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "common/hash.h"

namespace vkpulse {

// Non-dispatchable handles are pointers on 64-bit machines and integers on 32-bit ones.
template <typename Handle>
uint64_t handle_bits(Handle handle) {
    if constexpr (std::is_pointer_v<Handle>) {
        return reinterpret_cast<uintptr_t>(handle);
    } else {
        return handle;
    }
}

// Vulkan forbids using a handle while it is created or destroyed, so only different keys race here.
// Erased nodes stay linked for the bucket's next key: readers need no protection, and memory follows the peak.
template <typename Value, unsigned BucketBits = 12>
class HandleMap {
  public:
    constexpr HandleMap() = default;
    HandleMap(const HandleMap&) = delete;
    HandleMap& operator=(const HandleMap&) = delete;
    ~HandleMap() {
        for (auto& bucket : buckets_) {
            for (Node* node = bucket.load(); node != nullptr;) delete std::exchange(node, node->next);
        }
    }

    // A default value where the key is unknown.
    Value get(auto handle) const {
        const Node* node = find(handle_bits(handle));
        return node != nullptr ? node->value : Value{};
    }

    // What a pointer points to, for a key that Vulkan's rules say is there.
    auto& at(auto handle) const {
        const uint64_t key = handle_bits(handle);
        const Node* node = buckets_[bucket_of(key)].load(std::memory_order_acquire);
        while (node->key.load(std::memory_order_acquire) != key) node = node->next;
        return *node->value;
    }

    void set(auto handle, const Value& value) {
        const uint64_t key = handle_bits(handle);
        if (key == kFree) return;
        Node* node = find(key);
        if (node == nullptr) node = claim(buckets_[bucket_of(key)]);
        node->value = value;
        node->key.store(key, std::memory_order_release);
    }

    Value take(auto handle) {
        Node* node = find(handle_bits(handle));
        if (node == nullptr) return {};
        const Value value = node->value;
        node->key.store(kFree, std::memory_order_release);
        return value;
    }

  private:
    static constexpr uint64_t kFree = 0;
    static constexpr uint64_t kClaimed = ~uint64_t{0};

    struct Node {
        std::atomic<uint64_t> key{kClaimed};
        Node* next = nullptr;
        Value value{};
    };

    static size_t bucket_of(uint64_t key) { return (key * kGoldenRatio) >> (64 - BucketBits); }

    Node* find(uint64_t key) const {
        if (key == kFree) return nullptr;
        Node* node = buckets_[bucket_of(key)].load(std::memory_order_acquire);
        while (node != nullptr && node->key.load(std::memory_order_acquire) != key) node = node->next;
        return node;
    }

    static Node* claim(std::atomic<Node*>& bucket) {
        Node* first = bucket.load(std::memory_order_acquire);
        for (Node* node = first; node != nullptr; node = node->next) {
            uint64_t expected = kFree;
            if (node->key.load() == kFree && node->key.compare_exchange_strong(expected, kClaimed)) return node;
        }
        auto* node = new Node{.next = first};
        while (!bucket.compare_exchange_weak(node->next, node)) {
        }
        return node;
    }

    std::array<std::atomic<Node*>, size_t{1} << BucketBits> buckets_{};
};

// A global that outlives static destructors: programs call Vulkan from exit handlers.
template <typename Value>
union Immortal {
    constexpr Immortal() noexcept : value() {}
    ~Immortal() {}  // NOLINT(modernize-use-equals-default): a defaulted one would be deleted.
    Value* operator->() { return &value; }
    Value value;
};

}  // namespace vkpulse
