"""Feeds each of vkpulse's parsers bad input for a long time. The C++ parts take Clang 16 or newer, with libFuzzer."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.running import print_heading, print_row
from support.fuzzing import Hang, native, spoiled
from support.programs import ROOT

FOLDER = ROOT / "build" / "fuzzing"
_MOST_MUTATIONS = 4
_SPARE_BYTES = 2 << 30


class Part(NamedTuple):
    target: str  # a module in tests/support/fuzzing
    share: float  # of the parser's time
    harness: str | None = None  # libFuzzer drives it, from the target's seeds


class Result(NamedTuple):
    executions: int
    faults: int


PARSERS = {
    "trace": (Part("traces", 0.25, "decoder"), Part("traces", 0.55), Part("updates", 0.2)),
    "requests": (Part("requests", 0.5, "requests"), Part("replies", 0.5)),
    "spirv": (Part("spirv", 0.1, "shader_symbols"), Part("spirv", 0.9)),
    "samples": (Part("samples", 1),),
    "snapshots": (Part("snapshots", 1),),
    "tunings": (Part("tunings", 0.5, "tuning_file"), Part("tunings", 0.5)),
}


def fuzz_python(name: str, seconds: float, seed: int, niceness: int) -> Result:
    """Keeps the first input that fails at each place."""
    target, chance = import_module(f"support.fuzzing.{name}"), Random(seed)
    seeds = target.seeds()
    import pyarrow.parquet  # noqa: F401 (it reserves much address space)

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + _SPARE_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    target.check(target.encode(seeds[0]))
    os.nice(niceness)
    executions, places, deadline = 0, set(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        entropies = [chance.getrandbits(64) for _ in range(chance.randint(1, _MOST_MUTATIONS))]
        data = spoiled(target, chance.choice(seeds), entropies)
        executions += 1
        try:
            target.check(data)
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = ([frame for frame in frames if "pycontrol" in frame.filename] or frames)[-1]
            if (place := f"{Path(frame.filename).stem}-{frame.lineno}-{type(error).__name__}") not in places:
                places.add(place)
                (path := FOLDER / f"{name}-{place}").write_bytes(data)
                print(f"{path.relative_to(ROOT)}: {error!s:.200}", file=sys.stderr)
    return Result(executions, len(places))


def fuzz_native(program: Path, name: str, seconds: float, seed: int, niceness: int) -> Result:
    """Stops at the first fault."""
    target, corpus = import_module(f"support.fuzzing.{name}"), FOLDER / program.name
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir()
    for number, good in enumerate(target.seeds()):
        (corpus / str(number)).write_bytes(target.encode(good))
    options = {"max_total_time": max(round(seconds), 1), "seed": seed, "timeout": 60, "print_final_stats": 1}
    options |= {"malloc_limit_mb": native.MOST_MEGABYTES}
    flags = [*(f"-{key}={value}" for key, value in options.items()), f"-artifact_prefix={corpus}-"]
    command = ["nice", "-n", str(niceness), str(program), *flags, str(corpus)]
    log = corpus.with_suffix(".log")
    with log.open("w") as file:
        done = subprocess.run(command, env=os.environ | native.ENVIRONMENT, stderr=file, check=False)
    if done.returncode:
        print(f"{log.relative_to(ROOT)} describes a fault.", file=sys.stderr)
    executions = re.search(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    return Result(int(executions[1]) if executions else 0, int(done.returncode != 0))


def newest_clang() -> str:
    names = [*(f"clang++-{version}" for version in range(30, 15, -1)), "clang++"]
    return next(filter(None, map(shutil.which, names)), None) or sys.exit(
        "There is no Clang. Install it with libFuzzer (Debian 12: clang-16 libclang-rt-16-dev), or give --only python."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"some of {', '.join(PARSERS)}; all by default")
    parser.add_argument("--seconds", type=float, default=600, help="for each parser")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--nice", type=int, default=0, help="for the fuzzing, but not for building and importing")
    parser.add_argument("--only", choices=("python", "c++"))
    options = parser.parse_args()
    if unknown := set(options.parsers) - set(PARSERS):
        parser.error(f"there is no parser {unknown.pop()}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    print_heading("Parser", "Part", "Seconds", "CPU seconds", "Executions", "Faults")
    faults = 0
    for name in options.parsers or PARSERS:
        for part in PARSERS[name]:
            if options.only == ("python" if part.harness else "c++"):
                continue
            program = native.build_harnesses(newest_clang()) / f"fuzz_{part.harness}" if part.harness else None
            seconds, before = options.seconds * part.share, sum(os.times()[2:4])
            if program:
                result = fuzz_native(program, part.target, seconds, options.seed, options.nice)
            else:
                with ProcessPoolExecutor(1) as child:
                    result = child.submit(fuzz_python, part.target, seconds, options.seed, options.nice).result()
            title = f"{part.harness} (C++)" if part.harness else part.target
            cpu = sum(os.times()[2:4]) - before
            print_row(name, title, round(seconds), round(cpu), f"{result.executions:,}", result.faults)
            faults += result.faults
    sys.exit(int(faults > 0))


if __name__ == "__main__":
    main()
