#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "scenarios/scenario.h"

std::string Arguments::choice(size_t index, const std::vector<std::string>& choices) const {
    if (index >= words.size() || std::ranges::find(choices, words[index]) == choices.end()) {
        throw std::invalid_argument("an argument is missing or unknown; run scenarios alone for the list");
    }
    return words[index];
}

void print_checksum(Checksum checksum) {
    std::printf("checksum %016" PRIx64 "\n", checksum);
    std::fflush(stdout);
}

int main(int argc, char** argv) try {
    std::string usage = "usage: scenarios NAME [ARGUMENT]...\n";
    for (const auto family : {dispatch_scenarios, pass_scenarios, copy_scenarios, submit_scenarios, reuse_scenarios,
                              concurrency_scenarios, process_scenarios, name_scenarios, pipeline_scenarios,
                              failure_scenarios, timing_scenarios, frame_scenarios, geometry_scenarios, draw_scenarios,
                              rule_scenarios, skipping_scenarios, sandbox_scenarios, shading_scenarios}) {
        for (const Scenario& scenario : family()) {
            if (argc > 1 && scenario.name == argv[1]) {
                print_checksum(scenario.run({{argv + 2, argv + argc}}));
                return 0;
            }
            usage += "  " + scenario.name + " " + scenario.parameters + "\n";
        }
    }
    std::fputs(usage.c_str(), stderr);
    return 2;
} catch (const Unsupported& lack) {
    std::fprintf(stderr, "%s\n", lack.what());
    return Unsupported::exit_status;
} catch (const std::exception& error) {
    std::fprintf(stderr, "scenarios: %s\n", error.what());
    return 1;
}
