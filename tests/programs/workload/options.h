#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

inline constexpr const char* usage = R"(usage: workload [OPTION]...
Records, submits and waits in a loop, then prints what that cost as one line of JSON.

  --rounds N[,N]...   one kernel for each N, taken in turn, whose loop has N rounds (default 1)
  --groups N[,N]...   workgroups of 64, for all kernels or for each (default 8)
  --dispatches N      dispatches in a submit (default 500)
  --submits N         submits after those that warm up (default 100)
  --independent       no barriers between the dispatches
  --record HOW        one-time: anew with ONE_TIME_SUBMIT (default); flagless: anew without; reuse: once
  --threads N         threads that each run the whole loop, sharing one queue (default 1)
  --poll              poll the fence: waking from a wait takes a time that varies from run to run
  --paced             run as many submits as each line of input says, and answer each line with their times
  --warm-ups N        submits that warm up, of which the first is timed (default 1)
  --record-only       submit nothing but the warm-ups
  --timestamps        time each dispatch by hand, with the commands that --timing each adds
)";

struct Options {
    explicit Options(std::span<char*> arguments) {
        for (auto next = arguments.begin(); next != arguments.end();) {
            const std::string option = *next++;
            const auto value = [&]() -> std::string {
                return next != arguments.end() ? *next++ : throw std::invalid_argument(option + " needs a value");
            };
            if (option == "--rounds") {
                rounds = numbers(value());
            } else if (option == "--groups") {
                groups = numbers(value());
            } else if (option == "--dispatches") {
                dispatches = numbers(value()).front();
            } else if (option == "--submits") {
                submits = numbers(value()).front();
            } else if (option == "--warm-ups") {
                warm_ups = numbers(value()).front();
            } else if (option == "--threads") {
                threads = numbers(value()).front();
            } else if (option == "--record") {
                record = value();
            } else if (option == "--independent") {
                independent = true;
            } else if (option == "--poll") {
                poll = true;
            } else if (option == "--paced") {
                paced = true;
            } else if (option == "--record-only") {
                record_only = true;
            } else if (option == "--timestamps") {
                timestamps = true;
            } else {
                throw std::invalid_argument("unknown option " + option);
            }
        }
        if (record != "one-time" && record != "flagless" && record != "reuse") {
            throw std::invalid_argument("unknown way to record: " + record);
        }
        groups.resize(rounds.size(), groups.back());
    }

    std::vector<uint32_t> rounds{1};
    std::vector<uint32_t> groups{8};
    uint32_t dispatches = 500;
    uint32_t submits = 100;
    uint32_t warm_ups = 1;
    uint32_t threads = 1;
    std::string record = "one-time";
    bool independent = false;
    bool poll = false;
    bool paced = false;
    bool record_only = false;
    bool timestamps = false;

  private:
    static std::vector<uint32_t> numbers(const std::string& list) {
        std::vector<uint32_t> values;
        std::istringstream stream(list);
        for (uint32_t value = 0; stream >> value; stream.ignore()) {
            values.push_back(value);
        }
        if (values.empty() || std::ranges::min(values) == 0) {
            throw std::invalid_argument("not positive numbers: " + list);
        }
        return values;
    }
};
