// A scenario is a valid Vulkan program whose work is known in advance. tests/support/cases.py has the answers.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/worker.h"

struct Arguments {
    [[nodiscard]] uint32_t number(size_t index, uint32_t fallback) const {
        return index < words.size() ? static_cast<uint32_t>(std::stoul(words[index])) : fallback;
    }

    [[nodiscard]] std::string choice(size_t index, const std::vector<std::string>& choices) const;

    std::vector<std::string> words;
};

struct Scenario {
    Scenario(const char* name, Checksum (*run)()) : name(name), run([run](const Arguments&) { return run(); }) {}
    Scenario(const char* name, const char* parameters, Checksum (*run)(const Arguments&))
        : name(name), parameters(parameters), run(run) {}

    std::string name;
    std::string parameters;
    std::function<Checksum(const Arguments&)> run;
};

using Scenarios = std::vector<Scenario>;

Scenarios concurrency_scenarios();
Scenarios copy_scenarios();
Scenarios dispatch_scenarios();
Scenarios draw_scenarios();
Scenarios frame_scenarios();
Scenarios geometry_scenarios();
Scenarios failure_scenarios();
Scenarios name_scenarios();
Scenarios pass_scenarios();
Scenarios pipeline_scenarios();
Scenarios process_scenarios();
Scenarios reuse_scenarios();
Scenarios rule_scenarios();
Scenarios sandbox_scenarios();
Scenarios shading_scenarios();
Scenarios skipping_scenarios();
Scenarios submit_scenarios();
Scenarios timing_scenarios();

// Under a condition that is false. The device needs VK_EXT_conditional_rendering.
void record_skipped(Device& device, VkCommandBuffer buffer, const std::function<void()>& record);

// Flushed, because some scenarios are about to die.
void print_checksum(Checksum checksum);

inline void sleep_ms(uint32_t milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}
