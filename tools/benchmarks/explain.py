"""`explain` on kernels with planted faults and on their cured twins: every target, against the hardware and CUDA."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cuda_roofs import cuda_roofs
from benchmarks.running import met, print_heading, print_row
from support.planted_kernels import PLANTED, Planted
from vkpulse.errors import VkpulseError
from vkpulse.features.counters.metrics import CONFLICTS, L1_SECTORS, READ
from vkpulse.features.counters.script import sample_counters
from vkpulse.features.explain.results import SECTOR, Explanation, Roofs
from vkpulse.features.explain.session import Explainer, explain
from vkpulse.features.explain.text import print_explanation
from vkpulse.text import duration, rate

_CLOSE, _EXACT = 0.25, 0.05
_UNCACHED_BYTES = 256 << 20
# With their cures, 23 kernels that cover every finding and every limit.
_ONE_OF_EACH = (
    *("strided_loads", "columns_of_a_tile", "workgroup_of_four", "a_case_for_each_lane", "two_workgroups"),
    *("few_counters", "local_array", "much_shared_memory", "chase", "tiny", "copy", "all_members_of_structs"),
    *("fused_multiply_adds", "outer_index_of_a_tile"),
)


class Target(NamedTuple):
    name: str
    figure: str
    is_met: bool | None  # None if it was not measured


class Benchmark:
    def __init__(self, explainer: Explainer, folder: Path, *, reports: bool) -> None:
        self._explainer, self._folder, self._reports = explainer, folder, reports
        self.limits: list[bool] = []
        self.findings: list[bool] = []
        self.gains: list[bool] = []
        self.seconds: list[float] = []
        self.explained: dict[str, Explanation] = {}
        tiny, began = _named("tiny"), time.monotonic()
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
        if cured and not faulty.findings:
            self.gains.append(False)
        elif cured:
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
        self.explained[planted.name + ", cured" * cured] = found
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


def count_errors(found: Explanation) -> Iterator[tuple[str, float, float, float]]:
    """Each count that the hardware has too: its name, ours, the hardware's, and the error."""
    counters, footprint = found.counters or {}, found.footprint
    in_global, shared = ([each for each in found.accesses if each.space == space] for space in ("global", "shared"))
    counts: list[tuple[str, float, float]] = []  # each with what its error is relative to, at least
    if all(each.sectors for each in in_global) and "spills" not in [each.kind for each in found.findings]:
        sectors = sum(each.sectors or 0 for each in in_global)
        counts.append((L1_SECTORS, sectors, 1))
        # Only then is the footprint what DRAM delivers: no cache holds it, and no sector is fetched twice.
        if footprint.total >= _UNCACHED_BYTES and footprint.complete and SECTOR * sectors < 1.01 * footprint.total:
            counts += [(READ, footprint.read, 1)] * all(each.op == "load" or each.efficiency == 1 for each in in_global)
    if shared and all(each.conflicts is not None and each.op != "atomic" for each in shared):
        counts.append((CONFLICTS, sum(each.conflicts or 0 for each in shared), sum(each.requests for each in shared)))
    for name, ours, least in counts:
        if name in counters:
            yield name, ours, counters[name], (ours - counters[name]) / max(counters[name], least)


def compare_counts(explained: dict[str, Explanation]) -> list[Target]:
    print_heading("Kernel", "Count", "From the probes", "The hardware's", "Error")
    errors: dict[str, list[float]] = {READ: [], L1_SECTORS: [], CONFLICTS: []}
    for title, found in explained.items():
        for name, ours, theirs, error in count_errors(found):
            print_row(title, name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{error:+.1%}")
            errors[name].append(abs(error))
    notes = (note for each in explained.values() for note in each.notes if "hardware counters" in note)
    print(*dict.fromkeys(notes), sep="\n")
    return [
        Target(
            f"{name}: within {_EXACT:.0%} of the hardware's",
            f"{sum(each <= _EXACT for each in own)} of {len(own)}, the worst by {max(own, default=0):.1%}",
            max(own) <= _EXACT if own else None,
        )
        for name, own in errors.items()
    ]


def compare_roofs(roofs: Roofs) -> list[Target]:
    try:
        theirs = cuda_roofs()
    except Exception as error:  # CuPy has many ways to lack a GPU or a library
        print(f"\nNo roofs from CUDA: {error}")
        return [Target("Roofs: 90% of CUDA's", "", None)]
    pairs = zip(("a copy", "FP32"), ("B", "op"), (roofs.bytes_per_second, roofs.flops_per_second), theirs, strict=True)
    return [
        Target(f"Roof: 90% of CUDA's for {name}", f"{ours / cuda:.0%} of {rate(cuda, unit)}", ours >= 0.9 * cuda)
        for name, unit, ours, cuda in pairs
    ]


def compare_sampled_run(copy: Explanation, folder: Path, device: str | None) -> Target:
    """`run --counters` on a program that does nothing but that copy."""
    planted = _named("copy")
    options = {"device": device, **planted.options(cured=False, on_cpu=copy.on_cpu)}
    program = f"import vkpulse; vkpulse.bench({str(planted.write(folder))!r}, **{options!r})"
    found = sample_counters([sys.executable, "-c", program], environment={"VKPULSE_TIMING": "each"}).counters
    name, expected = (
        "run --counters: the copy's highest DRAM reads, within 25%",
        1e9 * copy.footprint.read / copy.median_ns,
    )
    if not found:
        return Target(name, "", None)
    print(f"\nrun --counters: {found.mean}, other work {found.other_work}", *found.kernels[:3], sep="\n")
    read = found.highest.read_bytes_per_second or 0
    return Target(name, f"{rate(read, 'B')} for {rate(expected, 'B')}", abs(read / expected - 1) <= _CLOSE)


def _named(name: str) -> Planted:
    return next(each for each in PLANTED if each.name == name)


def _all_right(name: str, outcomes: list[bool], *, applies: bool = True) -> Target:
    return Target(name, f"{sum(outcomes)} of {len(outcomes)}", all(outcomes) if applies and outcomes else None)


def main() -> None:
    names = [each.name for each in PLANTED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=_ONE_OF_EACH)
    parser.add_argument("--all", dest="only", action="store_const", const=names, help="every planted kernel")
    parser.add_argument("--device")
    parser.add_argument("--reports", action="store_true", help="print each kernel's report too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with Explainer(arguments.device) as explainer:
            benchmark = Benchmark(explainer, folder := Path(scratch), reports=arguments.reports)
            print_heading("Kernel", "Time", "Limit", "Findings", "Took", "Predicted gain", "The cure's")
            for name in arguments.only:
                try:
                    benchmark.run(_named(name))
                except VkpulseError as error:  # the other kernels are still worth their time on a GPU
                    print_row(name, f"failed: {error}", *"-" * 5)
                    benchmark.findings.append(False)
        on_gpu, began = not benchmark.on_cpu, time.monotonic()
        options: dict[str, Any] = _named("copy").options(cured=False, on_cpu=benchmark.on_cpu)
        copy = explain(_named("copy").write(folder), device=arguments.device, **options)
        alone, slowest = time.monotonic() - began, max(benchmark.seconds, default=0)
        targets = [
            _all_right("The right limit", benchmark.limits, applies=on_gpu),
            _all_right("The right findings, on the right line", benchmark.findings),
            _all_right(f"Gains within {_CLOSE:.0%} of the cure's", benchmark.gains, applies=on_gpu),
            *compare_counts(benchmark.explained | {"copy": copy}),
            *compare_roofs(copy.roofs),
            Target(
                "Under 5 s", f"{alone:.1f} s in a new session; at most {slowest:.1f} s in one", max(alone, slowest) < 5
            ),
            compare_sampled_run(copy, folder, arguments.device),
        ]
    print_heading("Target", "Figure", "Met")
    for name, figure, is_met in targets:
        print_row(name, *(("not measured", "-") if is_met is None else (figure, met(is_met))))


if __name__ == "__main__":
    main()
