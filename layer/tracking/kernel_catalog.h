// A device's kernels and shader modules, each defined in the stream once however often the program makes it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "common/mutex.h"
#include "tracking/kernel.h"
#include "tracking/resources.h"

namespace vkpulse {

struct KernelSource {
    schema::KernelKind kind = schema::KernelKind::Dispatch;
    uint64_t module = 0;
    uint64_t other_stages = 0;  // A hash, for ray tracing.
    std::string_view entry_point;
    const VkSpecializationInfo* specialization = nullptr;
};

class KernelCatalog {
  public:
    KernelCatalog(Stream& stream, uint32_t device) : stream_(stream), device_(device) {}

    // Stores the SPIR-V in the stream, and returns its hash.
    uint64_t add_module(const void* code, size_t size);

    static uint64_t hash_of(const KernelSource& source);
    Kernel& shader(const KernelSource& source);

    // Work that has no shader of the program's, such as "fill buffer".
    Kernel& command(std::string_view title, schema::KernelKind kind);

    Kernel& pass(const Attachments& attachments, VkExtent2D extent, std::string_view label);

    void name(uint64_t hash, schema::NameSource source, std::string_view text);

    [[nodiscard]] Variant* variant(uint32_t id) const { return variants_.get(id); }

  private:
    Kernel& define(schema::Kernel record, std::string_view tail);

    Stream& stream_;
    uint32_t device_;
    HandleMap<Kernel*, 10> by_hash_;
    VariantsById variants_;
    std::atomic<uint32_t> passes_ = 0;

    Mutex mutex_;
    std::vector<std::unique_ptr<Kernel>> kernels_;
    std::unordered_set<uint64_t> modules_;
    std::unordered_set<uint64_t> names_;
};

}  // namespace vkpulse
