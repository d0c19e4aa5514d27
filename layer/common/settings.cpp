#include "common/settings.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "common/system.h"

namespace vkpulse {
namespace {

// A setuid program must not write to a path that its caller chose.
std::string_view variable(const char* name) {
    const char* value = secure_getenv(name);
    return value != nullptr ? value : "";
}

std::string absolute(std::string_view path) {
    std::array<char, PATH_MAX> folder{};
    if (path.empty() || path.starts_with('/') || getcwd(folder.data(), folder.size()) == nullptr)
        return std::string(path);
    return std::string(folder.data()).append("/").append(path);
}

void check_switches() {
    for (const char* name : {"VKPULSE_LINES", "VKPULSE_ISA", "VKPULSE_GEOMETRY", "VKPULSE_DRAWS",
                             "VKPULSE_CHECK_BARRIERS", "VKPULSE_CONFIRM"}) {
        const std::string_view value = variable(name);
        const bool only_probes = value == "probes" && std::string_view(name) == "VKPULSE_LINES";
        if (!value.empty() && value != "0" && value != "1" && !only_probes)
            warn(std::string(name) + " must be 1 or 0; leaving it off.");
    }
}

// As 500MB, 256MiB or 4G: a bare letter is a power of 1024.
void read_max_size(Settings& settings) {
    std::string text(variable("VKPULSE_MAX_SIZE"));
    if (text.empty()) return;
    for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    double bytes = 0;
    std::string_view unit = std::from_chars(text.data(), text.data() + text.size(), bytes).ptr;
    if (const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit.front()) + 1; power != 0) {
        unit.remove_prefix(1);
        for (size_t i = 0; i < power; ++i) bytes *= unit == "b" ? 1000 : 1024;
        if (unit.starts_with('i')) unit.remove_prefix(1);
    }
    if ((unit.empty() || unit == "b") && bytes >= Settings::kLeastMaxSize && bytes < 1e18) {
        settings.max_size = static_cast<uint64_t>(bytes);
    } else {
        warn("VKPULSE_MAX_SIZE must be a size of at least 1M, as in 200M or 4G; using 1G.");
    }
}

void read_link_settings(Settings& settings) {
    constexpr std::string_view kIpc = "ipc://";
    constexpr double kLongestWait = 3600;

    std::string& listen = settings.listen = variable("VKPULSE_LISTEN");
    settings.listens = listen != "off" && getauxval(AT_SECURE) == 0;
    for (size_t at = 0; (at = listen.find("%p", at)) != std::string::npos;)
        listen.replace(at, 2, std::to_string(getpid()));
    // An abstract socket, whose name starts with @, would be open to every user.
    if (listen.starts_with(kIpc) && !listen.starts_with("ipc://@")) {
        listen = std::string(kIpc) + absolute(std::string_view(listen).substr(kIpc.size()));
    }
    settings.keys = absolute(variable("VKPULSE_KEYS"));
    settings.libzmq = variable("VKPULSE_LIBZMQ");
    if (settings.listens && settings.libzmq.find('/') != std::string::npos &&
        access(settings.libzmq.c_str(), R_OK) != 0)
        warn("VKPULSE_LIBZMQ must name a library that can be read; using the system's.");
    settings.runtime_folder = variable("XDG_RUNTIME_DIR");

    const std::string_view wait = variable("VKPULSE_WAIT");
    double seconds = 0;
    const auto parsed = std::from_chars(wait.begin(), wait.end(), seconds);
    if (parsed.ptr == wait.end() && parsed.ec != std::errc::result_out_of_range && seconds >= 0 &&
        seconds <= kLongestWait) {
        settings.wait = std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
    } else {
        warn("VKPULSE_WAIT must be a number of seconds, at most 3600; not waiting.");
    }
}

}  // namespace

// A setuid program runs nobody else's shaders.
bool Settings::allows_replacements() {
    return variable("VKPULSE_LINES") == "1" || variable("VKPULSE_LINES") == "probes";
}

bool Settings::wants_executables() {
    return variable("VKPULSE_ISA") == "1";
}

bool Settings::allows_captures() {
    return !variable("VKPULSE_CAPTURE").empty();
}

bool Settings::allows_lifts() {
    return allows_replacements() || confirms_barriers() || variable("VKPULSE_CAPTURE") == "snapshot";
}

bool Settings::tracks_resources() {
    return allows_lifts() || checks_barriers();
}

bool Settings::tracks_descriptors() {
    return variable("VKPULSE_LINES") == "1" || variable("VKPULSE_CAPTURE") == "snapshot" || checks_barriers();
}

bool Settings::checks_barriers() {
    return variable("VKPULSE_CHECK_BARRIERS") == "1";
}

bool Settings::confirms_barriers() {
    return checks_barriers() && variable("VKPULSE_CONFIRM") == "1";
}

bool Settings::wants_geometry() {
    return variable("VKPULSE_GEOMETRY") == "1";
}

std::string Settings::tuning_file() {
    return std::string(variable("VKPULSE_TUNED"));
}

bool Settings::profiles() {
    const std::string_view listen = variable("VKPULSE_LISTEN");
    return variable("VKPULSE_TUNED").empty() || !variable("VKPULSE_OUTPUT").empty() ||
           (!listen.empty() && listen != "off");
}

bool Settings::wants_draws() {
    return variable("VKPULSE_DRAWS") == "1";
}

Settings Settings::from_environment() {
    Settings settings;
    settings.output = variable("VKPULSE_OUTPUT");
    read_max_size(settings);
    read_link_settings(settings);
    check_switches();

    settings.frame_label = variable("VKPULSE_FRAME_LABEL");
    if (const std::string_view sensors = variable("VKPULSE_SENSORS"); !sensors.empty()) {
        settings.sensors = sensors == "off" ? "" : absolute(sensors);
        if (!settings.sensors.empty() && access((settings.sensors + "/.").c_str(), X_OK) != 0) {
            warn("VKPULSE_SENSORS must be off or a folder; reading no sensors.");
            settings.sensors.clear();
        }
    }

    settings.capture = variable("VKPULSE_CAPTURE");
    for (const std::string_view folder : {variable("VKPULSE_CAPTURE_FOLDER"), variable("TMPDIR"), {"/tmp"}}) {
        if (settings.capture_folder.empty()) settings.capture_folder = absolute(folder);
    }

    const std::string_view timing = variable("VKPULSE_TIMING");
    if (timing == "each") {
        settings.timing = schema::TimingMode::Each;
    } else if (timing == "barriers") {
        settings.timing = schema::TimingMode::Barriers;
    } else if (!timing.empty() && timing != "auto") {
        warn("VKPULSE_TIMING must be auto, barriers or each; using auto.");
    }

    std::string_view budget = variable("VKPULSE_BUDGET");
    if (budget.ends_with('%')) budget.remove_suffix(1);
    if (!budget.empty()) {
        double percent = 0;
        const auto parsed = std::from_chars(budget.begin(), budget.end(), percent);
        if (parsed.ptr == budget.end() && percent > 0 && percent <= 100) {
            settings.budget = percent / 100;
        } else {
            warn("VKPULSE_BUDGET must be a percentage above 0 and at most 100; using 1.");
        }
    }
    return settings;
}

}  // namespace vkpulse
