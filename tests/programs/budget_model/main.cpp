// Runs the layer's budget and its learning of prices against a modelled device, in simulated time. The program records
// a chain of dispatches, submits it and waits. Arguments are NAME=VALUE, with the names in `settings`; times are in ns.
#include <cmath>
#include <cstdio>
#include <map>
#include <random>
#include <span>
#include <string>

#include "common/system.h"
#include "core/timing/budget.h"
#include "core/timing/durations.h"
#include "core/timing/turnarounds.h"

namespace {

using namespace vkpulse;

// NOLINTNEXTLINE(bugprone-random-generator-seed, bugprone-throwing-static-initialization): runs must repeat.
std::mt19937_64 generator;

using Settings = std::map<std::string, double>;

Settings default_settings() {
    return {
        {"seed", 1},          {"run", 2e9},  // Without the layer, and without the pause.
        {"pause", 0},                        // After the first submit.
        {"dispatches", 50},   {"kernel", 16'000},
        {"long_every", 0},                      // One submit in so many takes as long as the others together.
        {"noise", 0.01},      {"stalls", 0},    // The chance that 20 ms fall into a measurement.
        {"batch", 25'000},    {"stamp", 1600},  // On the GPU.
        {"submit_stamp", 0},                    // In the submit call.
        {"waiting_stamp", 0},                   // Where only the program's wait shows it.
        {"hastened", 0},                        // As if some pipeline never got its sample.
    };
}

class Model {
  public:
    explicit Model(Settings settings) : settings_(std::move(settings)) {}

    void run() {
        budget_.hasten_each(settings_["hastened"] > 0);
        submit(0);
        now_ += static_cast<int64_t>(settings_["pause"]);
        for (int index = 1; bare_ < settings_["run"]; ++index) submit(index);
        std::printf(
            R"({"cost": %f, "stated": %f, "submits": %d, "timed": %d, "whole": %d, "whole_long": %d, "each": %d})"
            "\n",
            cost_ / bare_, stated_ / bare_, submits_, timed_, whole_, whole_long_, each_);
    }

  private:
    double stall() { return random_fraction() < settings_["stalls"] ? 20e6 : 0; }

    void submit(int index) {
        const int every = static_cast<int>(settings_["long_every"]);
        const bool is_long = every > 0 && index % every == every - 1;
        const uint64_t key = scramble(is_long ? 1 : 2);
        const auto dispatches = static_cast<uint32_t>(settings_["dispatches"]);
        const double work = dispatches * settings_["kernel"] * (is_long ? every : 1) *
                            std::exp(settings_["noise"] * std::sqrt(12) * (random_fraction() - 0.5));

        int64_t counting = 0;
        budget_.earn(now_, counting);
        Choice choice = budget_.choose();
        const bool timed =
            choice.level != Level::None || budget_.time_whole(choice.sample_kind, durations_.weight(key));
        uint32_t stamps = timed ? 2 : 0;
        if (choice.level != Level::None) stamps = 1 + (choice.level == Level::Each ? 2 * dispatches : dispatches);

        const double in_submit = stamps * settings_["submit_stamp"];
        const double added =
            in_submit + (stamps * (settings_["stamp"] + settings_["waiting_stamp"])) + (timed ? settings_["batch"] : 0);
        const Stretch call{.began = now_, .key = key, .samples = timed ? 1U : 0, .stamps = stamps, .comparable = true};
        const int64_t returned = now_ + static_cast<int64_t>(5000 + in_submit + stall());
        stated_ += static_cast<double>(submit_times_.learn(call, returned, costs_));
        const double bare = 20'000 + work + stall();
        now_ += static_cast<int64_t>(bare + added);
        budget_.note_wait(now_ - static_cast<int64_t>(work), now_);
        if (timed) settle(choice, stamps);
        if (timed) durations_.learn(choice.sample_kind == SampleKind::Whole ? key : ~key, static_cast<int64_t>(work));
        turnarounds_.learn(call, now_, costs_);

        bare_ += bare;
        cost_ += added;
        ++submits_;
        timed_ += choice.level != Level::None ? 1 : 0;
        each_ += choice.sample_kind == SampleKind::Each ? 1 : 0;
        const bool whole = timed && choice.level == Level::None;
        whole_ += whole ? 1 : 0;
        whole_long_ += whole && is_long ? 1 : 0;
    }

    void settle(Choice choice, uint32_t stamps) {
        // A stall between two timestamps leaves a kernel's span as the shortest.
        const double shortest =
            settings_["stamp"] + (choice.level == Level::Each && stall() == 0 ? 0 : settings_["kernel"]);
        if (choice.level == Level::Each) costs_.stamp_gap.learn(static_cast<int64_t>(shortest));
        if (choice.level == Level::Barriers) costs_.stamp_gap.limit(static_cast<int64_t>(shortest));
        const int64_t price = costs_.stamps(stamps) + costs_.timed_batch;
        const bool opening = choice.sample_kind == SampleKind::Opening;
        budget_.charge(choice.sample_kind, opening ? costs_.opening_stamps(stamps) + costs_.opening_batch() : price);
        if (opening) costs_.note_opening_stamps(stamps);
        budget_.learn_price(choice.sample_kind, price);
        stated_ += static_cast<double>(price);
    }

    Settings settings_;
    Budget budget_{0.01};
    Costs costs_{true};
    Durations durations_;
    Turnarounds turnarounds_;
    SubmitTimes submit_times_;
    int64_t now_ = 1'000'000'000;
    double bare_ = 0;
    double cost_ = 0;
    double stated_ = 0;
    int submits_ = 0;
    int timed_ = 0;
    int each_ = 0;
    int whole_ = 0;
    int whole_long_ = 0;
};

}  // namespace

double vkpulse::random_fraction() {
    return static_cast<double>(generator() >> 11) * 0x1p-53;
}

int main(int argc, char** argv) {
    try {
        Settings settings = default_settings();
        for (const std::string argument : std::span(argv + 1, argv + argc)) {
            const size_t sign = argument.find('=');
            settings.at(argument.substr(0, sign)) = std::stod(argument.substr(sign + 1));
        }
        generator.seed(static_cast<uint64_t>(settings["seed"]));
        Model(settings).run();
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "budget_model: bad argument: %s\n", error.what());
        return 2;
    }
}
