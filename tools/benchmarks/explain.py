"""`explain` on kernels with planted faults and on their cured twins: its limit, findings, gains, roofs and time."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.running import print_heading, print_row
from support.planted_kernels import PLANTED, Planted
from vkpulse.features.explain.results import Explanation, Roofs
from vkpulse.features.explain.session import Explainer
from vkpulse.features.explain.text import print_explanation
from vkpulse.text import duration, rate

_CLOSE = 0.25


class Benchmark:
    def __init__(self, explainer: Explainer, folder: Path, *, reports: bool) -> None:
        self._explainer, self._folder, self._reports = explainer, folder, reports
        self.limits: list[bool] = []
        self.findings: list[bool] = []
        self.gains: list[bool] = []
        self.seconds: list[float] = []
        tiny, began = next(each for each in PLANTED if each.name == "tiny"), time.monotonic()
        options: dict[str, Any] = tiny.options(cured=False, on_cpu=True)
        first = explainer.explain(tiny.write(folder), measure_roofs=True, **options)
        self.on_cpu = first.on_cpu
        print(f"{first.device}; the roofs and a first explanation took {time.monotonic() - began:.1f} s")
        print_roofs(first.roofs)

    def run(self, planted: Planted) -> None:
        faulty = self._explain(planted, cured=False)
        if planted.needs_statistics and not faulty.executables:
            print_row(planted.name, "the driver gives no statistics", *"-" * 5)
            return
        cured = self._explain(planted, cured=True) if planted.finding else None
        gains = ["-", "-"]
        if cured and faulty.findings:
            predicted, real = faulty.findings[0], faulty.median_ns / cured.median_ns
            gains = [f"{predicted.gain:.2f}× {'measured' if predicted.measured else 'by the counts'}", f"{real:.2f}×"]
            self.gains.append(abs(predicted.gain / real - 1) <= _CLOSE)
        print_row(planted.name, *self._judge(faulty, planted.bounds, planted.finding, planted.line), *gains)
        if cured:
            print_row("its cure", *self._judge(cured, planted.cured_bounds, None, None), "-", "-")

    def _explain(self, planted: Planted, *, cured: bool) -> Explanation:
        began = time.monotonic()
        options: dict[str, Any] = planted.options(cured=cured, on_cpu=self.on_cpu)
        found = self._explainer.explain(planted.write(self._folder), **options)
        self.seconds.append(time.monotonic() - began)
        if self._reports:
            print_explanation(found, sys.stdout)
        return found

    def _judge(self, found: Explanation, bounds: tuple[str, ...], kind: str | None, line: int | None) -> list[str]:
        kinds = [each.kind for each in found.findings]
        self.limits.append(found.bound in bounds or self.on_cpu)  # the planted limits are a GPU's
        self.findings.append(kinds == [kind] * bool(kind) and line in (None, found.line))
        return [
            duration(found.median_ns),
            f"{found.bound}, {found.limit.unit} at {found.limit.share:.0%}{'' if self.limits[-1] else ' (WRONG)'}",
            f"{', '.join(kinds) or 'none'}{'' if self.findings[-1] else ' (WRONG)'}",
            f"{self.seconds[-2 if kind else -1]:.1f} s",
        ]


def print_roofs(roofs: Roofs) -> None:
    print_heading("Roof", "Measured")
    print_row("memory", rate(roofs.bytes_per_second, "B"))
    for footprint, value in roofs.by_footprint:
        print_row(f"reading {footprint >> 10:,} KiB again and again", rate(value, "B"))
    print_row("shared memory", rate(roofs.shared_bytes_per_second, "B"))
    for kind, value in roofs.operations_per_second.items():
        print_row(kind, rate(value, "op"))
    print_row("launch", duration(roofs.launch_ns))
    print_row("invocations that fill it", f"{roofs.filling_invocations:,}")


def main() -> None:
    names = [each.name for each in PLANTED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--device")
    parser.add_argument("--reports", action="store_true", help="print each kernel's report too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Explainer(arguments.device) as explainer:
        benchmark = Benchmark(explainer, Path(folder), reports=arguments.reports)
        print_heading("Kernel", "Time", "Limit", "Findings", "Took", "Predicted gain", "The cure's")
        for planted in PLANTED:
            if planted.name in arguments.only:
                benchmark.run(planted)
    print_heading("Right", "Of")
    print_row(f"{sum(benchmark.findings)} sets of findings, with their line", len(benchmark.findings))
    if not benchmark.on_cpu:
        print_row(f"{sum(benchmark.limits)} limits", len(benchmark.limits))
        print_row(f"{sum(benchmark.gains)} gains within {_CLOSE:.0%}", len(benchmark.gains))
    print(f"\nThe slowest explanation took {max(benchmark.seconds):.1f} s.")


if __name__ == "__main__":
    main()
