"""How often `vkpulse diff` calls two runs of one program different, and how often it finds a planted change."""

import argparse
from collections import Counter

from benchmarks.running import TRACE, print_heading, print_row, rounds_for, workload
from vkpulse.analysis.diff import Run, compare_runs, run_of
from vkpulse.trace import open_trace


def record(rounds: int, timing: str) -> Run:
    workload(f"--rounds {rounds} --dispatches 20 --submits 60", timing)
    return run_of(open_trace(TRACE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6, help="of each program, in each timing mode; a multiple of 3")
    runs = parser.parse_args().runs
    device = workload("--submits 1")["device"]
    print(device)
    usual, more = (500, 2.0) if "llvmpipe" in device else (rounds_for(100_000), 1.1)
    verdicts = ("same", "faster", "slower", "unclear")
    print_heading("New runs", "Timing", "Traces a side", *verdicts, "Ratios")
    for timing in ("auto", "barriers"):
        old, again, planted = zip(
            *([record(round(usual * own), timing) for own in (1, 1, more)] for _ in range(runs)), strict=True
        )
        for title, new in (("the same program", again), (f"{more:g} times the work", planted)):
            for count in (1, 3):
                found = [
                    kernel
                    for left in range(0, runs, count)
                    for right in range(0, runs, count)
                    for kernel in compare_runs(old[left : left + count], new[right : right + count]).kernels
                    if kernel.kind == "dispatch"
                ]
                tally = Counter[str](kernel.verdict for kernel in found)
                ratios = [kernel.ratio for kernel in found if kernel.ratio]
                spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
                print_row(title, f"`{timing}`", count, *(tally[verdict] for verdict in verdicts), spread)


if __name__ == "__main__":
    main()
