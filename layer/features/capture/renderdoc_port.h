// RenderDoc opens a control port on every interface as soon as it is loaded. The port has no password, and gives
// out captures, which hold the program's GPU memory.
#pragma once

namespace vkpulse::renderdoc {

// Moves the port to the loopback address, and ends the connections that other machines have made.
void keep_port_local();

}  // namespace vkpulse::renderdoc
