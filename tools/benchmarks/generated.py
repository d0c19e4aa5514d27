"""Runs many generated programs under the layer, and holds each against its model. The status is 1 if any differs."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pytest

from support.drivers import DRIVERS
from support.generated.generator import PROGRAMS_PER_PROCESS, generate_process
from support.generated.model import Program
from support.generated.setting import draw_setting
from support.generated.trial import fit_for_validation, run_bare, run_profiled
from support.programs import build_programs
from support.running import Runner

_LONGEST_COMPLAINT = 3000
_REPEATS = 20


@cache
def _runner(driver: str) -> Runner:
    return Runner(build_programs(), DRIVERS[driver](), Path(tempfile.gettempdir()))


def _failures(attempt: Callable[[], None]) -> int:
    failures = 0
    for _ in range(_REPEATS):
        try:
            attempt()
        except AssertionError:
            failures += 1
    return failures


def _whose_fault(runner: Runner, programs: list[Program]) -> str:
    """A race shows only now and then, so one bare run would clear nobody."""
    with tempfile.TemporaryDirectory(prefix="vkpulse-generated-") as scratch:
        with_layer = _failures(lambda: run_profiled(runner, programs, Path(scratch, "again.vkp")))
    without = _failures(lambda: run_bare(runner, programs))
    return f"In {_REPEATS} more runs each, it failed {with_layer} times with the layer and {without} times without."


def _try_process(options: argparse.Namespace, seed: int) -> Counter[str]:
    runner = _runner(options.driver)
    setting = draw_setting(seed)
    programs = generate_process(seed, fit_for_validation(runner, setting) if options.validate else setting)
    try:
        with tempfile.TemporaryDirectory(prefix="vkpulse-generated-") as scratch:
            folder = options.keep or Path(scratch)
            (folder / f"{seed}.script").write_text("".join(program.script for program in programs))
            if options.bare:
                run_bare(runner, programs, validate=options.validate)
            else:
                run_profiled(runner, programs, folder / f"{seed}.vkp", validate=options.validate)
    except pytest.skip.Exception as lack:
        return Counter({f"skipped, since {lack.msg}": len(programs)})
    except Exception as error:
        print(f"FAILED: --first-seed {seed} --count {len(programs)}, in {programs[0].setting}")
        print(f"{type(error).__name__}: {error}"[:_LONGEST_COMPLAINT], flush=True)
        if isinstance(error, AssertionError):
            print(_whose_fault(runner, programs), flush=True)
        return Counter(failed=len(programs))
    submits = sum(program.submits for program in programs)
    return Counter(passed=len(programs), submits=submits, executions=sum(1 for each in programs for _ in each.works))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="processes that run at once")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early, after this long")
    parser.add_argument("--driver", choices=DRIVERS, default="system")
    parser.add_argument("--validate", action="store_true", help="with the validation layer")
    parser.add_argument("--bare", action="store_true", help="without vkpulse, to see whose fault a failure is")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the scripts and traces")
    options = parser.parse_args()
    runner = _runner(options.driver)
    if options.validate and not runner.driver.has_validation:
        parser.error("the Khronos validation layer is not installed")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    print("On lavapipe." if runner.is_lavapipe else "On a GPU.", flush=True)

    began = time.monotonic()
    totals: Counter[str] = Counter(passed=0, failed=0)
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for first in range(0, options.count, step := 25 * PROGRAMS_PER_PROCESS * options.jobs):
            seeds = range(options.first_seed + first, options.first_seed + min(first + step, options.count))
            for result in pool.imap_unordered(partial(_try_process, options), seeds[::PROGRAMS_PER_PROCESS]):
                totals.update(result)
            summary = ", ".join(f"{count:,} {what}" for what, count in totals.items())
            print(f"seeds {options.first_seed} to {seeds[-1]}: {summary}", flush=True)
            if time.monotonic() - began > options.seconds:
                break
        pool.close()
        pool.join()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{time.monotonic() - began:.0f} s, and {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    sys.exit(1 if totals["failed"] else 0)


if __name__ == "__main__":
    main()
