"""Runs generated programs in one process, while controllers come and go. The status is 1 if it grows."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.running import print_heading, print_row
from support.drivers import DRIVERS
from support.generated.soaking import (
    CONTROLLER_KINDS,
    PROGRAMS_PER_ROUND,
    round_of,
    soak,
    soak_bare,
    typical,
    what_grows,
)
from support.programs import build_programs
from support.running import Runner

# Pools follow the largest program so far, and new programs keep coming.
_LAYER_ALLOWANCE = 256 << 10
_FEWEST_ROUNDS = 16
_SIZES = ("layer", "definitions", "others", "resident")
_UNITS = dict.fromkeys(_SIZES, 1e6) | dict.fromkeys(("mappings", "threads", "descriptors"), 1)


def _rounds(seconds: float, *, alike: bool) -> Iterator[Any]:
    end = time.monotonic() + seconds
    for number in count():
        if number >= _FEWEST_ROUNDS and time.monotonic() > end:
            return
        yield round_of(0 if alike else number * PROGRAMS_PER_ROUND, is_first=number == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--pause", type=float, default=0.25, help="seconds after each program")
    parser.add_argument("--driver", choices=DRIVERS, default="system")
    parser.add_argument("--bare", action="store_true", help="without the layer, to see what the driver does by itself")
    parser.add_argument("--alike", action="store_true", help="the same programs in each round, so that no peak is new")
    parser.add_argument(
        "--controllers", nargs="+", choices=CONTROLLER_KINDS, default=CONTROLLER_KINDS, help="the controllers"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="vkpulse-soak-") as folder:
        runner = Runner(build_programs(), DRIVERS[options.driver](), Path(folder))
        run = (
            soak_bare if options.bare else partial(soak, trace=runner.new_trace(), controller_kinds=options.controllers)
        )
        readings, totals = run(
            runner,
            _rounds(60 * options.minutes, alike=options.alike),
            pause=options.pause,
            on_reading=lambda reading: print(reading, file=sys.stderr, flush=True),
        )
    print(
        f"{readings[-1].seconds:.0f} s, {len(readings):,} rounds, {len(readings) * PROGRAMS_PER_ROUND:,} programs, "
        f"{totals.submits:,} submits, {totals.counts.total():,} executions. Medians, with sizes in MB:"
    )
    print_heading("Quarter", *_UNITS)
    for quarter in range(4):
        print_row(quarter + 1, *(f"{typical(readings, quarter, name) / unit:.4g}" for name, unit in _UNITS.items()))
    if growing := what_grows(readings, _LAYER_ALLOWANCE):
        sys.exit(f"These grow: {', '.join(growing)}.")


if __name__ == "__main__":
    main()
