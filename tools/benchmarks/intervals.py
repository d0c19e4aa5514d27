"""How wide the intervals of sampled runs are, and how often they hold the truth. The GPU is simulated."""

import argparse
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.running import print_heading, print_row
from support.sampled import language_model, varying_submits
from vkpulse.features.profile.analysis import analyse

PROGRAMS: dict[str, Callable[[int], tuple[Any, Mapping[str, float]]]] = {
    "a language model for 1 s": language_model,
    "the same, with a third of the samples": partial(language_model, barriers=9, whole=8),
    "the same, with push constants for each layer": partial(language_model, offsets=True),
    "the same, with submits that vary by 10%": partial(language_model, noise=0.1),
    "400 submits of 1 ms that vary by 40%": partial(varying_submits, waits=False),
    "the same, each with a wait": varying_submits,
    "the same, with 5% of the waits late": partial(varying_submits, late=0.05),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", default="", help="the programs whose name matches this regular expression")
    arguments = parser.parse_args()

    print_heading("Program", "Top share", "Its interval, points", "Held", "All shares", "Totals", "Busy time")
    for name, make in PROGRAMS.items():
        if not re.search(arguments.only, name):
            continue
        tops, widths, top_held, held, totals_held, busy_held = [], [], [], [], [], []
        for seed in range(arguments.runs):
            program, truth = make(seed)
            (device,) = analyse(program.trace()).devices
            busy_held.append(abs(device.usage.busy - sum(truth.values())) <= device.busy_margin)
            for kernel in device.kernels:
                true, share = truth[kernel.title], truth[kernel.title] / sum(truth.values())
                (low, high), (least, most) = kernel.share_interval or (0, 0), kernel.total_interval or (0, 0)
                held.append(low <= share <= high)
                totals_held.append(least <= true <= most)
                if true == max(truth.values()):
                    tops.append(share)
                    widths.append((high - low) / 2)
                    top_held.append(held[-1])
        rates = (f"{np.mean(column):.0%}" for column in (top_held, held, totals_held, busy_held))
        print_row(name, f"{np.mean(tops):.0%}", f"±{100 * np.median(widths):.1f}", *rates)


if __name__ == "__main__":
    main()
