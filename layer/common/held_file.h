// A descriptor that the layer keeps for long, in a table where the program may close it and reuse its number.
#pragma once

#include <sys/types.h>

#include <atomic>

namespace vkpulse {

class HeldFile {
  public:
    HeldFile() = default;
    ~HeldFile() { close(); }
    HeldFile(const HeldFile&) = delete;
    HeldFile& operator=(const HeldFile&) = delete;

    // Takes over `file`, and leaves the lowest numbers to the program. False if there is no room; it is closed then.
    bool hold(int file);

    // -1 unless it is still ours.
    [[nodiscard]] int number() const;

    void close();

  private:
    std::atomic<int> number_ = -1;
    dev_t device_ = 0;
    ino_t inode_ = 0;
};

}  // namespace vkpulse
