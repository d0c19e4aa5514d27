"""What a tuning file adds to the CPU time of a dispatch. A test layer drops the commands before the driver."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.running import mean_and_margin, print_heading, print_row, workload_program
from benchmarks.turns import heat
from support.drivers import system_driver
from support.programs import build_programs
from support.tunings import device_in, unchanged_winner, with_each_winner
from vkpulse.gpu.tuning import Shape, Tuning, write_tuning
from vkpulse.target.environment import profiling_environment

_TARGET_NS = 20
_DISPATCHES, _SUBMITS = 500, 10
# The workload's options, and which of its dispatches have a checked shape.
_CASES = {
    "A tuned dispatch with its push constants, among 500 shapes": ("--rounds 1", range(_DISPATCHES)),
    "The same at a shape that was not checked": ("--rounds 1", range(_DISPATCHES, 2 * _DISPATCHES)),
    "Tuned and untuned in turn": ("--rounds 1", range(0, _DISPATCHES, 2)),
    "With a bind: two tuned kernels in turn": ("--rounds 1,2", range(_DISPATCHES)),
}


def environments(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Without the layer, and with the tuning."""
    bare = system_driver().environment(build_programs(), faults=["dropped-commands"])
    return bare, profiling_environment(bare) | {"VKPULSE_TUNED": str(path)}


def instructions(command: list[str], environment: dict[str, str]) -> float:
    """For a dispatch. Callgrind starts a new count whenever the program flushes an answer."""
    with tempfile.TemporaryDirectory() as folder:
        callgrind = ["valgrind", "-q", "--tool=callgrind", "--dump-before=*fflush*", "--separate-threads=yes"]
        line = [*callgrind, f"--callgrind-out-file={folder}/out", *command, "--paced"]
        subprocess.run(line, env=environment, input=b"%d\n" % _SUBMITS * 5, stdout=subprocess.DEVNULL, check=True)
        dumps = Path(folder).glob("out.*-01")
        totals = [int(re.findall(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[0]) for dump in dumps]
    # The large counts are those of the five turns, the program's start and its end.
    dispatches = _DISPATCHES * _SUBMITS
    return float(np.median([total for total in totals if total > 10 * dispatches])) / dispatches


def added_time(command: list[str], path: Path, seconds: float) -> float:
    bare, tuned = environments(path)
    players = heat({"bare": (command, bare, _SUBMITS), "tuned": (command, tuned, _SUBMITS)}, seconds)
    return float(np.median(np.subtract(players["tuned"].turns, players["bare"].turns))) / (_DISPATCHES * _SUBMITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--instructions", action="store_true", help="count with valgrind, for a machine that is busy")
    arguments = parser.parse_args()
    device, rows = device_in(os.environ), []
    with tempfile.TemporaryDirectory() as folder:
        sample = [workload_program(), "--rounds", "1,2", "--dispatches", "2", "--submits", "1"]
        winners = [unchanged_winner(sample, name, Path(folder), {}) for name in ("kernel0", "kernel1")]
        (first,), path = winners[0].shapes, Path(folder, "t.vktune")
        for name, (options, counters) in _CASES.items():
            shapes: list[Shape] = [replace(first, pushed=first.pushed | {1: counter}) for counter in counters]
            write_tuning(path, with_each_winner(Tuning(device, winners), shapes=lambda _, shapes=shapes: shapes))
            command = [workload_program(), "--record-only", *options.split()]
            if arguments.instructions:
                bare, tuned = (instructions(command, environment) for environment in environments(path))
                rows.append((name, f"{tuned - bare:.0f} instructions", f"under {_TARGET_NS} ns"))
                continue
            mean, margin = mean_and_margin([added_time(command, path, 4) for _ in range(arguments.runs)])
            rows.append((name, f"{mean:.1f} ± {margin:.1f} ns", f"under {_TARGET_NS} ns"))
    print(device.name)
    print_heading("What", "Added", "Target")
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
