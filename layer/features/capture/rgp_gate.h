// RADV writes every trace to /tmp/<process name>_<date>.rgp, and skips the file where it cannot create it. A process
// name that leads through one of our descriptors lets the layer decide when RADV writes, and where.
#pragma once

#include <string>

namespace vkpulse::rgp {

// What must follow "/tmp/" to reach the open Drop. Empty without /tmp, /proc or the descriptor.
std::string gate_path();

// A private folder that RADV can reach while it is open. It is deleted with all that it holds.
class Drop {
  public:
    explicit Drop(const std::string& stem);
    ~Drop();
    Drop(const Drop&) = delete;
    Drop& operator=(const Drop&) = delete;

    // Zero, or the errno of making the folder.
    [[nodiscard]] int error() const { return error_; }

    void open() const;
    static void close();

    [[nodiscard]] bool create(const char* name) const;
    [[nodiscard]] bool holds(const char* name) const;
    [[nodiscard]] bool disk_is_full() const;
    // Moves RADV's file out, if there is one.
    [[nodiscard]] bool take_trace(const std::string& destination) const;

  private:
    std::string outer_;
    std::string inner_;
    int descriptor_ = -1;
    int error_ = 0;
};

}  // namespace vkpulse::rgp
