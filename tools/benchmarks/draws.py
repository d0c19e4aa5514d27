"""--draws on pipelines with planted costs of 1:3:6: the shares that it reads, and what it costs."""

import argparse
import re
import subprocess
import sys
from statistics import median

from benchmarks.running import environment_for, latest_report, print_heading, print_row
from support.programs import build_programs

_PLANTED = {"light": 10, "medium": 30, "heavy": 60}
_MOST_POINTS, _MOST_COST = 3, 1.03
# How it records, the draws of each pipeline, and the cells across the picture.
_CASES = {
    "12 large draws": ("reused", 4, 1),
    "5,000 small draws": ("reused", 1667, 64),
    "the same, recorded for each frame": ("one-time", 1667, 64),
    "the same, each with another pipeline": ("interleaved", 1667, 64),
}


def _seconds(arguments: list[object], timing: str | None = None) -> float:
    """Of all frames but the first."""
    command = [str(build_programs().scenarios), "materials", *map(str, arguments)]
    environment = environment_for(timing, VKPULSE_DRAWS="1")
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout
    return float(re.findall(r"^seconds (\S+)", output, re.MULTILINE)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096, help="of the picture, in pixels; 256 suits lavapipe")
    parser.add_argument("--rounds", type=int, default=200, help="of the lightest fragment shader")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    missed = 0
    print_heading("Pass", "Frames", "Method", "Shares", "Worst error, points", "Time over bare")
    for title, (how, draws, cells) in _CASES.items():
        size = [options.side, cells, options.rounds]
        frames = max(round(options.seconds * 4 / _seconds([how, draws, 5, *size])), 5)
        ratios, errors = [], []
        for _ in range(options.repeats):
            bare = _seconds([how, draws, frames, *size])
            ratios.append(_seconds([how, draws, frames, *size], "auto") / bare)
            kernels = {kernel.title: kernel for kernel in latest_report().devices[0].in_period.kernels}
            whole = sum(kernels[name].total or 0 for name in _PLANTED) or 1
            shares = {name: 100 * (kernels[name].total or 0) / whole for name in _PLANTED}
            errors.append((max(abs(shares[name] - _PLANTED[name]) for name in shares), [*shares.values()]))
        error, read = max(errors)
        missed += error > _MOST_POINTS or median(ratios) > _MOST_COST
        parts = " : ".join(f"{share:.1f}" for share in read)
        print_row(title, frames, kernels["heavy"].draw_method, parts, f"{error:.1f}", f"{median(ratios):.3f}×")
    if missed:
        sys.exit(f"{missed} of the cases are off by over {_MOST_POINTS} points, or cost over {_MOST_COST}×")


if __name__ == "__main__":
    main()
