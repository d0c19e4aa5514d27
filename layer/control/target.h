// What controllers can ask of the program. The link's thread calls it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "format/schema.h"

namespace vkpulse {

class CaptureRequest;
class ConfirmRequest;
class ReplaceRequest;

// All the work since the program began.
struct Census {
    uint64_t batches = 0;
    std::string counts;  // A chunk with a Counts record for each device, or nothing.
};

class Target {
  public:
    // Calls `at_cut` at a moment when no submit is being written. What follows names no earlier command list.
    virtual Census cut(const std::function<void()>& at_cut) = 0;

    virtual void set_timing(schema::TimingMode mode) = 0;
    [[nodiscard]] virtual schema::TimingMode timing() const = 0;

    virtual CaptureRequest& captures() = 0;
    virtual ReplaceRequest& replacements() = 0;
    // Null unless the program allows it.
    virtual ConfirmRequest* confirmations() { return nullptr; }

  protected:
    ~Target() = default;
};

}  // namespace vkpulse
