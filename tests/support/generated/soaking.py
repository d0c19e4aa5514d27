"""One process that runs generated programs without end, while controllers come and go."""

import glob
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pytest

from support.generated.checking import assert_totals
from support.generated.controlling import Controllers
from support.generated.generator import generate
from support.generated.interpreting import Controller, Interpreter
from support.generated.model import Program, Totals
from support.generated.setting import Setting
from support.generated.trial import assert_ended_well, environment_for
from support.running import DEADLINE_SECONDS, Runner
from vkpulse.target.endpoints import private_endpoint
from vkpulse.trace import open_trace

SETTING = Setting(queues=2, rendering="dynamic", switches=True)
PROGRAMS_PER_ROUND = 10
CONTROLLER_KINDS = ("probing", "watching", "vanishing", "none")
"""The controllers, which take turns round by round."""

# Mesa starts up to four of these as it needs them.
_MESA_CACHE_THREAD = ":disk$"
# Seconds. It lets go of an order that has ended, and looks every 25 ms.
_FOR_THE_LAYERS_THREAD = 0.06
# lavapipe frees a pipeline only at the next submit.
_SETTLING = Program(SETTING, threads=1, lines=["0 batch", "0 submit 0 0 1", "0 wait-for-device"] * 2, submits=2)


@dataclass(frozen=True)
class Reading:
    """Taken between two rounds, when the program's objects and its controllers are gone."""

    seconds: float
    layer: int
    """Bytes that the layer has allocated, without the definitions."""
    definitions: int
    """Bytes that the layer keeps for controllers that join late. docs/limitations.md has their limits."""
    others: int
    """Bytes that all other code has allocated: the driver, also for the layer's objects, and libzmq."""
    resident: int
    mappings: int
    threads: int
    descriptors: int


def round_of(first_seed: int, *, is_first: bool) -> list[Program]:
    seeds = range(first_seed, first_seed + PROGRAMS_PER_ROUND)
    return [generate(seed, SETTING, is_first=is_first and seed == seeds[0]) for seed in seeds]


def soak(
    runner: Runner,
    rounds: Iterable[list[Program]],
    trace: Path,
    *,
    controller_kinds: Sequence[str] = CONTROLLER_KINDS,
    pause: float = 0,
    on_reading: Callable[[Reading], object] = lambda _: None,
) -> tuple[list[Reading], Totals]:
    """Every output and the trace's totals are held against the model."""
    if not (meter := runner.programs.folder / "libheap_meter.so").exists():
        pytest.skip("measuring the layer's heap takes glibc 2.35")
    readings, totals, began = [], Totals(), time.monotonic()
    with private_endpoint(environment_for(runner, SETTING)) as (endpoint, base):
        environment = base | {"VKPULSE_LINES": "1", "VKPULSE_GEOMETRY": "1"}
        environment |= {"VKPULSE_OUTPUT": str(trace), "VKPULSE_WAIT": "0", "LD_PRELOAD": str(meter)}
        with Interpreter(runner.programs, SETTING, environment) as interpreter:
            for number, programs in enumerate(rounds):
                with Controllers(endpoint) as controllers:
                    _attach(controllers, controller_kinds[number % len(controller_kinds)])
                    _run_round(interpreter, programs, controllers, pause)
                with Controllers(endpoint) as asker:
                    definitions = asker.ask("Watch")["defined"]
                readings.append(_read(interpreter, definitions, time.monotonic() - began))
                totals.add(*programs, _SETTLING)
                on_reading(readings[-1])
            assert_ended_well(interpreter.end(Controller()), SETTING)
    assert_totals(open_trace(trace), totals)
    return readings, totals


def soak_bare(
    runner: Runner,
    rounds: Iterable[list[Program]],
    *,
    pause: float = 0,
    on_reading: Callable[[Reading], object] = lambda _: None,
) -> tuple[list[Reading], Totals]:
    """The same programs without the layer, which shows what the driver does by itself."""
    readings, totals, began = [], Totals(), time.monotonic()
    with Interpreter(runner.programs, SETTING, environment_for(runner, SETTING)) as interpreter:
        for programs in rounds:
            _run_round(interpreter, programs, Controller(), pause)
            readings.append(_read(interpreter, 0, time.monotonic() - began))
            totals.add(*programs, _SETTLING)
            on_reading(readings[-1])
        assert_ended_well(interpreter.end(Controller()), SETTING)
    return readings, totals


def typical(readings: list[Reading], quarter: int, quantity: str) -> float:
    size = len(readings) // 4
    return median(getattr(reading, quantity) for reading in readings[quarter * size :][:size])


def growth(readings: list[Reading], quantity: str) -> float:
    """From the second quarter to the last. In the first, caches and pools fill."""
    return typical(readings, 3, quantity) - typical(readings, 1, quantity)


def what_grows(readings: list[Reading], layer_allowance: int) -> list[str]:
    definitions = growth(readings, "definitions")
    allowed = {
        # The definitions are in blocks, with an index.
        "layer": layer_allowance + definitions / 16,
        # Drivers have pools and caches, and the C library keeps freed pages and the stacks of threads that have ended.
        "others": 4 << 20,
        "resident": (16 << 20) + definitions,
        "mappings": 16,
        "threads": 0,
        "descriptors": 0,
    }
    return [quantity for quantity, most in allowed.items() if growth(readings, quantity) > most]


def _attach(controllers: Controllers, kind: str) -> None:
    if kind == "probing":
        controllers.order_probes("kernel1")
    elif kind == "watching":
        controllers.watch()
        controllers.await_state("connected")
    elif kind == "vanishing":
        controllers.ask("Fetch")
        controllers.hang_up()


def _run_round(interpreter: Interpreter, programs: list[Program], controller: Controller, pause: float) -> None:
    for program in programs:
        answers = interpreter.run(program, controller)
        if answers.heap is None:
            assert_ended_well(interpreter.end(controller), SETTING)
        assert answers.outputs == program.outputs, "the output differs from the model's"
        time.sleep(pause)


def _read(interpreter: Interpreter, definitions: int, seconds: float) -> Reading:
    process = Path(f"/proc/{interpreter.process.pid}")
    # The program notices a moment later that its last connection has closed, and stops libzmq, which alone uses epoll.
    deadline = time.monotonic() + DEADLINE_SECONDS / 10
    while "anon_inode:[eventpoll]" in _descriptors(process) and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(_FOR_THE_LAYERS_THREAD)
    answers = interpreter.run(_SETTLING, Controller())
    resident = re.search(r"RssAnon:\s*(\d+) kB", (process / "status").read_text())
    return Reading(
        seconds,
        layer=answers.heap_of_the_layer - definitions,
        definitions=definitions,
        others=answers.heap - answers.heap_of_the_layer,
        resident=1024 * int(resident[1]),
        mappings=len((process / "maps").read_bytes().splitlines()),
        threads=_count_threads(process),
        descriptors=len(_descriptors(process)),
    )


def _of_threads(process: Path, pattern: str) -> list[Path]:
    return [Path(name) for name in glob.glob(f"{process}/task/*/{pattern}")]  # noqa: PTH207 (Path.glob fails if one ends)


def _count_threads(process: Path) -> int:
    count = 0
    for name in _of_threads(process, "comm"):
        with suppress(FileNotFoundError, ProcessLookupError):
            count += _MESA_CACHE_THREAD not in name.read_text()
    return count


def _descriptors(process: Path) -> list[str]:
    """What each one leads to. Some of the layer's threads have a table of their own."""
    found = set()
    for link in _of_threads(process, "fd/*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            found.add((link.name, str(link.readlink())))
    return [target for _, target in found]
