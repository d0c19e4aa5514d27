// Memory set aside for the bookkeeping without which one of the program's calls would have to fail.
#pragma once

namespace vkpulse {

// Once, before the layer's first allocation. Its pages are never touched, so they take only addresses.
void set_reserve_aside();

// While one exists, an allocation that fails on this thread hands a piece of the reserve back to the heap, and tries
// again.
class MayUseReserve {
  public:
    MayUseReserve();
    ~MayUseReserve();
    MayUseReserve(const MayUseReserve&) = delete;
    MayUseReserve& operator=(const MayUseReserve&) = delete;
};

}  // namespace vkpulse
