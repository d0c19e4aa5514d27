// What the trigger needs from a capture tool. Each tool is one file, and one line in tools.cpp.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/interface.h"
#include "control/capture_request.h"

namespace vkpulse {

class Device;
struct Capabilities;
struct Variant;

// The submit that is to be captured.
struct Site {
    Device* device;
    VkQueue queue;
    std::string stem;   // A path without a suffix, in a private folder. The finished file's path starts with it.
    std::string title;  // Names the chosen dispatch.
    bool may_block;     // The device has work that may wait for something the program does only later.
    bool several;       // The order goes on to other dispatches, until the device closes.
};

enum class Moment : uint8_t {
    Submitted,  // The captured submit's down-call has returned.
    Waited,     // The program has waited successfully.
    Resumed,    // The program is about to submit again.
    Presented,  // A present's down-call has returned.
    Closing,    // The device or the process is ending, or the submit failed: the last call.
};

// What a capture holds.
enum class Extent : uint8_t {
    Span,        // Every submit from `begin` to the outcome. To begin waits for the device.
    Submit,      // The chosen submit alone, whenever it runs.
    NextFrame,   // The frame after that of the chosen submit.
    Dispatches,  // The chosen dispatches alone. The down-call waits for all that precedes them.
};

// There is one for each process. All calls come on the program's threads.
class Tool {
  public:
    Tool() = default;
    virtual ~Tool() = default;
    Tool(const Tool&) = delete;
    Tool& operator=(const Tool&) = delete;

    // After each instance is made, with the layers below ours. Returns why there can be no captures, or nothing.
    virtual std::string attach(const loader::InstanceLink& /*below*/) { return {}; }

    // A tool may put commands of its own below the layer's, by answering look-ups for a new device.
    virtual PFN_vkGetDeviceProcAddr interpose(VkDevice /*device*/, PFN_vkGetDeviceProcAddr lookup,
                                              const Capabilities& /*capabilities*/) {
        return lookup;
    }

    [[nodiscard]] virtual Extent extent() const { return Extent::Span; }

    // At most one capture is open. These two never run beside each other, nor beside another thread's submit.

    // Just before the down-call. Returns why there will be no capture, or nothing.
    virtual std::string begin(const Site& site) = 0;
    // During the down-call, for Extent::Dispatches. See DeviceFeature::lifted.
    virtual void lifted(const Site& /*site*/, const Variant& /*variant*/, const std::string& /*file*/,
                        std::string_view /*refusal*/) {}
    // At every moment after a successful `begin`, until it gives an outcome.
    virtual std::optional<Outcome> end(const Site& site, Moment moment) = 0;
};

// By its name in VKPULSE_CAPTURE; null for an unknown one. It is made before the first instance is passed down.
std::unique_ptr<Tool> make_tool(std::string_view name);

}  // namespace vkpulse
