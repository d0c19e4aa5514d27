// What tuning keeps for one VkDevice and its command buffers.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "api/interface.h"
#include "common/handle_map.h"
#include "core/hook.h"
#include "tuning/tuned_shader.h"

namespace vkpulse::tuning {

class TunedDevice;

// The driver gets a pipeline that has winners only once a command needs it, and a winner stays bound until then.
// So tuning adds binds only where tuned and untuned dispatches of one pipeline alternate.
struct CommandState {
    static CommandState& of(VkCommandBuffer command_buffer) { return by_handle->at(command_buffer); }
    static constinit Immortal<HandleMap<CommandState*>> by_handle;

    CommandState(TunedDevice& owner, VkCommandBuffer command_buffer);
    ~CommandState() { by_handle->take(handle); }
    CommandState(const CommandState&) = delete;
    CommandState& operator=(const CommandState&) = delete;

    TunedDevice& device;
    const DeviceTable& next;
    const VkCommandBuffer handle;
    const TunedShader* bound = nullptr;  // By the program; null if that has no winners.
    Bindable owed;                       // The same, while the driver has something else.
    const Outcome* in_place = nullptr;   // Of the winner that the driver has.
    std::vector<uint32_t> pushed;
};

class TunedDevice {
  public:
    static TunedDevice& of(VkDevice handle) { return by_key->at(loader::dispatch_key(handle)); }
    static constinit Immortal<HandleMap<TunedDevice*, 6>> by_key;

    struct Abilities {
        bool is_tuned = false;  // The file is for this device.
        bool controls_subgroups = false;
        bool is_profiled = false;
    };

    TunedDevice(Tuning& shared, VkDevice device, PFN_vkGetDeviceProcAddr lookup, uint32_t api_version,
                Abilities abilities);

    void add_module(VkShaderModule module, const VkShaderModuleCreateInfo& info);
    void add(VkPipeline pipeline, const VkComputePipelineCreateInfo& info);
    void add(VkShaderEXT object, const VkShaderCreateInfoEXT& info);
    void remove(const TunedShader* shader);

    void add_command_buffers(VkCommandPool pool, std::span<const VkCommandBuffer> command_buffers);
    void remove_command_buffers(VkCommandPool pool, std::span<const VkCommandBuffer> command_buffers);
    void remove_pool(VkCommandPool pool);

    // For a winner's first dispatch.
    void note_applied(size_t winner) const;

    // One that binds, pushes or dispatches would do so unseen.
    void check_command(std::string_view name);

    Tuning& tuning;
    const VkDevice handle;
    const DeviceTable next;
    std::atomic<bool> is_tuned;

    HandleMap<std::optional<uint32_t>, 8> modules;  // Their places in the file.
    HandleMap<const TunedShader*, 8> pipelines;
    HandleMap<const TunedShader*, 8> shaders;

  private:
    [[nodiscard]] std::optional<uint32_t> find_module(const void* code, size_t size) const;
    const TunedShader* build(std::unique_ptr<TunedShader> shader, uint32_t module);

    const Abilities abilities_;
    Mutex mutex_;
    std::unordered_map<const TunedShader*, std::unique_ptr<TunedShader>> tuned_;
    std::map<VkCommandPool, std::unordered_map<VkCommandBuffer, CommandState>> pools_;
};

Hooks device_hooks();

}  // namespace vkpulse::tuning
