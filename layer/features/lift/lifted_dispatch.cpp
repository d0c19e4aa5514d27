#include "features/lift/lifted_dispatch.h"

#include <cstddef>

#include "core/tracking.h"
#include "features/lift/refusal.h"
#include "state/formats.h"

namespace vkpulse {
namespace {

// The controller knows whether the shader uses the resource, and so whether this matters.
const char* obstacle_of(const TrackedBuffer& buffer) {
    if (buffer.is_protected) return "a protected buffer";
    return (buffer.usage & VK_BUFFER_USAGE_TRANSFER_SRC_BIT) == 0 ? "an external buffer without TRANSFER_SRC usage"
                                                                  : nullptr;
}

std::string obstacle_of(const TrackedImageView& view, VkQueueFlags queue) {
    const VkImageCreateInfo& info = view.image->info;
    const VkImageAspectFlags aspect = view.range.aspectMask;
    if (view.extension != nullptr) return std::string("an image view with ") + view.extension;
    if (view.image->is_protected) return "a protected image";
    if (info.samples != VK_SAMPLE_COUNT_1_BIT) return "a multisampled image";
    if (info.imageType == VK_IMAGE_TYPE_3D && view.type != VK_IMAGE_VIEW_TYPE_3D) return "a 2D view of a 3D image";
    if ((info.usage & VK_IMAGE_USAGE_TRANSFER_SRC_BIT) == 0)
        return "an image to which TRANSFER_SRC usage cannot be added: a swapchain's, an external one, or by its format";
    if ((aspect & (VK_IMAGE_ASPECT_DEPTH_BIT | VK_IMAGE_ASPECT_STENCIL_BIT)) != 0 &&
        (queue & VK_QUEUE_GRAPHICS_BIT) == 0)
        return "a depth or stencil image on a queue without graphics";
    const bool has_planes = format_name(info.format).find("PLANE") != std::string_view::npos;
    if (!std::has_single_bit(aspect) || region_bytes(info.format, aspect, {1, 1, 1}) == 0 ||
        (has_planes && aspect == VK_IMAGE_ASPECT_COLOR_BIT)) {
        return "an image of the format " + std::string(format_name(info.format));
    }
    return {};
}

void add_sampler(const TrackedSampler& sampler, JsonObject& facts) {
    // The members from magFilter on, which are all of 4 bytes.
    constexpr size_t kFirst = offsetof(VkSamplerCreateInfo, magFilter);
    constexpr size_t kEnd = offsetof(VkSamplerCreateInfo, unnormalizedCoordinates) + sizeof(VkBool32);
    facts.add_bytes("sampler", {reinterpret_cast<const char*>(&sampler.info) + kFirst, kEnd - kFirst});
    facts.add("reduction", sampler.reduction);
    if (sampler.extension != nullptr) facts.add_bytes("obstacle", std::string("a sampler with ") + sampler.extension);
}

}  // namespace

LiftedDispatch::LiftedDispatch(const Queue& queue, QueueReader& reader, const ImageLayouts& layouts,
                               const LoggedDispatch& dispatch)
    : queue_(queue),
      reader_(reader),
      dispatch_(dispatch),
      file_(queue.device.session.settings.capture_folder),
      contents_(reader, file_, layouts,
                dispatch.use->uses_addresses ? Tracking::of(queue.device).resources.addressable()
                                             : std::vector<std::shared_ptr<const TrackedBuffer>>{}) {
    // Until here, work that waits on the queue may still have had its descriptors updated.
    reader_.wait();
    add_grid();
    add_pipeline();

    JsonList bindings;
    const auto is_used = [&](uint32_t set, uint32_t binding) {
        return dispatch.use->bindings.contains({set, binding});
    };
    const auto read_range = [this](const BufferRange& range, std::byte* bytes) { return read(range, bytes); };
    for (const auto& binding : Tracking::of(queue.device).descriptors.resolve(dispatch.bindings, is_used, read_range))
        bindings.add(save(binding));
    facts_.add_json("bindings", bindings.text());

    JsonList addressed;
    while (const std::shared_ptr buffer = contents_.next_addressed()) {
        JsonObject facts;
        save({buffer, 0, buffer->size}, facts);
        addressed.add(facts.add("address", buffer->address).text());
    }
    facts_.add_json("addressed", addressed.text());
}

void LiftedDispatch::finish() {
    contents_.save_changes();
    file_.end_entry(facts_.add_json("pieces", contents_.describe()).text());
}

bool LiftedDispatch::read(const BufferRange& range, std::byte* bytes) {
    if (!range.buffer) return false;
    if (obstacle_of(*range.buffer) != nullptr) return false;
    for (VkDeviceSize done = 0; done < range.size; done += QueueReader::kMostBytes) {
        const std::string_view piece =
            reader_.read({range.buffer, range.offset + done, std::min(range.size - done, QueueReader::kMostBytes)});
        if (piece.empty()) return false;
        std::memcpy(bytes + done, piece.data(), piece.size());
    }
    return true;
}

void LiftedDispatch::add_grid() {
    Grid grid = dispatch_.grid;
    if (grid == Recording::kIndirect && !read(dispatch_.indirect, reinterpret_cast<std::byte*>(grid.data())))
        throw LiftRefusal("its grid is in an external buffer without TRANSFER_SRC usage. Give the buffer that usage");
    const auto& [x, y, z] = dispatch_.base_group;
    facts_.add("variant", dispatch_.variant->id).add_numbers("groups", {grid[0], grid[1], grid[2]});
    facts_.add_numbers("base_group", {x, y, z}).add("queue_flags", queue_.flags());
}

void LiftedDispatch::add_pipeline() {
    const SavedCreateInfo& pipeline = *dispatch_.pipeline;
    const Capabilities& device = queue_.device.capabilities;
    size_t declared = 0;
    for (const VkPushConstantRange& range : dispatch_.bindings.layout->push_ranges)
        declared = std::max<size_t>(declared, range.offset + range.size);
    const std::string_view pushed = std::string_view(dispatch_.push_constants).substr(0, declared);
    contents_.look_for_addresses(pushed);
    contents_.look_for_addresses(bytes_in(pipeline.constant_values));

    facts_.add_bytes("device", device.name).add_bytes("push_constants", pushed);
    if (pipeline.original.shader != VK_NULL_HANDLE) {
        facts_.add("shader_flags", pipeline.flags);
    } else {
        facts_.add("stage_flags", pipeline.stage_flags);
    }
    if (pipeline.subgroup_size) facts_.add("subgroup_size", pipeline.subgroup_size->requiredSubgroupSize);
    VkPipelineRobustnessCreateInfo own{};
    if (pipeline.robustness) own = *pipeline.robustness;
    const auto behaviour = [](uint32_t of_pipeline, uint32_t of_device) {
        return of_pipeline != 0 ? of_pipeline : of_device;
    };
    facts_.add("buffer_robustness", std::max(behaviour(own.storageBuffers, device.buffer_robustness),
                                             behaviour(own.uniformBuffers, device.buffer_robustness)));
    facts_.add("image_robustness", behaviour(own.images, device.image_robustness));
}

std::string LiftedDispatch::save(const ResolvedBinding& binding) {
    JsonList elements;
    for (size_t i = 0; i < binding.elements.size(); ++i) {
        const Descriptor& descriptor = binding.elements[i];
        if (descriptor.state == Descriptor::State::Unwritten) continue;
        JsonObject facts;
        facts.add("index", i).add("type", descriptor.type);
        if (descriptor.state == Descriptor::State::Opaque)
            facts.add_bytes("obstacle", "an object that vkpulse does not follow");
        if (descriptor.sampler) add_sampler(*descriptor.sampler, facts);
        if (descriptor.range.buffer)
            save(descriptor.range, facts.add_bytes("format", format_name(descriptor.texel_format)));
        if (descriptor.view) save(descriptor, binding.count > 1, facts);
        elements.add(facts.text());
    }
    contents_.look_for_addresses(binding.inline_bytes);
    JsonObject facts;
    facts.add("set", binding.set).add("number", binding.binding).add("type", binding.layout->type);
    facts.add("count", binding.count).add("known", binding.known ? 1 : 0).add_bytes("data", binding.inline_bytes);
    return facts.add_json("elements", elements.text()).text();
}

void LiftedDispatch::save(const BufferRange& range, JsonObject& facts) {
    const MemoryPlace place(range);
    facts.add("space", place.space).add("start", place.start).add("size", range.size);
    if (range.buffer->memory) facts.add("memory_flags", range.buffer->memory->properties);
    if (const char* obstacle = obstacle_of(*range.buffer)) {
        facts.add_bytes("obstacle", obstacle);
    } else {
        contents_.save(range);
    }
}

void LiftedDispatch::save(const Descriptor& image, bool in_array, JsonObject& facts) {
    const TrackedImageView& view = *image.view;
    std::string obstacle = obstacle_of(view, queue_.flags());
    // A copy from this layout needs no transition, so to assume it does no harm.
    const bool assumes = !in_array && image.layout == VK_IMAGE_LAYOUT_GENERAL;
    const std::optional assumed = assumes ? std::optional(image.layout) : std::nullopt;
    // An array may hold an image whose memory now belongs to another resource, which a transition would spoil.
    const bool may_transition = !in_array || !Tracking::of(queue_.device).resources.is_aliased(*view.image);
    // It may also hold images that nothing has written yet.
    if (obstacle.empty() && !contents_.save(view, queue_.family_index(), assumed, may_transition) && !in_array)
        obstacle = "an image that was never given a layout for shaders, or belongs to another queue family";
    if (!obstacle.empty()) facts.add_bytes("obstacle", obstacle);

    const auto [width, height, depth] = aspect_extent(*view.image, view.range.aspectMask);
    const auto [r, g, b, a] = view.components;
    JsonObject own;
    own.add_bytes("image_format", format_name(view.image->info.format)).add("image_type", view.image->info.imageType);
    own.add_numbers("extent", {width, height, depth}).add("type", view.type).add("aspect", view.range.aspectMask);
    own.add("first_level", view.range.baseMipLevel).add("levels", view.range.levelCount);
    own.add("first_layer", view.range.baseArrayLayer).add("layers", view.range.layerCount);
    own.add_numbers("swizzle", {static_cast<uint32_t>(r), static_cast<uint32_t>(g), static_cast<uint32_t>(b),
                                static_cast<uint32_t>(a)});
    facts.add("space", view.image->id).add_bytes("format", format_name(view.format)).add_json("view", own.text());
}

}  // namespace vkpulse
