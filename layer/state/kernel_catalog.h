// A device's kernels and shader modules. A module, a pass or a command is defined in the stream only once.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/mutex.h"
#include "state/graphics_parts.h"
#include "state/kernel.h"
#include "state/resources.h"
#include "state/stored_modules.h"

namespace vkpulse {

struct KernelSource {
    schema::KernelKind kind = schema::KernelKind::Dispatch;
    uint64_t module = 0;
    uint64_t other_stages = 0;  // A hash, for ray tracing.
    std::string_view entry_point;
    const VkSpecializationInfo* specialization = nullptr;
    uint64_t module_handle = 0;
    std::string_view stage_name;              // Chained to the stage; it takes the place of the module's.
    const GraphicsParts* graphics = nullptr;  // Has the entry points and specializations of a Draw.
};

struct KernelDefinition {
    schema::Kernel record;
    std::string tail;
};

class KernelCatalog {
  public:
    KernelCatalog(Stream& stream, StoredModules& modules, uint32_t device)
        : stream_(stream), modules_(modules), device_(device) {}

    // Stores the SPIR-V in the stream, and returns its hash.
    uint64_t add_module(const void* code, size_t size);

    static uint64_t hash_of(const KernelSource& source);
    static KernelDefinition definition_of(const KernelSource& source);
    static ShaderStage stage_of(const KernelSource& source, VkShaderStageFlagBits stage);

    // A new kernel, even if others have the same hash.
    Kernel& add(const KernelDefinition& definition);
    [[nodiscard]] Kernel* first_with_hash(uint64_t hash) const { return by_hash_.get(hash); }

    // Destroys all kernels with these hashes.
    void forget(const KernelHashes& hashes);

    // Work that has no shader of the program's, such as "fill buffer".
    Kernel& command(std::string_view title, schema::KernelKind kind);

    Kernel& pass(const Attachments& attachments, VkExtent2D extent, std::string_view label);

    [[nodiscard]] Variant* variant(uint32_t id) const { return variants_.get(id); }

  private:
    Kernel& add_once(const KernelDefinition& definition);
    Kernel& add_under_lock(const KernelDefinition& definition);

    Stream& stream_;
    StoredModules& modules_;
    uint32_t device_;
    HandleMap<Kernel*, 10> by_hash_;
    VariantsById variants_;
    std::atomic<uint32_t> passes_ = 0;
    std::atomic<bool> dropped_labels_ = false;
    std::atomic<bool> dropped_extents_ = false;

    Mutex mutex_;
    std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace vkpulse
