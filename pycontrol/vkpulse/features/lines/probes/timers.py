"""Choose the regions to time: by a guess at their cost, the costliest that can bear a probe, within a few registers."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from vkpulse.features.lines.probes.shader import Body, Region, Shader, find_regions
from vkpulse.features.lines.probes.waits import Waits
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.flow import Construct
from vkpulse.spirv.module import DAMAGE
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.weights import Weights

_UNKNOWN_TRIPS = 64
_MOST_TRIPS = 1024
_MOST_REPEATS = 1e9  # beyond it, small terms would vanish from the running sums
_BELOW = frozenset((Op.ULessThan, Op.SLessThan, Op.ULessThanEqual, Op.SLessThanEqual))


_PROBE, _SLOW_PROBE = 20, 100  # the cost of two readings of the clock, and of the sums
_AFFORDABLE = 0.1  # of a loop's iteration or a function's call
_FREE_PROBES, _FREE_DEEP_PROBES = 2, 12  # always allowed in code that runs once, however short it is
_REGISTERS = 40
_MOST_DEEP = 4


class Costs:
    """Guesses, before anything has run, at how often each part runs and what it costs in the units of `Weights`."""

    def __init__(self, shader: Shader, weights: Weights, constants: Constants) -> None:
        self._definitions = shader.module.definitions
        self._constants = constants
        self._repeats: dict[int, float] = {}  # by block, for one call of its function
        self._sums: dict[int, list[float]] = {}  # by function, the cost of all instructions before each
        for body in reversed(shader.bodies.values()):
            self._find_repeats(body)
            own: list[float] = list(map(weights.of, body.code))
            for at, callee in body.calls.items():
                own[at] = self._sums[callee][-1]
            costs = (cost * self._repeats[label] for cost, label in zip(own, body.labels, strict=True))
            self._sums[body.id] = [0, *accumulate(costs)]
        self._calls: dict[int, float] = {}
        for body in shader.bodies.values():
            self._calls[body.id] = sum(self.frequency(each, each.labels[at]) for each, at in body.callers) or 1

    def frequency(self, body: Body, label: int) -> float:
        """In one invocation."""
        return self._calls[body.id] * self._repeats[label]

    def of_region(self, region: Region) -> float:
        """For one pass through it."""
        sums = self._sums[region.body.id]
        return (sums[region.end] - sums[region.start]) / self._repeats[region.label]

    def of_round(self, body: Body, loop: Construct | None) -> float:
        """For one iteration of the loop, or one call of the function."""
        sums = self._sums[body.id]
        if not loop:
            return sums[-1]
        start, end = body.blocks[loop.header].start, body.blocks[body.flow.order[loop.end - 1]].stop
        return (sums[end] - sums[start]) / self._repeats[loop.header]

    def _find_repeats(self, body: Body) -> None:
        rounds: dict[Construct | None, float] = {None: 1}
        for loop in body.flow.loops:
            outer = body.flow.loop_of[loop.parent.header] if loop.parent else None
            rounds[loop] = min(rounds[outer] * self._trips(body, loop), _MOST_REPEATS)
        self._repeats.update((label, rounds[loop]) for label, loop in body.flow.loop_of.items())

    def _trips(self, body: Body, loop: Construct) -> float:
        """Understands `for (...; i < CONSTANT; i += CONSTANT)`, and takes it to start at 0."""
        flow = body.flow
        tests = (flow.blocks[label].terminator for label in flow.order[loop.start : loop.start + 2])
        test = next((each for each in tests if each.opcode == Op.BranchConditional), None)
        comparison = self._definitions.get(test.operands[0]) if test else None
        limit = self._constant(comparison.operands[3]) if comparison and comparison.opcode in _BELOW else None
        if limit is None:
            return _UNKNOWN_TRIPS
        sums = [each for each in flow.blocks[loop.latch].instructions if each.opcode == Op.IAdd]
        step = self._constant(sums[-1].operands[3]) if sums else None
        return min(max(limit / (step or 1), 1), _MOST_TRIPS if step else _UNKNOWN_TRIPS)

    def _constant(self, id_: int) -> int | None:
        try:
            return self._constants.scalar(id_)
        except DAMAGE:
            return None


@dataclass(eq=False)
class Timer:
    """Regions that share their sums: the copies of one function, loop or barrier under the same parent."""

    parent: "Timer | None"
    regions: list[Region] = field(default_factory=list)

    @property
    def body(self) -> Body:
        return self.regions[0].body

    @property
    def once(self) -> bool:
        return len(self.regions) == 1 and self.body.runs_once(self.regions[0].label)

    @property
    def registers(self) -> int:
        return (1 if self.once else 3) + (2 if self.regions[0].has_returns else 0)


def choose_timers(
    shader: Shader, costs: Costs, waits: Mapping[int, Waits], *, slow_clock: bool, deep: bool
) -> list[Timer]:
    """Outer first. `deep` also times barriers and functions that load in hot loops, whose cost is hard to guess."""
    timers = [timer for body in shader.bodies.values() for timer in _timers_for(find_regions(shader, body))]
    free = _FREE_DEEP_PROBES if deep else 0 if slow_clock else _FREE_PROBES
    chooser = _Chooser(timers, costs, _SLOW_PROBE if slow_clock else _PROBE, free)

    def worth(timer: Timer) -> float:
        total = sum(costs.of_region(each) * costs.frequency(each.body, each.label) for each in timer.regions)
        return total * {"function": 2, "loop": 1, "barrier": 30 if deep else 1}[timer.regions[0].kind]

    ranked = sorted(filter(worth, timers), key=worth, reverse=True)
    for timer in ranked:
        chooser.take(timer, at_any_cost=deep and timer.regions[0].kind == "barrier")
    if deep:
        left = [each for each in ranked if each not in chooser.chosen and _loads(each.regions[0], waits)]
        for timer in left[:_MOST_DEEP]:
            chooser.take(timer, at_any_cost=True)

    chosen = [timer for timer in timers if timer in chooser.chosen]
    for timer in chosen:
        while timer.parent and timer.parent not in chooser.chosen:
            timer.parent = timer.parent.parent
    return chosen


def _loads(region: Region, waits: Mapping[int, Waits]) -> bool:
    loads = waits[region.body.id].loads
    return region.kind == "function" and bisect_left(loads, region.start) < bisect_left(loads, region.end)


def _timers_for(regions: list[Region]) -> list[Timer]:
    timers: dict[Hashable, Timer] = {}
    around: list[tuple[Region, Timer]] = []
    for region in regions:
        while around and around[-1][0].end <= region.start:
            around.pop()
        if not region.timeable or (around and region.end > around[-1][0].end):
            continue
        parent = around[-1][1] if around else None
        alone = region.has_returns or not (region.name or region.location)
        identity = region.start if alone else (region.name, region.callee) if region.name else region.location
        timer = timers.setdefault((parent, region.kind, identity), Timer(parent))
        timer.regions.append(region)
        around.append((region, timer))
    return list(timers.values())


class _Chooser:
    def __init__(self, timers: list[Timer], costs: Costs, probe: int, free: int) -> None:
        self.chosen: set[Timer] = set()
        self._costs, self._probe, self._free = costs, probe, free
        self._registers = 0
        self._probes: Counter[tuple[Body, Construct | None]] = Counter()
        self._calls: dict[int, list[Timer]] = {}
        for timer in timers:
            self._calls.setdefault(timer.regions[0].callee, []).append(timer)

    def take(self, timer: Timer, *, at_any_cost: bool) -> None:
        needed = self._with_calls(timer) if self._registers < _REGISTERS else set()
        registers = self._registers + sum(each.registers for each in needed)
        if not needed or registers > _REGISTERS:
            return
        probes = Counter(
            (region.body, region.body.flow.loop_of[region.label]) for each in needed for region in each.regions
        )
        if at_any_cost or all(
            self._probes[place] + more <= self._probes_allowed(*place) for place, more in probes.items()
        ):
            self.chosen |= needed
            self._registers = registers
            self._probes += Counter() if at_any_cost else probes

    def _with_calls(self, timer: Timer) -> set[Timer]:
        """Time inside a function can be taken off its callers' only if every call is timed."""
        needed: set[Timer] = set()
        queue = [timer]
        while queue:
            each = queue.pop()
            if each not in self.chosen and each not in needed:
                calls = self._calls.get(each.body.id, [])
                if sum(len(call.regions) for call in calls) < len(each.body.callers):
                    return set()
                needed.add(each)
                queue += calls
        return needed

    def _probes_allowed(self, body: Body, loop: Construct | None) -> float:
        affordable = _AFFORDABLE * self._costs.of_round(body, loop) / self._probe
        return max(affordable, self._free) if body.once and not loop else affordable
