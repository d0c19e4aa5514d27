#include "tuning/tuned_device.h"

#include "api/allocator.h"
#include "api/chain.h"
#include "core/device.h"

namespace vkpulse::tuning {

constinit Immortal<HandleMap<CommandState*>> CommandState::by_handle;
constinit Immortal<HandleMap<TunedDevice*, 6>> TunedDevice::by_key;

CommandState::CommandState(TunedDevice& owner, VkCommandBuffer command_buffer)
    : device(owner), next(owner.next), handle(command_buffer), pushed(owner.tuning.file.push_words) {
    by_handle->set(handle, this);
}

TunedDevice::TunedDevice(Tuning& shared, VkDevice device, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                         Abilities abilities)
    : tuning(shared),
      handle(device),
      next(device, lookup, api_version, own_allocator()),
      is_tuned(abilities.is_tuned),
      abilities_(abilities) {}

std::optional<uint32_t> TunedDevice::find_module(const void* code, size_t size) const {
    if (!is_tuned) return std::nullopt;
    const auto& all = tuning.file.modules;
    const std::string_view bytes(static_cast<const char*>(code), size);
    const auto found = std::ranges::find(all, bytes, [](const auto& module) { return bytes_in(module); });
    return found != all.end() ? std::optional<uint32_t>(found - all.begin()) : std::nullopt;
}

void TunedDevice::add_module(VkShaderModule module, const VkShaderModuleCreateInfo& info) {
    if (const std::optional found = find_module(info.pCode, info.codeSize)) modules.set(module, found);
}

void TunedDevice::add(VkPipeline pipeline, const VkComputePipelineCreateInfo& info) {
    if (is_tuned) tuning.saw_shaders = true;
    const auto* code =
        find_in_chain<VkShaderModuleCreateInfo>(info.stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    const std::optional module = info.stage.module == VK_NULL_HANDLE && code != nullptr
                                     ? find_module(code->pCode, code->codeSize)
                                     : modules.get(info.stage.module);
    // With descriptor heaps there is no layout.
    if (!module || info.layout == VK_NULL_HANDLE) return;
    auto shader = std::make_unique<TunedShader>(handle, next, pipeline, info, Bindable{.pipeline = pipeline});
    if (const TunedShader* tuned = build(std::move(shader), *module)) pipelines.set(pipeline, tuned);
}

void TunedDevice::add(VkShaderEXT object, const VkShaderCreateInfoEXT& info) {
    if (info.stage != VK_SHADER_STAGE_COMPUTE_BIT) return;
    if (is_tuned) tuning.saw_shaders = true;
    const bool has_code = info.codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT;
    const std::optional module = has_code ? find_module(info.pCode, info.codeSize) : std::nullopt;
    if (!module || (info.flags & VK_SHADER_CREATE_DESCRIPTOR_HEAP_BIT_EXT) != 0) return;
    auto shader = std::make_unique<TunedShader>(handle, next, object, info, Bindable{.shader = object});
    if (const TunedShader* tuned = build(std::move(shader), *module)) shaders.set(object, tuned);
}

const TunedShader* TunedDevice::build(std::unique_ptr<TunedShader> shader, uint32_t module) {
    if (!shader->build(tuning, module, abilities_.controls_subgroups)) return nullptr;
    // Under the name that it had when it was tuned, `diff` finds it in a run without the tuning.
    for (const auto& [winner, tuned] : shader->built()) {
        if (!abilities_.is_profiled) break;
        const char* name = tuning.file.winners[winner].name.c_str();
        Device::of(handle).pipelines.name(VK_OBJECT_TYPE_PIPELINE, handle_bits(tuned->pipeline), name);
        Device::of(handle).pipelines.name(VK_OBJECT_TYPE_SHADER_EXT, handle_bits(tuned->shader), name);
    }
    const TunedShader* const built = shader.get();
    const std::scoped_lock lock(mutex_);
    tuned_.emplace(built, std::move(shader));
    return built;
}

void TunedDevice::remove(const TunedShader* shader) {
    if (shader == nullptr) return;
    std::unique_lock lock(mutex_);
    const auto removed = tuned_.extract(shader);
    lock.unlock();
}

void TunedDevice::add_command_buffers(VkCommandPool pool, std::span<const VkCommandBuffer> command_buffers) {
    const std::scoped_lock lock(mutex_);
    for (VkCommandBuffer each : command_buffers) pools_[pool].try_emplace(each, *this, each);
}

void TunedDevice::remove_command_buffers(VkCommandPool pool, std::span<const VkCommandBuffer> command_buffers) {
    const std::scoped_lock lock(mutex_);
    const auto found = pools_.find(pool);
    if (found == pools_.end()) return;
    for (VkCommandBuffer each : command_buffers) found->second.erase(each);
}

void TunedDevice::remove_pool(VkCommandPool pool) {
    const std::scoped_lock lock(mutex_);
    pools_.erase(pool);
}

void TunedDevice::note_applied(size_t winner) const {
    tuning.note_applied(winner);
    if (!abilities_.is_profiled) return;
    Device::of(handle).stream.notice("A tuning was applied. Tuned kernels have their own rows, grids and constants.");
}

void TunedDevice::check_command(std::string_view name) {
#define VKPULSE_KNOWN(command, ...) "vk" #command,
    static constexpr auto kKnown =
        std::to_array<const char*>({VKPULSE_RECORDED_COMMANDS(VKPULSE_KNOWN) VKPULSE_COMMAND_ALIASES(VKPULSE_KNOWN)});
#undef VKPULSE_KNOWN
    const auto begins_name = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::none_of(std::array{"vkCmdBind", "vkCmdPush", "vkCmdDispatch", "vkCmdExecute"}, begins_name) ||
        std::ranges::find(kKnown, name) != kKnown.end() || !is_tuned.exchange(false)) {
        return;
    }
    tuning.note_not_applied("the program can call " + std::string(name) + ", which is newer than this vkpulse");
}

}  // namespace vkpulse::tuning
