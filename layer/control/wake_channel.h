// A pair of sockets between the program's table of descriptors and that of the link's thread. The thread can wait on
// it without a timeout, and so makes no system calls while it is idle.
#pragma once

#include "common/held_file.h"

namespace vkpulse {

class WakeChannel {
  public:
    // Puts the thread's end into `far`. False if there is no room.
    bool open(HeldFile& far);
    void close() { near_.close(); }

    void wake() const;

    // On the thread. False if the program has closed its end.
    static bool take_wakes(int far);

    // Passes a descriptor from the thread to the program's table. `receive` gives -1 if none was sent.
    static void send(int far, int file);
    [[nodiscard]] int receive() const;

  private:
    HeldFile near_;
};

}  // namespace vkpulse
