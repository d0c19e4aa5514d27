// --tuned. It works as a layer of its own, above the profiler or without it. So a board pays for no profiling, and a
// profile shows a winner as if the program had made it.
#pragma once

#include "api/interface.h"

namespace vkpulse::tuning {

// Reads the file, and puts tuning's entry points in the place of the profiler's. It calls those only if it `profiles`.
void interpose(loader::Negotiation& negotiation, bool profiles);

}  // namespace vkpulse::tuning
