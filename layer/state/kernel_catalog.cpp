#include "state/kernel_catalog.h"

#include <algorithm>

#include "state/formats.h"
#include "state/shader_symbols.h"

namespace vkpulse {
namespace {

// Labels with a frame number, or a window that is being resized, would make passes without end.
constexpr uint32_t kMaxLabelledPasses = 1024;
constexpr uint32_t kMaxSizedPasses = 2048;

// Sorted by constant id, each with its size: the same values give the same bytes however they were laid out.
std::string specialization_values(const VkSpecializationInfo* info) {
    if (info == nullptr || info->mapEntryCount == 0) return {};
    std::vector entries(info->pMapEntries, info->pMapEntries + info->mapEntryCount);
    std::ranges::sort(entries, {}, &VkSpecializationMapEntry::constantID);
    std::string values;
    for (const VkSpecializationMapEntry& entry : entries) {
        if (entry.offset + entry.size > info->dataSize) continue;
        values +=
            fields({bytes_of(entry.constantID), {static_cast<const char*>(info->pData) + entry.offset, entry.size}});
    }
    return values;
}

std::string shader_fields(const KernelSource& source) {
    if (source.graphics == nullptr) return fields({source.entry_point, specialization_values(source.specialization)});
    const ShaderStage& main = source.graphics->main_stage();
    return fields({main.entry_point, main.specialization, "", ""}) + source.graphics->serialised();
}

}  // namespace

uint64_t KernelCatalog::add_module(const void* code, size_t size) {
    const uint64_t hash = hash_bytes(code, size);
    if (!modules_.add(hash)) return hash;
    stream_.write(schema::Module{hash}, {static_cast<const char*>(code), size});
    const auto symbol = symbol_of_shader({static_cast<const uint32_t*>(code), size / sizeof(uint32_t)});
    if (!symbol.empty())
        stream_.write(schema::Name{.hash = hash, .source = static_cast<uint64_t>(schema::NameSource::Symbol)}, symbol);
    return hash;
}

uint64_t KernelCatalog::hash_of(const KernelSource& source) {
    return combine(combine(source.module, source.other_stages), hash_text(shader_fields(source)));
}

KernelDefinition KernelCatalog::definition_of(const KernelSource& source) {
    return {{.hash = hash_of(source), .module = source.module, .kind = static_cast<uint32_t>(source.kind)},
            shader_fields(source)};
}

ShaderStage KernelCatalog::stage_of(const KernelSource& source, VkShaderStageFlagBits stage) {
    return {stage, source.module, std::string(source.entry_point), specialization_values(source.specialization)};
}

Kernel& KernelCatalog::command(std::string_view title, schema::KernelKind kind) {
    const uint64_t hash = hash_text(title);
    if (Kernel* known = by_hash_.get(hash)) return *known;
    return add_once({{.hash = hash, .kind = static_cast<uint32_t>(kind)}, fields({"", "", title})});
}

Kernel& KernelCatalog::pass(const Attachments& attachments, VkExtent2D extent, std::string_view label) {
    const auto hash = [&] {
        return combine(combine(hash_text(bytes_of(attachments)), hash_text(bytes_of(extent))), hash_text(label));
    };
    if (Kernel* known = by_hash_.get(hash())) return *known;
    if (passes_ >= kMaxLabelledPasses && !label.empty()) {
        label = {};
        if (!dropped_labels_.exchange(true))
            stream_.notice(
                "The program has over 1,024 distinct render passes. Later ones are not told apart by label.");
    }
    if (passes_ >= kMaxSizedPasses && by_hash_.get(hash()) == nullptr) {
        extent = {};
        if (!dropped_extents_.exchange(true))
            stream_.notice(
                "The program has over 2,048 distinct render passes. Later ones are not told apart by extent.");
    }
    if (Kernel* known = by_hash_.get(hash())) return *known;

    ++passes_;
    std::string formats;
    for (const VkFormat format : attachments.formats) {
        if (format != VK_FORMAT_UNDEFINED) formats.append(formats.empty() ? "" : " ").append(format_name(format));
    }
    return add_once({{.hash = hash(),
                      .kind = static_cast<uint32_t>(schema::KernelKind::Pass),
                      .width = extent.width,
                      .height = extent.height,
                      .views = attachments.views},
                     fields({"", "", label, formats})});
}

Kernel& KernelCatalog::add(const KernelDefinition& definition) {
    const std::scoped_lock lock(mutex_);
    return add_under_lock(definition);
}

void KernelCatalog::forget(const KernelHashes& hashes) {
    const std::scoped_lock lock(mutex_);
    for (const uint64_t hash : hashes) by_hash_.take(hash);
    for (std::unique_ptr<Kernel>& kernel : kernels_) {
        if (!hashes.contains(kernel->hash)) continue;
        kernel->unlist_variants();
        kernel.reset();
    }
    std::erase(kernels_, nullptr);
}

Kernel& KernelCatalog::add_once(const KernelDefinition& definition) {
    const std::scoped_lock lock(mutex_);
    Kernel* known = by_hash_.get(definition.record.hash);
    return known != nullptr ? *known : add_under_lock(definition);
}

Kernel& KernelCatalog::add_under_lock(const KernelDefinition& definition) {
    schema::Kernel record = definition.record;
    Kernel& kernel = *kernels_.emplace_back(std::make_unique<Kernel>(stream_, variants_, record.hash));
    record.id = kernel.id;
    record.device = device_;
    stream_.write(record, definition.tail);
    if (by_hash_.get(record.hash) == nullptr) by_hash_.set(record.hash, &kernel);
    return kernel;
}

}  // namespace vkpulse
