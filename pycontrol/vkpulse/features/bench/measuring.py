"""The method: how long to warm up, in which order to run the variants, and when to stop."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, Protocol

import numpy as np

from vkpulse.analysis.verdict import Comparison, centre_and_margin, compare_rounds, shared_confidence
from vkpulse.gpu.description import Turn
from vkpulse.trace.tables import Floats, Ints

FEWEST_COPIES, _MOST_COPIES = 6, 16  # of each pipeline, where there is time to make any
_SHORTEST_SPAN_NS = 200_000
_FEWEST_TICKS = 1000
_LARGEST_BATCH = 256
_LARGEST_ISOLATED_BATCH = 8
_LONGEST_WITH_LEAD_IN_NS = 5_000_000
_LONGEST_SUBMIT_NS = 50_000_000  # a driver resets a GPU that does not answer

_WINDOW_SECONDS = 0.03
_FEWEST_WINDOWS = 3
_SETTLED = 0.01
_FEWEST_ROUNDS = 24  # for stopping early
_ROUNDS_FOR_A_VERDICT = 12
_OVERTIME = 20  # times the default time, to get those of a slow shader
_FEWEST_SECONDS = 0.1


class Runner(Protocol):
    tick: float

    @property
    def isolated(self) -> bool:
        """Whether each dispatch is timed by itself."""

    def run(self, turns: Sequence[Turn]) -> list[float]: ...


@dataclass(frozen=True)
class Rules:
    variants: int
    seconds: float
    floor: float
    strict_time: bool = False
    cold: bool = False


@dataclass(frozen=True, eq=False)
class Measurement:
    times: Floats  # by round and variant
    placements: Ints  # by round: which copy of the pipelines ran
    batches: list[int]
    warm_up_seconds: float
    settled: bool
    seconds: float  # warm-up included
    stopped: Literal["tight", "time"]

    def against(self, baseline: int, floor: float) -> list[Comparison]:
        confidence = shared_confidence(len(self.batches) - 1)
        return [
            compare_rounds(self.times[:, baseline], own, self.placements, floor=floor, confidence=confidence)
            for own in self.times.T
        ]


def measure(runner: Runner, rules: Rules, first_seconds: float, clock: Callable[[], float]) -> Measurement:
    """Each variant has run once before, which took `first_seconds` in all, compiling included."""
    typical = np.array([runner.run([Turn(variant)])[0] for variant in range(rules.variants)])
    began = clock()
    has_time = first_seconds * (FEWEST_COPIES - 1) <= rules.seconds / 2
    copies = _make_copies(runner, rules, typical, clock) if has_time else 1

    warming = clock()
    turns = _turns(typical, runner, rules)
    typical, settled = _warm_up(_submits(runner, turns, typical, copies), typical, rules.seconds / 4, clock)
    turns = _turns(typical, runner, rules)

    warm = clock()
    rounds: list[tuple[int, Floats]] = []
    next_look = _FEWEST_ROUNDS
    for done in _submits(runner, turns, typical, copies):
        rounds += done
        spent = clock() - began
        enough = rules.strict_time or len(rounds) >= _ROUNDS_FOR_A_VERDICT or spent > _OVERTIME * rules.seconds
        time_is_up = spent >= rules.seconds and enough
        if time_is_up or (len(rounds) >= next_look and clock() - warm >= _FEWEST_SECONDS):
            placements, times = map(np.array, zip(*rounds, strict=True))
            batches = [turn.batch for turn in turns]
            found = Measurement(times, placements, batches, warm - warming, settled, spent, "tight")
            if len(rounds) >= _FEWEST_ROUNDS and _is_tight(found, rules.floor):
                return found
            if time_is_up:
                return Measurement(times, placements, batches, warm - warming, settled, spent, "time")
            next_look = math.ceil(1.3 * len(rounds))
    raise AssertionError


def quick_rounds(runner: Runner, rules: Rules, typical: Floats) -> Iterator[Floats]:
    """Without end, warm-up or copies: enough to rank variants, not for a verdict. `typical` is one time of each."""
    for rounds in _submits(runner, _turns(typical, runner, rules), typical, 1):
        yield from (times for _, times in rounds)


def _make_copies(runner: Runner, rules: Rules, typical: Floats, clock: Callable[[], float]) -> int:
    """Returns how many there are. Only more of them narrow the part of the interval that placement causes."""
    deadline, copies = clock() + rules.seconds / 5, 1
    while copies < FEWEST_COPIES or (copies < _MOST_COPIES and clock() < deadline):
        new = range(copies, max(copies + 1, FEWEST_COPIES))
        # They compile side by side, and on some drivers only when they run.
        turns = [Turn(variant, copy) for copy in new for variant in range(rules.variants)]
        _run_in_short_submits(runner, turns, len(new) * float(typical.sum()))
        copies = new.stop
    return copies


def _turns(typical: Floats, runner: Runner, rules: Rules) -> list[Turn]:
    """Variants within a factor of two of the fastest share its batch size, and so the timestamps' own cost."""
    fastest = max(float(typical.min()), 1)
    span = max(0 if rules.cold else _SHORTEST_SPAN_NS, _FEWEST_TICKS * runner.tick)
    batch = min(math.ceil(span / fastest), _LARGEST_ISOLATED_BATCH if runner.isolated else _LARGEST_BATCH)
    lead_in = not rules.cold and fastest < _LONGEST_WITH_LEAD_IN_NS
    return [
        Turn(variant, 0, max(batch >> int(math.log2(max(own / fastest, 1))), 1), lead_in)
        for variant, own in enumerate(typical.tolist())
    ]


def _submits(runner: Runner, turns: list[Turn], typical: Floats, copies: int) -> Iterator[list[tuple[int, Floats]]]:
    """Without end: the rounds of one submit, each with its placement. A round runs every variant once."""
    round_ns = float(np.dot(typical, [turn.batch + turn.lead_in for turn in turns]))
    together = copies if round_ns * copies <= _LONGEST_SUBMIT_NS else 1
    orders = _orders(len(turns))
    for first in count(0, together):
        placements = [number % copies for number in range(first, first + together)]
        random.shuffle(placements)  # or the start of a submit would seem to be a trait of one copy
        queue = [turns[variant]._replace(copy=copy) for copy in placements for variant in next(orders)]
        times = dict(zip(queue, _run_in_short_submits(runner, queue, round_ns * together), strict=True))
        yield [(copy, np.array([times[turn._replace(copy=copy)] for turn in turns])) for copy in placements]


def _run_in_short_submits(runner: Runner, turns: list[Turn], total_ns: float) -> list[float]:
    parts = [turns] if total_ns <= _LONGEST_SUBMIT_NS else [[turn] for turn in turns]
    return [time for part in parts for time in runner.run(part)]


def _orders(variants: int) -> Iterator[list[int]]:
    """Each random order is followed by its reverse, so that not even chance lets one variant go first more often."""
    while True:
        order = random.sample(range(variants), variants)
        yield order
        yield order[::-1]


def _warm_up(
    submits: Iterator[list[tuple[int, Floats]]], typical: Floats, seconds: float, clock: Callable[[], float]
) -> tuple[Floats, bool]:
    """Until times stop falling. Returns the latest ones, and whether they had."""
    began = clock()
    windows: list[float] = []
    while clock() - began < seconds and typical.sum() < seconds * 1e9:
        opened = clock()
        rounds: list[Floats] = []
        while not rounds or clock() - opened < min(_WINDOW_SECONDS, seconds):
            rounds += [times for _, times in next(submits)]
        typical = np.median(rounds, axis=0)
        windows.append(float(np.log(np.maximum(typical, 1)).mean()))
        if len(windows) >= _FEWEST_WINDOWS and windows[-1] > min(windows[-_FEWEST_WINDOWS:-1]) - _SETTLED:
            return typical, True
    return typical, False


def _is_tight(found: Measurement, floor: float) -> bool:
    """Whether more rounds would add little: they shrink the noise, but not what differs between copies."""
    logarithms = np.log(np.maximum(found.times, 1))
    if len(found.batches) == 1:
        return centre_and_margin(logarithms[:, 0])[1] <= floor / 4
    for baseline in {0, int(np.argmin(np.median(found.times, axis=0)))}:
        for own, comparison in zip(logarithms.T, found.against(baseline, floor), strict=True):
            if comparison.interval is None or comparison.ratio is None:
                return False
            centre, noise = centre_and_margin(own - logarithms[:, baseline])
            wanted = max(floor / 4, abs(centre) / 50)
            if comparison.verdict == "unclear":  # a ratio right at the floor stays so however long we measure
                wanted = max(floor / 20, math.log(comparison.interval[1] / comparison.ratio) / 8)
            if noise > wanted:
                return False
    return True
