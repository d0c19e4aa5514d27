"""The probes of --lines against answers that are known: counts, planted costs, slowdown, and the time to rewrite."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.running import print_heading, print_row
from support.probe_shaders import build, known_executions, known_input, large_source, marked_lines
from support.probing import Gpu, Job, Outcome, open_gpu
from vkpulse.features.lines.probes.instrument import instrument
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.lines.text import print_lines
from vkpulse.text import duration, size

TURNS = ["both", *["counts", "time", "original"] * 6, *["time", "original"] * 10]
PLANTED = {"one": 0.1, "three": 0.3, "six": 0.6}


class Benchmark:
    def __init__(self, gpu: Gpu, *, reports: bool) -> None:
        self._gpu, self._reports = gpu, reports
        self._slowdowns: list[tuple[str, Outcome]] = []

    def sized(self, on_gpu: int, on_cpu: int) -> int:
        return on_gpu if self._gpu.is_real else on_cpu

    def run(self, name: str, code: bytes, data: bytes, *groups: int) -> tuple[LineProfile, LineProfile]:
        """From all executions, and from the first alone, as in a program that makes one dispatch."""
        outcome = self._gpu.run(Job(code, data, (*groups, 1, 1)[:3], TURNS, read_back=False))
        if name:
            self._slowdowns.append((name, outcome))
            if self._reports:
                print_lines(outcome.profile, name, sys.stdout)
        return outcome.profile, analyse_lines(code, outcome.runs[:1])

    def counts(self) -> None:
        print_heading("Counts", "Invocations", "Lines that are exact", "Same output")
        groups = self.sized(1 << 15, 1 << 8)
        expected, marks = known_executions(64 * groups), marked_lines("known.comp")
        for optimise in (False, True):
            code = build("known.comp", "-g", optimise=optimise)
            turns = ["original", "both", "counts", "time"]
            outcome = self._gpu.run(Job(code, known_input(64 * groups), (groups, 1, 1), turns))
            found = [
                {line.line: line.executions for line in analyse_lines(code, [run]).lines} for run in outcome.runs[:2]
            ]
            exact = sum(all(each.get(marks[mark]) == count for each in found) for mark, count in expected.items())
            name = "after `spirv-opt -O`" if optimise else "as compiled"
            print_row(name, f"{64 * groups:,}", f"{exact} of {len(expected)}", len(set(outcome.outputs)) == 1)
        code, groups = build("reduce.comp", "-g", "--target-env", "vulkan1.1"), groups // 2
        outcome = self._gpu.run(Job(code, known_input(128 * groups), (groups, 1, 1), turns))
        marks, executions = marked_lines("reduce.comp"), {line.line: line.executions for line in outcome.profile.lines}
        each_group = {"odd": 64, "filled": 128, "add": 127, "added": 7 * 128, "total": 1}
        exact = sum(executions[marks[mark]] == count * groups for mark, count in each_group.items())
        print_row("subgroups and barriers", f"{128 * groups:,}", f"{exact} of 5", len(set(outcome.outputs)) == 1)

    def planted_cases(self) -> Iterator[tuple[str, bytes, int]]:
        full = self.sized(4096, 8)
        yield "loops", build("planted.comp", "-g", ROUNDS=500), full
        yield "loops, `-g` and `-O`", build("planted.comp", "-g", optimise=True, ROUNDS=500), full
        yield "loops, `-gVS` and `-O`", build("planted.comp", "-gVS", optimise=True, ROUNDS=500), full
        yield "loops, many waves", build("planted.comp", "-g", optimise=True, ROUNDS=100), 8 * full
        yield "loops, 8 workgroups", build("planted.comp", "-g", optimise=True, ROUNDS=2000), 8
        yield "loops of 20, 60 and 120 rounds", build("planted.comp", "-g", optimise=True, ROUNDS=20), 8
        yield (
            "equal loops, longer bodies",
            build("planted.comp", "-g", optimise=True, ROUNDS=500, LONGER_BODIES=1),
            full,
        )
        yield "small functions in a loop", build("small_functions.comp", "-g", optimise=True, ROUNDS=200), full

    def planted(self) -> None:
        print_heading("Planted 10 : 30 : 60", "Repeated kernel", "Error, points", "One dispatch", "Error, points")
        for name, code, groups in self.planted_cases():
            cells = []
            listed = name if name in ("loops", "loops, 8 workgroups", "small functions in a loop") else ""
            for profile in self.run(listed, code, known_input(64 * groups), groups):
                # The entry point's own load and store are not planted.
                found = {each.name: each.share or 0 for each in profile.functions if each.name in PLANTED}
                shares = {function: share / sum(found.values()) for function, share in found.items()}
                error = max(abs(shares[function] - share) for function, share in PLANTED.items())
                cells += [" : ".join(f"{100 * shares[function]:.1f}" for function in PLANTED), f"{100 * error:.1f}"]
            print_row(name, *cells)

    def memory_bound(self) -> None:
        print_heading("`ReadDictionary` misses the cache", "Costliest, repeated kernel", "Costliest, one dispatch")
        half, groups = 1 << self.sized(26, 24), self.sized(4096, 32)
        data = np.random.default_rng(0).bytes(4 * (half + 64 * groups))
        cases: dict[str, tuple[int, dict[str, int]]] = {
            "a search, in a loop": (groups, {"ROUNDS": 16, "SEARCH": 1}),
            "one load, in a loop": (groups, {"ROUNDS": 64}),
        }
        for name, (count, defines) in cases.items():
            code = build("dictionary.comp", "-g", optimise=True, HALF=half, **defines)
            tops = [profile.functions[0] for profile in self.run(name, code, data, count)]
            print_row(name, *(f"`{top.name}`, {top.share or 0:.0%}" for top in tops))

    def slowdowns(self) -> None:
        side, groups = self.sized(1024, 64), self.sized(1 << 17, 1 << 8)
        ones = np.ones(max(3 * side * side, 512 * groups), "<f4").tobytes()
        tiles = build("tiles.comp", "-g", optimise=True, SIZE=side)
        self.run("matrix product in tiles", tiles, ones[: 12 * side * side], side // 16, side // 16)
        reduction = build("reduce.comp", "-g", "--target-env", "vulkan1.1", optimise=True)
        self.run("reduction with barriers", reduction, ones[: 512 * groups], groups)
        self.run("two loads and a store", build("stream.comp", "-g", optimise=True, HALF=256 * groups), ones, groups)
        print_heading("Kernel", "Original", "Timing", "Counting")
        for name, outcome in self._slowdowns:
            profile, original = outcome.profile, duration(min(outcome.original_durations))
            print_row(name, original, f"{profile.probes.slowdown:.2f}×", f"{profile.probes.counting_slowdown:.2f}×")

    def rewriting(self) -> None:
        print_heading("Rewriting", "Size", "counts", "time", "both", "Counters")
        abilities = replace(self._gpu.abilities, vendor_id=0)
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "large.comp")
            for name, functions, flags in (("with lines", 810, ["-g"]), ("without", 1130, [])):
                source.write_text(large_source(functions))
                code, cells = build(source, *flags), []
                for measure in ("counts", "time", "both"):
                    start = time.process_time()
                    result = instrument(code, "main", {}, abilities, measure)
                    cells.append(f"{time.process_time() - start:.2f} s")
                print_row(f"{functions} functions, {name}", size(len(code)), *cells, size(result.counter_bytes))


def main() -> None:
    parts = ["counts", "planted", "memory_bound", "slowdowns", "rewriting"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--reports", action="store_true", help="print each kernel's report too")
    arguments = parser.parse_args()
    with open_gpu() as gpu:
        print(gpu.name, flush=True)
        benchmark = Benchmark(gpu, reports=arguments.reports)
        for part in arguments.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
