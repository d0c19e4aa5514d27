// What the layer keeps for the whole process. It is never destroyed: programs call Vulkan from exit handlers.
#pragma once

#include <sys/types.h>
#include <vulkan/vulkan_core.h>

#include <atomic>
#include <condition_variable>
#include <set>
#include <string>
#include <vector>

#include "common/guarded.h"
#include "common/mutex.h"
#include "common/sandbox.h"
#include "common/settings.h"
#include "common/thread.h"
#include "control/capture_request.h"
#include "control/link.h"
#include "control/replace_request.h"
#include "core/feature.h"
#include "core/timing/budget.h"
#include "output/stream.h"
#include "state/stored_modules.h"

namespace vkpulse {

class Device;

class Session final : public Target {
  public:
    // A forked child gets a session of its own.
    static Session& current();

    explicit Session(Settings given);

    Census cut(const std::function<void()>& at_cut) override;
    void set_timing(schema::TimingMode mode) override;
    [[nodiscard]] schema::TimingMode timing() const override { return budget.mode(); }
    CaptureRequest& captures() override { return capture_request; }
    ReplaceRequest& replacements() override { return replace_request; }
    ConfirmRequest* confirmations() override { return confirm_request; }

    // The layer's threads run while there is an instance. A program that has destroyed its last may need to be alone.
    void add_instance() noexcept;
    void remove_instance() noexcept;

    // Devices are polled by a thread, for the work that the program never waits for.
    void add_device(Device& device);
    void remove_device(Device& device);

    // Some programs destroy an instance and leave its devices; the loader then unloads their driver.
    static void remove_devices_of(VkInstance instance);

    // A vkCmd* newer than the layer, resolved through the instance, may be called on any device.
    void add_unknown_command(const char* name);

    [[nodiscard]] bool belongs_to_parent() const { return belongs_to_parent_; }
    // Unlike that, this also tells a child for which no handlers of fork have run.
    [[nodiscard]] bool is_of_this_process() const;

    const Settings settings;
    Stream stream;
    StoredModules modules;
    Sandbox sandbox{"/proc/self/status"};
    Budget budget;
    CaptureRequest capture_request;
    ReplaceRequest replace_request{Settings::allows_replacements()};
    ConfirmRequest* confirm_request = nullptr;  // A feature sets it before the link starts.
    Link link;
    bool takes_requests = false;  // A feature sets it if controllers' requests have to outlast an instance.
    FeatureStates<ProcessFeature> features;

  private:
    static void install_process_handlers();
    void remove_locked(Device& device);
    void time_each(bool needed);
    void start_threads();
    void stop_threads_if_unused();
    void run_polling_thread();
    bool check_process();
    void program_exits();
    void record_exit(int status);

    const pid_t process_;
    std::atomic<uint32_t> modes_used_ = 0;  // A bit for each.
    Mutex mutex_;
    std::vector<Device*> devices_;
    std::set<std::string> unknown_commands_;
    uint64_t batches_of_former_devices_ = 0;
    schema::TimingMode usual_timing_ = schema::TimingMode::Auto;
    std::condition_variable_any changed_;
    bool stops_polling_ = false;

    Mutex threads_mutex_;  // Before `mutex_`.
    Thread polling_thread_;
    size_t instances_ = 0;
    bool threads_started_ = false;

    std::atomic<bool> exiting_ = false;
    bool belongs_to_parent_ = false;
};

}  // namespace vkpulse
