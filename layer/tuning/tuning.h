// The process's tuning file, and what the user is told of it. It is never destroyed.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <set>

#include "common/mutex.h"
#include "tuning/tuning_file.h"

namespace vkpulse::tuning {

// What has become of a winner.
struct Outcome {
    std::atomic<bool> built = false;
    std::atomic<bool> applied = false;
    std::atomic<bool> missed = false;  // A dispatch of its original ran untouched.
};

class Tuning {
  public:
    // A file that cannot be used gives a warning, and no winners.
    explicit Tuning(std::string path);

    // Says why not.
    bool is_for(const VkPhysicalDeviceProperties& device);

    void note_applied(size_t winner);
    void note_obstacle(size_t winner, std::string_view obstacle);
    void note_not_applied(std::string_view cause);

    // Says what was left untouched. That is for the end of a program that has made compute shaders.
    void summarise();

  private:
    void say_once(const std::string& message);

    const std::string path_;
    const pid_t process_;
    Mutex mutex_;
    std::set<std::string> said_;

  public:
    const TuningFile file;
    std::deque<Outcome> outcomes;  // For each winner.
    std::atomic<bool> saw_shaders = false;
};

}  // namespace vkpulse::tuning
