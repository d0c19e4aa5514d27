// Gives each pipeline or shader object a kernel, and reports its debug names.
//
// A name can change at any time, also after the pipeline was recorded. So each pipeline has a kernel of its own, and
// the reader joins those with the same hash and the same last name. Programs can make pipelines and names without
// end: past one bound, pipelines share a kernel for each name, and past another, one kernel for all further names.
// Shaders can be made without end too, so those that have long had no pipeline are forgotten.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "common/mutex.h"
#include "state/kernel_catalog.h"
#include "state/totals.h"

namespace vkpulse {

class PipelineKernels {
  public:
    PipelineKernels(Stream& stream, KernelCatalog& catalog) : stream_(stream), catalog_(catalog) {}

    Kernel& add(const KernelSource& source);

    // Returns the kernel that the pipeline runs from now on. An empty name clears it.
    Kernel& rename(Kernel& kernel, std::string_view name);

    // Its pipeline's, else its module's.
    std::string name_of(const Kernel& kernel);

    // Its pipeline is destroyed, so its name is final.
    void release(const Kernel& kernel);

    [[nodiscard]] bool has_too_many_unused() const { return unused_ >= 2 * kKeptUnused; }

    // Destroys the kernels of all unused shaders but the latest. Only invalid command buffers can still point to them.
    KernelHashes forget_unused(Totals& totals);

    void rename_module(uint64_t handle, std::string_view name);
    void forget_module(uint64_t handle);

    // Adds the current names that the stream does not keep for controllers to come.
    void add_unkept_names(Chunk& chunk);

  private:
    // A program that makes these again needs no new definitions.
    static constexpr uint32_t kKeptUnused = 1024;

    // The pipeline's and the module's, by NameSource.
    using Names = std::array<std::string, 2>;

    // All pipelines with one hash.
    struct Shader {
        KernelDefinition definition;
        uint32_t pipelines = 0;     // That exist.
        uint64_t unused_since = 0;  // By `releases_`.
        uint32_t own_kernels = 0;
        uint32_t shared_names = 0;
        std::unordered_map<uint64_t, Kernel*> shared_kernels;  // By identity.
        std::unordered_set<uint64_t> final_identities;
        uint32_t repeats = 0;  // Destroyed pipelines that ended with the same name as an earlier one.
        bool renamed_after_recording = false;
    };

    struct Naming {
        Shader* shader = nullptr;
        bool shared = false;
        Names names;
        uint32_t changes = 0;
    };

    struct Module {
        std::string name;
        std::vector<Kernel*> kernels;  // Those that follow its name.
    };

    [[nodiscard]] bool has_room_for_own_kernel(const Shader& shader) const;
    Kernel& add_kernel(Shader& shader, const Names& names, bool shared);
    Kernel& shared_kernel(Shader& shader, Names names);
    void set_name(Kernel& kernel, schema::NameSource source, std::string_view name);
    static schema::Name record_of(const Kernel& kernel, const Shader& shader, schema::NameSource source);

    Stream& stream_;
    KernelCatalog& catalog_;
    Mutex mutex_;
    std::unordered_map<uint64_t, Shader> shaders_;  // By hash.
    std::unordered_map<uint64_t, Module> modules_;  // By handle.
    std::unordered_map<const Kernel*, Naming> namings_;
    std::vector<const Kernel*> often_renamed_;
    uint32_t duplicates_ = 0;  // Own kernels beyond each shader's first.
    uint32_t shared_names_ = 0;
    uint64_t releases_ = 0;  // Of a shader's last pipeline.
    std::atomic<uint32_t> unused_ = 0;
};

}  // namespace vkpulse
