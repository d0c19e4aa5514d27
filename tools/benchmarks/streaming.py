"""What streaming costs: listening as a ratio to VKPULSE_LISTEN=off, and a controller as a ratio to a trace file."""

import argparse
import json
import os
import random
import resource
import subprocess
import time
from contextlib import nullcontext

from benchmarks.running import TRACE, mean_and_margin, print_heading, print_row, workload_program
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.feed import Feed

MODES = ("off", "listening", "file", "attached")
# A file and a controller both switch timing on, whose cost the benchmark "overhead" measures.
BASELINES = {"listening": "off", "attached": "file"}
WORKLOADS = {"500 dispatches a submit": "--groups 1", "one dispatch a submit": "--groups 1 --dispatches 1"}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(options: str, mode: str) -> dict[str, float]:
    """Seconds: the loop's wall time, the whole program's CPU time, and the controller's."""
    with private_endpoint(os.environ) as (endpoint, environment):
        if mode != "attached":
            environment |= {"VKPULSE_WAIT": "0", "VKPULSE_LISTEN": endpoint if mode == "listening" else "off"}
        if mode == "file":
            environment["VKPULSE_OUTPUT"] = str(TRACE)
        cpu, own = children_cpu(), time.process_time()
        command = [workload_program(), *options.split()]
        with (
            Feed(endpoint) if mode == "attached" else nullcontext() as feed,
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as program,
        ):
            while feed and feed.state != "ended" and program.poll() is None:
                feed.poll(0.5)
            result = json.loads(program.communicate()[0].splitlines()[-1])
    return {"wall": result["wall_ns"] / 1e9, "cpu": children_cpu() - cpu, "controller": time.process_time() - own}


def in_turns(options: str, turns: int) -> dict[str, list[dict[str, float]]]:
    runs: dict[str, list[dict[str, float]]] = {mode: [] for mode in MODES}
    for _ in range(turns):
        for mode in random.sample(MODES, len(MODES)):
            runs[mode].append(run_once(options, mode))
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    parser.add_argument("--turns", type=int, default=8)
    arguments = parser.parse_args()

    print_heading("Workload", "Listening: wall", "CPU", "Attached: wall", "CPU", "Controller's share of a core")
    for name, options in WORKLOADS.items():
        submits = max(round(arguments.seconds * 200 / run_once(f"{options} --submits 200", "off")["wall"]), 1)
        runs = in_turns(f"{options} --submits {submits}", arguments.turns)
        ratios = (
            mean_and_margin([run[what] / base[what] for run, base in zip(runs[mode], runs[baseline], strict=True)])
            for mode, baseline in BASELINES.items()
            for what in ("wall", "cpu")
        )
        controller, _ = mean_and_margin([run["controller"] / run["wall"] for run in runs["attached"]])
        print_row(name, *(f"{mean:.3f} ± {margin:.3f}" for mean, margin in ratios), f"{controller:.1%}")

    runs = in_turns("--dispatches 1 --submits 1", 2 * arguments.turns)
    added = [run["cpu"] - base["cpu"] for run, base in zip(runs["listening"], runs["off"], strict=True)]
    mean, margin = mean_and_margin(added)
    print(f"\nStarting to listen takes {mean * 1e3:.1f} ± {margin * 1e3:.1f} ms of CPU.")


if __name__ == "__main__":
    main()
