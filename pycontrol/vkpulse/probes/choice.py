"""Choose the regions to time: the costliest that can bear a probe, as far as a few registers go."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from vkpulse.probes.costs import Costs
from vkpulse.probes.regions import Region, find_regions
from vkpulse.probes.shader import Body, Shader
from vkpulse.probes.waits import Waits
from vkpulse.spirv.flow import Construct

_PROBE, _SLOW_PROBE = 20, 100  # two readings of the clock, and the sums
_AFFORDABLE = 0.1  # of a loop's iteration or a function's call
_FREE_PROBES, _FREE_DEEP_PROBES = 2, 12  # in code that runs once
_REGISTERS = 40
_MOST_DEEP = 4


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
    """Outer ones first. `deep` adds barriers and functions that load, also in hot loops: no guess at them is good."""
    timers = [timer for body in shader.bodies.values() for timer in _group(find_regions(shader, body))]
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


def _group(regions: list[Region]) -> list[Timer]:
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
        if at_any_cost or all(self._probes[place] + more <= self._room(*place) for place, more in probes.items()):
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

    def _room(self, body: Body, loop: Construct | None) -> float:
        affordable = _AFFORDABLE * self._costs.of_round(body, loop) / self._probe
        return max(affordable, self._free) if body.once and not loop else affordable
