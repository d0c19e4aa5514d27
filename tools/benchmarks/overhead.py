"""Wall time under each timing mode, as a ratio to the bare run."""

import argparse
import os
import re
from importlib.util import find_spec

from benchmarks.running import (
    TRACE,
    environment_for,
    latest_report,
    mean_and_margin,
    print_heading,
    print_row,
    rounds_for,
    run,
    stated_over_true,
    workload_program,
)
from benchmarks.turns import Player, heat, paced_command, submits_a_turn
from support.drivers import system_driver
from support.programs import build_programs

Heats = list[dict[str, Player]]


def workloads(model: str | None) -> dict[str, list[str]]:
    sized = f"--rounds {rounds_for(16_000)}"
    options = {
        "tiny, chain": "",
        "16 µs, chain": sized,
        "tiny, independent": "--independent",
        "16 µs, independent": f"{sized} --independent",
        "tiny, chain, reused": "--record reuse",
        "16 µs, independent, reused": f"{sized} --independent --record reuse",
        "tiny, chain, no usage flag": "--record flagless",
        "one dispatch a submit": "--dispatches 1",
    }
    commands = {name: [workload_program(), "--poll", *own.split()] for name, own in options.items()}
    if find_spec("ncnn"):
        commands["ncnn"] = paced_command("ncnn")
    if model:
        commands["llama.cpp, generating"] = paced_command("llama", model, "1")
        commands["llama.cpp, a prompt"] = paced_command("llama", model, "512")
    return commands


def ratios_of(heats: Heats, mode: str, base: str = "bare") -> list[float]:
    """The first submit counts too: it is where `auto` spends its opening credit."""
    pairs = [(players[mode], players[base]) for players in heats]
    return [(a.time / a.submits) / (b.time / b.submits) for a, b in pairs]


def ratio(heats: Heats, mode: str, base: str = "bare") -> str:
    if not heats or base not in heats[0]:
        return "-"
    mean, margin = mean_and_margin(ratios_of(heats, mode, base))
    return f"{mean:.3f} ± {margin:.3f}" if mean < 2 else f"{mean:.1f} ± {margin:.1f}"


def measure(name: str, command: list[str], arguments: argparse.Namespace) -> None:
    bare = (command, environment_for(None), submits_a_turn(command, environment_for(None)))
    # Waiting for its turn earns budget too, but only a pause's first 20 ms: three quarters of a turn on average.
    auto = (command, environment_for("auto", VKPULSE_BUDGET=f"{0.57 * arguments.budget:f}"), bare[2])
    entries = {"bare": bare, "auto": auto}
    if arguments.against:
        other = {"XDG_CONFIG_DIRS": arguments.against, "VKPULSE_OUTPUT": str(TRACE.with_stem("other"))}
        entries["other"] = (command, auto[1] | other, bare[2])
    sampled, stated = [], []
    for _ in range(arguments.heats):
        sampled.append(heat(entries, arguments.seconds))
        cost = latest_report().cost
        stated.append((cost.time + cost.possible_lost_overlap) / sampled[-1]["bare"].time)

    fixed: Heats = []
    if arguments.fixed_heats:
        entries = {"bare": bare}
        for mode in ("barriers", "each"):
            environment = environment_for(mode, VKPULSE_OUTPUT=str(TRACE.with_stem(mode)))
            entries[mode] = (command, environment, submits_a_turn(command, environment))
        if command[0] == workload_program():
            entries["by hand"] = ([*command, "--timestamps"], environment_for(None), entries["each"][2])
        fixed = [heat(entries, arguments.fixed_seconds) for _ in range(arguments.fixed_heats)]

    submit = mean_and_margin([players["bare"].time / players["bare"].submits for players in sampled])[0]
    ratios = [ratio(sampled, "auto"), ratio(sampled, "auto", "other")]
    ratios += [ratio(fixed, "barriers"), ratio(fixed, "each"), ratio(fixed, "each", "by hand")]
    print_row(name, f"{submit / 1000:.0f} µs", *ratios, stated_over_true(stated, ratios_of(sampled, "auto")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="the length of a run under auto")
    parser.add_argument("--heats", type=int, default=5, help="the number of such runs")
    parser.add_argument("--fixed-seconds", type=float, default=1, help="the length of a run in the other modes")
    parser.add_argument("--fixed-heats", type=int, default=3, help="the number of such runs; may be 0")
    parser.add_argument("--only", default="", help="the workloads whose name matches this regular expression")
    parser.add_argument("--llama", metavar="MODEL", help="a GGUF file, which adds llama.cpp to the workloads")
    parser.add_argument("--budget", type=float, default=1, help="in percent; 0.001 leaves little but the counting")
    parser.add_argument("--slow-timestamps", action="store_true", help="a test layer makes each cost 80 µs more")
    parser.add_argument("--against", metavar="FOLDER", help="vkpulse/layer of another build, to compare under auto")
    arguments = parser.parse_args()
    if arguments.slow_timestamps:
        os.environ |= system_driver().environment(build_programs(), faults=["slow-timestamps"])

    print(run([workload_program(), "--submits", "1"])["device"])
    modes = ("`auto`", "`auto` / the other build's", "`barriers`", "`each`", "`each` / by hand")
    print_heading("Workload", "A bare submit", *modes, "Stated over true cost")
    for name, command in workloads(arguments.llama).items():
        if re.search(arguments.only, name):
            measure(name, command, arguments)


if __name__ == "__main__":
    main()
