"""Wall time under each timing mode, as a ratio to the bare run."""

import argparse
import os
import random
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.running import (
    latest_report,
    mean_and_margin,
    print_heading,
    print_row,
    rounds_for,
    run,
    workload_program,
)

MODES = ("bare", "auto", "barriers", "each", "by hand")
SIZED_LIKE = {"auto": "bare", "by hand": "each"}


def workloads() -> dict[str, list[str]]:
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
        commands["ncnn"] = [sys.executable, str(Path(__file__).with_name("ncnn_loop.py"))]
    return commands


def time_per_submit(command: list[str], mode: str, submits: int) -> float:
    """The first submit counts too: it is where `auto` spends its opening credit."""
    by_hand = ["--timestamps"] if mode == "by hand" else []
    result = run([*command, *by_hand, "--submits", str(submits)], mode if mode in MODES[1:4] else None)
    return float(result["wall_ns"] + result["warm_up_ns"]) / (submits + 1)


def submits_for(seconds: float, command: list[str], mode: str) -> int:
    trial = run([*command, "--submits", "30"], None if mode == "bare" else mode)
    return max(round(seconds * 30e9 / float(trial["wall_ns"])), 2)


def measure(name: str, command: list[str], arguments: argparse.Namespace) -> None:
    modes = [
        mode for mode in MODES if mode in arguments.modes and (mode != "by hand" or command[0] == workload_program())
    ]
    submits = {mode: submits_for(arguments.seconds, command, mode) for mode in modes if mode not in SIZED_LIKE}
    submits |= {mode: submits[SIZED_LIKE[mode]] for mode in modes if mode in SIZED_LIKE}

    times: dict[str, list[float]] = {mode: [] for mode in modes}
    stated = []
    for turn in range(arguments.turns):
        # The ratio under `auto` is the closest to 1, and so needs the most turns.
        playing = [mode for mode in modes if mode in ("bare", "auto") or 2 * turn < arguments.turns]
        for mode in random.sample(playing, len(playing)):
            times[mode].append(time_per_submit(command, mode, submits[mode]))
            if mode == "auto":
                cost = latest_report().cost
                stated.append(cost.time / (times[mode][-1] * submits[mode]))

    def ratio(mode: str, base: str) -> str:
        if mode not in times or base not in times:
            return "-"
        mean, margin = mean_and_margin([a / b for a, b in zip(times[mode], times[base], strict=False)])
        return f"{mean:.3f} ± {margin:.3f}" if mean < 2 else f"{mean:.1f} ± {margin:.1f}"

    bare = f"{mean_and_margin(times['bare'])[0] / 1000:.0f} µs"
    ratios = (ratio(mode, "bare") for mode in ("auto", "barriers", "each"))
    print_row(name, bare, *ratios, ratio("each", "by hand"), f"{mean_and_margin(stated)[0]:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    parser.add_argument("--turns", type=int, default=5, help="runs of bare and auto; the others get half")
    parser.add_argument("--only", default="", help="the workloads whose name holds this")
    parser.add_argument("--auto-only", dest="modes", action="store_const", const=MODES[:2], default=MODES)
    arguments = parser.parse_args()

    # Two cores leave room for the layer's thread, and keep the program from wandering.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    print(run([workload_program(), "--submits", "1"])["device"])
    print_heading(
        "Workload", "A bare submit", "`auto`", "`barriers`", "`each`", "`each` / by hand", "Cost that `auto` states"
    )
    for name, command in workloads().items():
        if arguments.only in name:
            measure(name, command, arguments)


if __name__ == "__main__":
    main()
