// Each family of commands lists its hooks under their newest names; aliases follow from the registry.
#pragma once

#include "core/hook.h"

namespace vkpulse {

Hooks barrier_hooks();
Hooks command_buffer_hooks();
Hooks copy_hooks();
Hooks dispatch_hooks();
Hooks forwarder_hooks();
Hooks label_hooks();
Hooks pass_hooks();
Hooks pipeline_hooks();
Hooks queue_hooks();
Hooks resource_hooks();
Hooks wait_hooks();

}  // namespace vkpulse
