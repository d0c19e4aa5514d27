#pragma once

#include <chrono>
#include <string>

#include "format/schema.h"

namespace vkpulse {

struct Settings {
    static constexpr uint64_t kLeastMaxSize = 1'000'000;

    std::string output;
    uint64_t max_size = 1 << 30;  // Of that file.
    schema::TimingMode timing = schema::TimingMode::Auto;
    double budget = 0.01;  // A fraction of wall time.

    bool listens = true;
    std::string listen;  // Empty for the default. Paths here are absolute: the program may change its folder.
    std::string keys;
    std::string libzmq;
    std::string runtime_folder;
    std::chrono::milliseconds wait{0};  // For the first controller.

    std::string capture;  // The tool's name.
    std::string capture_folder;

    std::string frame_label;
    std::string sensors = "/sys";  // Where to look for them; empty for nowhere.

    static bool allows_captures();
    static bool allows_lifts();
    static bool wants_geometry();
    static bool wants_draws();

    static bool allows_replacements();
    static bool wants_executables();

    static bool checks_barriers();
    static bool confirms_barriers();

    static std::string tuning_file();  // Empty for none.
    // With a tuning file, only if someone can get the profile.
    static bool profiles();

    // Whether some feature needs core/tracking.h.
    static bool tracks_resources();
    static bool tracks_descriptors();

    // Nonsense gives a warning and the default.
    static Settings from_environment();
};

}  // namespace vkpulse
