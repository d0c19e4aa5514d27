#include "tuning/tuned_shader.h"

#include <numeric>

namespace vkpulse::tuning {
namespace {

// A shader object has a stage's two flags among its own, one bit higher.
constexpr uint32_t kSubgroupFlags =
    VK_SHADER_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT_EXT | VK_SHADER_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;

bool is_made_from(const SavedCreateInfo& saved, const Shader& shader) {
    const bool is_object = saved.original.shader != VK_NULL_HANDLE;
    const auto has_constant = [&](const VkSpecializationMapEntry& wanted) {
        const auto own = std::ranges::find(saved.constants, wanted.constantID, &VkSpecializationMapEntry::constantID);
        return own != saved.constants.end() && own->offset + own->size <= saved.constant_values.size() &&
               std::ranges::equal(std::span(saved.constant_values).subspan(own->offset, own->size),
                                  std::span(shader.constant_values).subspan(wanted.offset, wanted.size));
    };
    return saved.entry_point == shader.entry_point &&
           (is_object ? (saved.flags & kSubgroupFlags) >> 1 : saved.stage_flags) == shader.stage_flags &&
           (saved.subgroup_size ? saved.subgroup_size->requiredSubgroupSize : 0) == shader.subgroup_size &&
           saved.constants.size() == shader.constants.size() && std::ranges::all_of(shader.constants, has_constant);
}

SavedCreateInfo made_from(SavedCreateInfo saved, const Shader& shader) {
    saved.constants = shader.constants;
    saved.constant_values = shader.constant_values;
    saved.stage_flags = shader.stage_flags;
    if (saved.original.shader != VK_NULL_HANDLE)
        saved.flags = (saved.flags & ~kSubgroupFlags) | shader.stage_flags << 1;
    saved.subgroup_size.reset();
    if (shader.subgroup_size != 0) {
        saved.subgroup_size = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
                               shader.subgroup_size};
    }
    return saved;
}

}  // namespace

bool TunedShader::build(Tuning& tuning, uint32_t module, bool controls_subgroups) {
    const std::shared_ptr saved = create_infos_.of(original);
    for (size_t i = 0; i < tuning.file.winners.size(); ++i) {
        const Winner& winner = tuning.file.winners[i];
        if (winner.original.module != module || !is_made_from(*saved, winner.original)) continue;
        if (!saved->obstacle.empty()) {
            tuning.note_obstacle(i, saved->obstacle);
        } else if (changes_subgroups(winner) && !controls_subgroups) {
            tuning.note_obstacle(i, "the program's device cannot be given a choice of subgroup sizes");
        } else if (const Shared<Bindable> tuned =
                       create_infos_.build(made_from(*saved, winner.tuned), tuning.file.modules[winner.tuned.module],
                                           winner.tuned.entry_point)) {
            built_.emplace_back(i, tuned);
            tuning.outcomes[i].built = true;
            for (const Shape& shape : winner.shapes)
                choices_.push_back(
                    {shape.groups, shape.base_group, shape.tuned_groups, shape.pushed, *tuned, &tuning.outcomes[i], i});
        } else {
            tuning.note_obstacle(i, "the driver refused to compile it");
        }
    }
    if (!choices_.empty()) index_choices();
    return !choices_.empty();
}

void TunedShader::index_choices() {
    const auto word_of = [](const Choice& choice, uint32_t index) {
        const auto found = std::ranges::find(choice.pushed, index, &Shape::Word::index);
        return found != choice.pushed.end() ? std::optional(found->value) : std::nullopt;
    };
    for (const Shape::Word& word : choices_.front().pushed) {
        const auto compares = [&](const Choice& each) { return word_of(each, word.index).has_value(); };
        const auto differs = [&](const Choice& each) { return word_of(each, word.index) != word.value; };
        if (std::ranges::all_of(choices_, compares) && std::ranges::any_of(choices_, differs))
            telling_words_.push_back(word.index);
    }
    const int bits = static_cast<int>(std::bit_width(choices_.size())) + 1;
    shift_ = 64 - bits;
    const auto bucket = [&](const Choice& each) {
        return bucket_of(each.groups, [&](uint32_t index) { return word_of(each, index).value_or(0); });
    };
    std::ranges::stable_sort(choices_, {}, bucket);
    starts_.resize((size_t{1} << bits) + 1);
    for (const Choice& each : choices_) ++starts_[bucket(each) + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

}  // namespace vkpulse::tuning
