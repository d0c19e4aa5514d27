"""Reported times and shares beside planted ones."""

import argparse

import numpy as np

from benchmarks.running import latest_report, print_heading, print_row, rounds_for, time_per_dispatch, workload
from vkpulse.features.profile.results import KernelResult


def kernels_of(options: str, timing: str) -> list[KernelResult]:
    workload(options, timing)
    found = [kernel for kernel in latest_report().devices[0].kernels if kernel.kernel.kind == "dispatch"]
    return sorted(found, key=lambda kernel: kernel.kernel.name)


def rounds_option(rounds: list[int]) -> str:
    return f"--rounds {','.join(map(str, rounds))}"


def planted_ratios(unit: int, groups: int) -> None:
    print_heading("Planted 1 : 3 : 6", "Medians", "Largest error")
    for timing in ("each", "barriers", "auto"):
        options = f"{rounds_option([unit, 3 * unit, 6 * unit])} --groups {groups} --dispatches 30 --submits 20"
        medians = np.array([kernel.median for kernel in kernels_of(options, timing)], float)
        ratios = medians / medians[0]
        error = np.abs(ratios / [1, 3, 6] - 1).max()
        print_row(
            f"`{timing}`, shortest {medians[0] / 1000:.0f} µs", " : ".join(f"{r:.2f}" for r in ratios), f"{error:.1%}"
        )


def sampled_shares(name: str, rounds: list[int], more: str, arguments: argparse.Namespace) -> None:
    """The truth is each kernel's time in a bare chain of its own."""
    alone = np.array([min(time_per_dispatch(f"--rounds {own}", 500) for _ in range(2)) for own in rounds])
    truth = alone / alone.sum()
    options = f"{rounds_option(rounds)} --dispatches {500 - 500 % len(rounds)} {more}"
    submits = round(arguments.seconds * 10e9 / workload(f"{options} --submits 10")["wall_ns"])
    errors, covered, timed = [], 0, 0.0
    for _ in range(arguments.turns):
        kernels = kernels_of(f"{options} --submits {submits}", "auto")
        shares = np.array([kernel.share for kernel in kernels], float)
        errors.append(np.abs(shares - truth).max())
        intervals = (kernel.share_interval or (0, 0) for kernel in kernels)
        covered += sum(low <= true <= high for true, (low, high) in zip(truth, intervals, strict=True))
        timed += sum(kernel.timed for kernel in kernels) / sum(kernel.count for kernel in kernels)
    print_row(
        name,
        " / ".join(f"{100 * true:.1f}" for true in truth),
        f"{100 * max(errors):.2f}",
        f"{covered} of {arguments.turns * len(rounds)}",
        f"{timed / arguments.turns:.1%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="the length of one sampled run")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()

    device = workload("--submits 1")["device"]
    print(device)
    # lavapipe cuts loops short past 60,000 rounds.
    on_cpu = "llvmpipe" in device
    planted_ratios(*((3000, 8) if on_cpu else (rounds_for(100_000), 8)))

    unit = 100 if on_cpu else rounds_for(16_000)
    print_heading("Shares under `auto`", "Truth, %", "Worst error, points", "Truth in interval", "Timed")
    sampled_shares("1 : 3 : 6, chain", [unit, 3 * unit, 6 * unit], "", arguments)
    sampled_shares("1 : 3 : 6, chain, reused", [unit, 3 * unit, 6 * unit], "--record reuse", arguments)
    sampled_shares("three tiny and one large, chain", [1, 2, 3, unit], "", arguments)
    sampled_shares("1 : 20, overlapping", [unit, 20 * unit], "--independent", arguments)


if __name__ == "__main__":
    main()
