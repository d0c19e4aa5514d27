// What the layer keeps for the whole process. It is never destroyed: programs call Vulkan from exit handlers.
#pragma once

#include <sys/types.h>
#include <vulkan/vulkan_core.h>

#include <atomic>
#include <condition_variable>
#include <set>
#include <string>
#include <vector>

#include "capture/desk.h"
#include "common/mutex.h"
#include "common/reserve.h"
#include "common/sandbox.h"
#include "common/settings.h"
#include "common/thread.h"
#include "frames/monitor.h"
#include "stream/link.h"
#include "stream/stream.h"
#include "swap/desk.h"
#include "timing/budget.h"

namespace vkpulse {

class Device;
class Trigger;

class Session final : public Target {
  public:
    // A forked child gets a session of its own.
    static Session& current();
    static void report_exception() noexcept;

    explicit Session(const Settings& settings);

    Census cut(const std::function<void()>& at_cut) override;
    void set_timing(schema::TimingMode mode) override;
    [[nodiscard]] schema::TimingMode timing() const override { return budget.mode(); }
    Desk& captures() override { return desk; }
    SwapDesk& swaps() override { return swap_desk; }

    // The layer's threads run while there is an instance. A program that has destroyed its last may need to be alone.
    void add_instance() noexcept;
    void remove_instance() noexcept;

    // Devices are tended by a thread, for the work that the program never waits for.
    void add_device(Device& device);
    void remove_device(Device& device);

    // Some programs destroy an instance and leave its devices; the loader then unloads their driver.
    static void remove_devices_of(VkInstance instance);

    // A vkCmd* newer than the layer, resolved through the instance, may be called on any device.
    void add_unknown_command(const char* name);

    [[nodiscard]] bool belongs_to_parent() const { return belongs_to_parent_; }
    // Unlike that, this also tells a child for which no handlers of fork have run.
    [[nodiscard]] bool is_of_this_process() const;

    Stream stream;
    Sandbox sandbox{"/proc/self/status"};
    Budget budget;
    Desk desk;
    SwapDesk swap_desk{Settings::allows_swaps()};
    Trigger* const trigger;  // Null unless captures are allowed.
    Link link;
    Monitor monitor;
    const std::string frame_label;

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

// Runs the layer's own work so that no exception reaches the program. False if it failed, which the trace then says.
template <typename Work>
[[gnu::always_inline]] inline bool guarded(const Work& work) noexcept {
    try {
        work();
        return true;
    } catch (...) {
        Session::report_exception();
        return false;
    }
}

// The same for work that the program's call cannot do without.
template <typename Work>
bool essential(const Work& work) noexcept {
    const MayUseReserve permit;
    return guarded(work);
}

}  // namespace vkpulse
