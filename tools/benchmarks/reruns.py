"""How often `vkpulse diff` calls two runs of one program different, and how often it finds a planted change."""

import argparse
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.running import TRACE, print_heading, print_row, rounds_for, workload
from vkpulse.features.diff.findings import compare_runs
from vkpulse.features.diff.results import Judged
from vkpulse.features.diff.runs import Run, run_of
from vkpulse.text import duration
from vkpulse.trace import open_trace

_VERDICTS = ("same", "faster", "slower", "unclear")


def record(rounds: Sequence[int], timing: str, factor: float = 1) -> Run:
    listed = ",".join(str(round(each * factor)) for each in rounds)
    workload(f"--rounds {listed} --dispatches {len(rounds)} --submits 60", timing)
    return run_of(open_trace(TRACE))


@contextmanager
def spinning(processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            spinner = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(spinner.kill)
        yield


def compared(old: Sequence[Run], new: Sequence[Run], count: int) -> Iterator[tuple[str, Judged]]:
    for left in range(0, len(old), count):
        for right in range(0, len(new), count):
            diff = compare_runs(old[left : left + count], new[right : right + count])
            yield from (("", kernel) for kernel in diff.kernels if kernel.kind == "dispatch")
            yield ": busy time", diff.totals.busy_ns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6, help="of each program, in each timing mode; a multiple of 3")
    parser.add_argument("--spinners", type=int, default=3, help="the processes that make the load")
    arguments = parser.parse_args()
    device = workload("--submits 1")["device"]
    print(device)
    on_cpu = "llvmpipe" in device
    rounds = [20, 3000, 30_000] if on_cpu else [rounds_for(time) for time in (10_000, 100_000, 1_000_000)]
    more = 2.0 if on_cpu else 1.1
    found: dict[tuple[str, int], list[Judged]] = defaultdict(list)
    for timing in ("auto", "barriers"):
        old: list[Run] = []
        new: dict[str, list[Run]] = defaultdict(list)
        for _ in range(arguments.runs):
            old.append(record(rounds, timing))
            new["the same program"].append(record(rounds, timing))
            with spinning(arguments.spinners):
                new["the same, under load"].append(record(rounds, timing))
            new[f"{more:g} times the work"].append(record(rounds, timing, more))
        for title, runs in new.items():
            for count in (1, 3):
                for what, result in compared(old, runs, count):
                    found[title + what, count].append(result)
    print("Kernels:", ", ".join(duration(kernel.result.median) for kernel in old[0].kernels))
    print_heading("New runs", "Traces a side", *_VERDICTS, "Ratios")
    for (title, count), kernels in found.items():
        tally = Counter[str | None](kernel.verdict for kernel in kernels)
        ratios = [kernel.ratio for kernel in kernels if kernel.ratio]
        print_row(title, count, *(tally[verdict] for verdict in _VERDICTS), f"{min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
