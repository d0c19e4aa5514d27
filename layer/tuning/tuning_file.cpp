#include "tuning/tuning_file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "common/spirv.h"
#include "format/chunk.h"

namespace vkpulse::tuning {
namespace {

constexpr std::string_view kSignature = "VKTUNED\x1a";
constexpr uint32_t kFormat = 1;
constexpr uint32_t kMostPushWords = 1024;
constexpr uint32_t kStageFlags = VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT |
                                 VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

// What a file may be instead, by its first bytes.
constexpr auto kOtherFiles = std::to_array<std::pair<std::string_view, const char*>>({
    {"\xef\xbb\xbfVKTUNED", "was saved as text, which ruins it"},
    {"\xff\xfeV", "was saved as text, which ruins it"},
    {"\x1f\x8b", "is compressed"},
    {"\xfd\x37zXZ", "is compressed"},
    {"\x28\xb5\x2f\xfd", "is compressed"},
    {"PK\x03\x04", "is a snapshot or another zip archive"},
    {"VKPULSE\x1a", "is a trace"},
    {"{", "is JSON, where the file that 'vkpulse tune -o' writes is needed"},
    {"version https://git-lfs", "is a Git LFS pointer, whose content was not fetched"},
});

std::string foreign(std::string_view bytes) {
    std::string refusal = "is no tuning file";
    if (bytes.empty()) return refusal + ": it is empty";
    for (const auto& [start, cause] : kOtherFiles) {
        if (bytes.starts_with(start)) return refusal + ": it " + cause;
    }
    return refusal;
}

struct Damage : std::runtime_error {
    using runtime_error::runtime_error;
};

void require(bool holds, const char* cause = "its contents make no sense") {
    if (!holds) throw Damage(cause);
}

template <typename T>
T take(std::string_view& bytes) {
    require(bytes.size() >= sizeof(T));
    const T value = read_as<T>(bytes);
    bytes.remove_prefix(sizeof(T));
    return value;
}

std::string_view whole_field(std::string_view& bytes) {
    std::string_view rest = bytes;
    const auto size = take<uint32_t>(rest);
    require(size <= rest.size());
    return take_field(bytes);
}

template <typename T>
T field_as(std::string_view& bytes) {
    const std::string_view field = whole_field(bytes);
    require(field.size() == sizeof(T));
    return read_as<T>(field);
}

std::vector<uint32_t> read_module(std::string_view bytes) {
    std::vector<uint32_t> code(bytes.size() / sizeof(uint32_t));
    require(bytes.size() % sizeof(uint32_t) == 0 && code.size() >= spirv::kHeaderWords);
    std::memcpy(code.data(), bytes.data(), bytes.size());
    require(code[0] == spirv::kMagic);
    return code;
}

Shader read_shader(std::string_view bytes, const TuningFile& file) {
    const auto [module, subgroup_size, stage_flags] = field_as<std::array<uint32_t, 3>>(bytes);
    require(module < file.modules.size() && std::popcount(subgroup_size) <= 1 && stage_flags <= kStageFlags);
    Shader shader{module, subgroup_size, stage_flags, std::string(whole_field(bytes))};
    while (!bytes.empty()) {
        std::string_view value = whole_field(bytes);
        const auto id = take<uint32_t>(value);
        require(shader.constants.empty() || shader.constants.back().constantID < id);
        // Some drivers read each value in place, as its own type.
        const size_t offset = (shader.constant_values.size() + 7) / 8 * 8;
        shader.constants.push_back({id, static_cast<uint32_t>(offset), value.size()});
        shader.constant_values.resize(offset + value.size());
        if (!value.empty()) std::memcpy(&shader.constant_values[offset], value.data(), value.size());
    }
    return shader;
}

Shape read_shape(std::string_view bytes, TuningFile& file) {
    Shape shape{take<Groups>(bytes), take<Groups>(bytes), take<Groups>(bytes)};
    while (!bytes.empty()) {
        const uint32_t index = shape.pushed.emplace_back(take<Shape::Word>(bytes)).index;
        require(index < kMostPushWords);
        file.push_words = std::max(file.push_words, index + 1);
    }
    return shape;
}

TuningFile read_body(std::string_view bytes) {
    TuningFile file{.device = field_as<DeviceId>(bytes), .device_name = std::string(whole_field(bytes))};
    for (std::string_view modules = whole_field(bytes); !modules.empty();)
        file.modules.push_back(read_module(whole_field(modules)));
    while (!bytes.empty()) {
        std::string_view parts = whole_field(bytes);
        Winner winner{std::string(whole_field(parts)), read_shader(whole_field(parts), file),
                      read_shader(whole_field(parts), file)};
        while (!parts.empty()) winner.shapes.push_back(read_shape(whole_field(parts), file));
        file.winners.push_back(std::move(winner));
    }
    return file;
}

}  // namespace

TuningFile TuningFile::decode(std::string_view bytes) try {
    if (!bytes.starts_with(kSignature)) return {.refusal = foreign(bytes)};
    require(bytes.size() >= kSignature.size() + 8 && bytes.size() <= kMostFileBytes, "it has the wrong size");
    bytes.remove_prefix(kSignature.size());
    const auto [format, checksum] = take<std::array<uint32_t, 2>>(bytes);
    if (format != kFormat) {
        return {.refusal = "has format " + std::to_string(format) + ", and this vkpulse reads format " +
                           std::to_string(kFormat)};
    }
    require(crc32(bytes) == checksum, "it has the wrong checksum, as after a partial copy or one in text mode");
    return read_body(bytes);
} catch (const Damage& damage) {
    return {.refusal = std::string("is damaged: ") + damage.what()};
}

}  // namespace vkpulse::tuning
