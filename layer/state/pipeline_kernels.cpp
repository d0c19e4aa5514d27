#include "state/pipeline_kernels.h"

#include "common/kernel_identity.h"

namespace vkpulse {
namespace {

using schema::NameSource;

constexpr uint32_t kMostOwnKernelsOfShader = 256;
constexpr uint32_t kMostDuplicates = 4096;
constexpr uint32_t kMostRepeats = 2;
constexpr size_t kMostSharedNamesOfShader = 1024;
constexpr uint32_t kMostSharedNames = 4096;
constexpr uint32_t kMostKeptChanges = 16;

constexpr std::string_view kOtherNames = "(other names)";

}  // namespace

Kernel& PipelineKernels::add(const KernelSource& source) {
    KernelDefinition definition = KernelCatalog::definition_of(source);
    const uint64_t hash = definition.record.hash;
    const std::scoped_lock lock(mutex_);
    Shader& shader = shaders_.try_emplace(hash, Shader{.definition = std::move(definition)}).first->second;
    if (shader.pipelines++ == 0 && shader.unused_since != 0) --unused_;
    Module* module = source.stage_name.empty() && source.module_handle != 0 ? &modules_[source.module_handle] : nullptr;
    const Names names{"",
                      module != nullptr ? module->name : std::string(source.stage_name.substr(0, kLongestKernelName))};

    if (!has_room_for_own_kernel(shader)) return shared_kernel(shader, names);
    Kernel& kernel = add_kernel(shader, names, false);
    if (shader.own_kernels++ > 0) ++duplicates_;
    if (module != nullptr) module->kernels.push_back(&kernel);
    return kernel;
}

Kernel& PipelineKernels::rename(Kernel& kernel, std::string_view name) {
    name = name.substr(0, kLongestKernelName);
    const std::scoped_lock lock(mutex_);
    const Naming& naming = namings_.at(&kernel);
    const bool is_late = kernel.was_recorded() && name != naming.names[0];
    naming.shader->renamed_after_recording |= is_late;
    if (!naming.shared) {
        set_name(kernel, NameSource::Pipeline, name);
        return kernel;
    }
    if (is_late) {
        stream_.notice(
            "The program made too many pipelines of one shader to follow each. Where one of the later ones was "
            "renamed, the work that was recorded before stays under its earlier name.");
    }
    return shared_kernel(*naming.shader, {std::string(name), naming.names[1]});
}

std::string PipelineKernels::name_of(const Kernel& kernel) {
    const std::scoped_lock lock(mutex_);
    const Names& names = namings_.at(&kernel).names;
    return names[names[0].empty() ? 1 : 0];
}

void PipelineKernels::release(const Kernel& kernel) {
    const std::scoped_lock lock(mutex_);
    const Naming& naming = namings_.at(&kernel);
    Shader& shader = *naming.shader;
    if (--shader.pipelines == 0) {
        shader.unused_since = ++releases_;
        ++unused_;
    }
    if (!naming.shared && !shader.final_identities.insert(kernel.identity).second) ++shader.repeats;
}

KernelHashes PipelineKernels::forget_unused(Totals& totals) {
    const std::scoped_lock lock(mutex_);
    KernelHashes hashes;
    for (const auto& [hash, shader] : shaders_) {
        if (shader.pipelines == 0 && shader.unused_since + kKeptUnused <= releases_) hashes.insert(hash);
    }
    totals.forget(hashes);

    // Nothing can fail from here on.
    const auto is_forgotten = [&](const Kernel* kernel) { return hashes.contains(kernel->hash); };
    std::erase_if(namings_, [&](const auto& entry) { return is_forgotten(entry.first); });
    std::erase_if(often_renamed_, is_forgotten);
    for (auto& [handle, module] : modules_) std::erase_if(module.kernels, is_forgotten);
    for (const uint64_t hash : hashes) {
        const auto shader = shaders_.extract(hash);
        duplicates_ -= shader.mapped().own_kernels - 1;
        shared_names_ -= shader.mapped().shared_names;
        --unused_;
    }
    catalog_.forget(hashes);
    return hashes;
}

void PipelineKernels::rename_module(uint64_t handle, std::string_view name) {
    const std::scoped_lock lock(mutex_);
    Module& module = modules_[handle];
    module.name = name.substr(0, kLongestKernelName);
    for (Kernel* kernel : module.kernels) set_name(*kernel, NameSource::Module, module.name);
}

void PipelineKernels::forget_module(uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    modules_.erase(handle);
}

void PipelineKernels::add_unkept_names(Chunk& chunk) {
    const std::scoped_lock lock(mutex_);
    for (const Kernel* kernel : often_renamed_) {
        const Naming& naming = namings_.at(kernel);
        chunk.add(record_of(*kernel, *naming.shader, NameSource::Pipeline), naming.names[0]);
        chunk.add(record_of(*kernel, *naming.shader, NameSource::Module), naming.names[1]);
    }
}

bool PipelineKernels::has_room_for_own_kernel(const Shader& shader) const {
    if (shader.own_kernels == 0) return true;
    // A program that makes the same pipeline again and again, and names it first, gains nothing from more kernels.
    if (shader.repeats >= kMostRepeats && !shader.renamed_after_recording) return false;
    return shader.own_kernels < kMostOwnKernelsOfShader && duplicates_ < kMostDuplicates;
}

Kernel& PipelineKernels::add_kernel(Shader& shader, const Names& names, bool shared) {
    Kernel& kernel = catalog_.add(shader.definition);
    namings_[&kernel] = {.shader = &shader, .shared = shared};
    set_name(kernel, NameSource::Pipeline, names[0]);
    set_name(kernel, NameSource::Module, names[1]);
    return kernel;
}

Kernel& PipelineKernels::shared_kernel(Shader& shader, Names names) {
    const auto identity = [&] { return kernel_identity(shader.definition.record.hash, names[0], names[1]); };
    const bool is_named = names != Names{};
    const bool is_full = shader.shared_kernels.size() > kMostSharedNamesOfShader || shared_names_ >= kMostSharedNames;
    if (is_named && is_full && !shader.shared_kernels.contains(identity())) {
        names = {std::string(kOtherNames), ""};
        stream_.notice(
            "The program gave its pipelines too many names to keep each apart. The later ones are counted together, "
            "as '(other names)' for each shader.");
    }
    Kernel*& kernel = shader.shared_kernels[identity()];
    if (kernel == nullptr) {
        kernel = &add_kernel(shader, names, true);
        shared_names_ += is_named ? 1 : 0;
        shader.shared_names += is_named ? 1 : 0;
    }
    return *kernel;
}

void PipelineKernels::set_name(Kernel& kernel, NameSource source, std::string_view name) {
    Naming& naming = namings_.at(&kernel);
    std::string& current = naming.names[static_cast<size_t>(source)];
    if (current == name) return;
    current = name;
    kernel.identity = kernel_identity(kernel.hash, naming.names[0], naming.names[1]);

    // A name with a frame number in it would use up the room for definitions.
    if (naming.changes == kMostKeptChanges) often_renamed_.push_back(&kernel);
    if (naming.changes <= kMostKeptChanges) ++naming.changes;
    const schema::Name record = record_of(kernel, *naming.shader, source);
    naming.changes <= kMostKeptChanges ? stream_.write(record, name) : stream_.write_unkept(record, name);
}

schema::Name PipelineKernels::record_of(const Kernel& kernel, const Shader& shader, NameSource source) {
    return {.hash = source == NameSource::Module ? shader.definition.record.module : kernel.hash,
            .source = static_cast<uint64_t>(source),
            .kernel = kernel.id};
}

}  // namespace vkpulse
