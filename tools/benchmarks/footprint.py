"""What the layer takes of CPU time, memory and disk."""

import argparse
import os
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.running import (
    TRACE,
    environment_for,
    mean_and_margin,
    print_heading,
    print_row,
    workload,
    workload_program,
)
from benchmarks.turns import heat
from support.drivers import system_driver
from support.programs import build_programs

_TURNS = 4
_DISPATCHES = {
    "A dispatch with its push constants, not sampled": "--independent",
    "The same with a barrier": "",
    "The same with no barrier, but a bind: two kernels in turn": "--independent --rounds 1,2",
}


def recording_times(options: str, **variables: str) -> tuple[float, float]:
    """Nanoseconds for a dispatch with its push constants and its barrier, bare and counted, in the median turn."""
    # Until a kernel's first samples have been submitted, each recording prepares one.
    command, submits = [workload_program(), "--warm-ups", "32", "--record-only", *options.split()], 10
    never_sampled = environment_for("auto", VKPULSE_BUDGET="0.0001", **variables)
    without_layer = environment_for(None, **variables)
    players = heat({"bare": (command, without_layer, submits), "auto": (command, never_sampled, submits)}, 2)
    bare, counted = (np.array(players[name].turns) / (500 * submits) for name in ("bare", "auto"))
    return float(np.median(bare)), float(np.median(bare) + np.median(counted - bare))


def recording_times_without_driver(options: str) -> tuple[float, float]:
    """A test layer drops the commands. That takes out the driver's noise, but leaves the caches to the layer."""
    environment = system_driver().environment(build_programs(), faults=["dropped-commands"])
    return recording_times(options, **dict(environment.items() - os.environ.items()))


def first_recording_time(timing: str | None) -> float:
    dispatches = 4000
    result = workload(f"--record reuse --submits 1 --dispatches {dispatches}", timing)
    return float(result["fastest_record_ns"]) / dispatches


def added_by_layer(name: str, measure: Callable[[], tuple[float, float]]) -> None:
    pairs = [measure() for _ in range(_TURNS)]
    mean, margin = mean_and_margin([profiled - bare for bare, profiled in pairs])
    print_row(name, f"{mean:.0f} ± {margin:.0f} ns, beside the driver's {min(bare for bare, _ in pairs):.0f} ns")


def thread_scaling() -> None:
    def speed_up(timing: str | None) -> float:
        one, eight = (
            min(
                workload(f"--record-only --independent --submits 1500 --threads {threads}", timing)["wall_ns"]
                for _ in range(2)
            )
            for threads in (1, 8)
        )
        return float(8 * one / eight)

    print_row("Recording on 8 threads, beside 1", f"{speed_up('auto'):.1f}× as fast; bare {speed_up(None):.1f}×")


def memory(millions: int) -> None:
    def added(submits: int) -> float:
        bare, profiled = (
            workload(f"--independent --submits {submits}", timing)["peak_rss_bytes"] for timing in (None, "auto")
        )
        return float(profiled - bare) / 1e6

    print_row(
        f"Memory after {millions / 10:g} and {millions} million dispatches",
        f"{added(200 * millions):.1f} and {added(2000 * millions):.1f} MB",
    )


def trace_size(name: str, dispatches: int, submits: int, timing: str) -> None:
    workload(f"--dispatches {dispatches} --submits {submits}", timing)
    print_row(name, f"{TRACE.stat().st_size / (dispatches * (submits + 1)):.1f} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10, help="of dispatches, for the memory figure")
    parser.add_argument("--without-driver", action="store_true", help="only the CPU time, with the commands dropped")
    arguments = parser.parse_args()

    print(workload("--submits 1")["device"])
    print_heading("What", "Measured")
    if arguments.without_driver:
        for name, options in _DISPATCHES.items():
            added_by_layer(name, partial(recording_times_without_driver, options))
        return
    added_by_layer("CPU time, dispatch and push constants, not sampled", partial(recording_times, "--independent"))
    added_by_layer("The same with a barrier", partial(recording_times, ""))
    added_by_layer(
        "The same with both shadows, recorded once", lambda: (first_recording_time(None), first_recording_time("auto"))
    )
    thread_scaling()
    memory(arguments.millions)
    trace_size("Trace, a timed dispatch, 500 a submit", 500, 200, "each")
    trace_size("Trace, a timed dispatch, 1 a submit", 1, 5000, "each")


if __name__ == "__main__":
    main()
