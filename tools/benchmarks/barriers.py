"""Measures --check-barriers: its proof, its estimates, its slowdown of a program, and the time of its analysis."""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import features.barriers.programs as p
import vkpulse
from benchmarks.running import TRACE, environment_for, mean_and_margin, met, print_heading, print_row, workload_program
from features.barriers.playing import player_command
from features.barriers.random_programs import USUAL, prove
from support.drivers import newer_driver, system_driver
from support.programs import build_programs
from vkpulse.analysis.analysed import analyse_trace
from vkpulse.features.barriers.analysis import find_dependencies
from vkpulse.target.environment import profiling_environment
from vkpulse.text import duration, percent, size

_AT_ONCE = 1000  # programs in one process
_CLOSE, _MOST_SLOWDOWN, _SECONDS_FOR_A_MILLION = 0.25, 1.5, 10


def proof(programs: int, first: int, queues: int, folder: Path) -> None:
    built, faults = build_programs(), ["many-queues"] * (queues > 1)
    plain, validating = (newer_driver().environment(built, validate=own, faults=faults) for own in (False, True))
    seeds = range(first, first + programs)
    proofs = [
        prove(seeds[at : at + _AT_ONCE], plain, validating, folder, queues) for at in range(0, programs, _AT_ONCE)
    ]
    verdicts = sum((each.verdicts for each in proofs), Counter[str]())
    failures = {
        name: [failure for each in proofs for failure in getattr(each, name)]
        for name in ("faulty", "harmed", "missed", "unnoticed")
    }
    cautious = [label for each in proofs for label in each.kept_for_validation]
    counts = {
        "Programs": programs,
        "Barriers": verdicts.total(),
        "Unneeded": verdicts["unneeded"],
        "Wider": verdicts["wider"],
        "Planted": sum(each.planted for each in proofs),
        "Needed ones removed": sum(each.removed_needed for each in proofs),
        "Seen by validation": sum(each.seen_by_validation for each in proofs),
        "Kept out of caution": len(cautious),
    }
    print_heading(*counts, *failures)
    print_row(*counts.values(), *map(len, failures.values()))
    if cautious:
        print("Kept out of caution:", *cautious[:20])
    if any(failures.values()):
        sys.exit(str({name: own[:20] for name, own in failures.items() if own}))


def _planted(kernel: str, side_by_side: int, submits: int) -> p.Program:
    """Independent dispatches with a barrier after each. Every so many, one depends on an earlier one."""
    commands = []
    for index in range(64):
        commands += [p.Dispatch(kernel, (p.Place("spare", index % side_by_side),)), p.Barrier("planted", (USUAL,))]
    return p.Program("planted", [p.Record("all", commands[:-1]), *[p.Submit(("all",)), p.Wait()] * submits])


def estimates(submits: int, folder: Path) -> None:
    print_heading("Kernel", "Side by side", "Left out", "With", "Without", "Verdict", "Estimate", "Its error", "Met")
    for kernel in ("bump", "spin"):
        for side_by_side in (2, 8, 64):
            command = player_command([_planted(kernel, side_by_side, submits)], folder)
            checked = vkpulse.check_barriers(command, confirm=True)
            if not checked.dependencies.confirmed:
                print_row(kernel, side_by_side, f"nothing was confirmed (status {checked.status})", *"-" * 6)
                continue
            (found,), judged = checked.dependencies.confirmed, ["-", "-"]
            if found.verdict == "faster":
                error = (found.estimated_saving or 0) / max((found.original_median or 0) - (found.median or 0), 1) - 1
                judged = [f"{error:+.0%}", met(abs(error) <= _CLOSE)]
            *times, estimate = map(duration, (found.original_median, found.median, found.estimated_saving))
            print_row(kernel, side_by_side, found.left_out, *times, found.verdict, estimate, *judged)


def slowdown(command: list[str], runs: int) -> None:
    def seconds(timing: str | None, **variables: str) -> float:
        environment, began = environment_for(timing, **variables), time.perf_counter()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    seconds(None)  # fills the driver's cache
    pairs = [(seconds("auto", VKPULSE_CHECK_BARRIERS="1"), seconds(None)) for _ in range(runs)]
    mean, margin = mean_and_margin([checked / bare for checked, bare in pairs])
    print_heading("Bare, start-up included", "Slowdown", "Met")
    print_row(f"{min(bare for _, bare in pairs):.1f} s", f"{mean:.2f}× ± {margin:.2f}", met(mean < _MOST_SLOWDOWN))
    found = find_dependencies(analyse_trace(vkpulse.open_trace(TRACE)))
    counts = (sum(each.count for each in own) for own in (found.unneeded, found.wider, found.needed, found.missing))
    print_heading("Barriers", "Unneeded", "Wider", "Needed", "Possible races", "Unknown", "Saving")
    saving = percent((found.saving or 0) / max(found.busy, 1), 1)
    print_row(found.barriers, *counts, found.unknown, saving)


def _analysed(path: Path) -> tuple[float, int, int]:
    """In a process of its own, for its peak of memory."""
    began = time.process_time()
    found = vkpulse.analyse(vkpulse.open_trace(path)).features["barriers"]
    assert not found.not_checked, found.not_checked
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, found.barriers


def analysis(commands: int, folder: Path) -> None:
    chance = random.Random(0)
    mixed = []
    for _ in range(1000):
        places = tuple(p.Place("spare", slot * 4, chance.choice((1, 4))) for slot in chance.sample(range(16), 2))
        mixed += [p.Dispatch("step", places), p.Barrier("", (USUAL,))]
    # The driver never sees the commands, which would take lavapipe minutes.
    environment = profiling_environment(system_driver().environment(build_programs(), faults=["dropped-commands"]))
    print_heading("Program", "Commands", "CPU time", "Peak memory", "Trace", "Met")
    for count in (commands // 4, commands):
        repeated = p.Program("mixed", [p.Record("all", mixed), *[p.Submit(("all",))] * (count // len(mixed))])
        for name, command in (
            ("random ranges, submitted again and again", player_command([repeated], folder)),
            (
                "one chain in one command buffer",
                [workload_program(), "--dispatches", str(count // 2), "--submits", "1", "--record-only"],
            ),
        ):
            TRACE.unlink(missing_ok=True)
            variables = {"VKPULSE_OUTPUT": str(TRACE), "VKPULSE_CHECK_BARRIERS": "1"}
            subprocess.run(command, env=environment | variables, stdout=subprocess.DEVNULL, check=True)
            with ProcessPoolExecutor(1) as pool:
                seconds, peak, barriers = pool.submit(_analysed, TRACE).result()
            is_quick = met(seconds < _SECONDS_FOR_A_MILLION * count / 1e6)
            print_row(name, f"{2 * barriers:,}", f"{seconds:.1f} s", size(peak), size(TRACE.stat().st_size), is_quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="*", help="measure only the slowdown of this program, such as llama-bench")
    parser.add_argument("--programs", type=int, metavar="N", help="run only the proof, on that many random programs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--queues", type=int, choices=(1, 2), default=1)
    parser.add_argument("--submits", type=int, default=300, help="of each planted program; 0 leaves those out")
    parser.add_argument("--commands", type=int, default=1_000_000, help="to analyse; 0 leaves that out")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["VKPULSE_LISTEN"] = "off"
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.command:
            slowdown(arguments.command, arguments.runs)
        elif arguments.programs:
            proof(arguments.programs, arguments.first_seed, arguments.queues, Path(scratch))
        else:
            if arguments.submits:
                estimates(arguments.submits, Path(scratch))
            if arguments.commands:
                analysis(arguments.commands, Path(scratch))


if __name__ == "__main__":
    main()
