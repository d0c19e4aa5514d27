"""Ranks the causes of a module's growth: the one whose remedy saves most, then the same for what remains."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from vkpulse.features.compile.copies import Copy
from vkpulse.features.compile.growth import Call, Growth, Loop, Region
from vkpulse.spirv.weights import COPY

Kind = Literal["inout-copy", "unroll", "inline"]

_MOST_SUSPECTS = 5
# Taking an attribute off a loop is a smaller change than reshaping calls, so it wins a close contest.
_PREFERENCE = {"unroll": 1.0, "inout-copy": 1.0, "inline": 0.85}
_WORTH_NAMING = 0.2  # of what remains


@dataclass(eq=False)
class Suspect:
    kind: Kind
    function: int
    detail: int  # a loop's header, or the position of a parameter
    saving: float = 0  # effort
    size: float = 0  # instructions
    count: float = 0  # the most trips of a loop, or how often a function is inlined or a parameter copied
    whole: float = 0  # the effort of the shader, with the remedies of earlier suspects
    loop: Loop | None = None  # the largest copy of it
    copies: dict[Copy, None] = field(default_factory=dict)
    touched: frozenset[int] | None = None  # the members of that parameter which are used; None if it may be any
    path: list[tuple[int, int]] = field(default_factory=list)  # from the entry point: each callee, and its calls


def rank_suspects(growth: Growth) -> tuple[list[Suspect], float, float]:
    """Also the shader's effort and instructions."""
    ranking = _Ranking(growth)
    effort, instructions = ranking.whole, ranking.instructions
    found: list[Suspect] = []
    while len(found) < _MOST_SUSPECTS:
        best = max(ranking.candidates(), key=lambda one: one.saving * _PREFERENCE[one.kind], default=None)
        if best is None or best.saving <= _WORTH_NAMING * ranking.whole:
            break
        found.append(best)
        ranking.remedy(best)
    return found, effort, instructions


class _Ranking:
    def __init__(self, growth: Growth) -> None:
        self._growth = growth
        self._remedied: dict[tuple[Kind, int, int], float] = {}
        self._add_up()

    def remedy(self, suspect: Suspect) -> None:
        suspect.whole = self.whole
        if suspect.kind == "inline":
            suspect.path = self._path_to(suspect.function)
        elif suspect.kind == "inout-copy":
            suspect.touched = self._growth.copies.touched(suspect.function, suspect.detail)
        self._remedied[suspect.kind, suspect.function, suspect.detail] = suspect.count
        self._add_up()

    def candidates(self) -> list[Suspect]:
        found: dict[tuple[Kind, int, int], Suspect] = {}

        def suspect(kind: Kind, function: int, detail: int = 0) -> Suspect:
            return found.setdefault((kind, function, detail), Suspect(kind, function, detail))

        largest: dict[int, float] = defaultdict(float)
        for region in self._growth.regions:
            copies = self._copies[region]
            for part in region.parts:
                effort, size = self._effort[part.body], self._size[part.body]
                if isinstance(part, Loop):
                    loop = suspect("unroll", region.function, part.header)
                    loop.saving += copies * (part.times - 1) * effort
                    loop.size += copies * part.times * size
                    if part.times > loop.count:
                        loop.count, loop.loop = part.times, part
                    continue
                callee = suspect("inline", part.body.function)
                callee.saving += copies * effort
                callee.size += copies * size
                callee.count += self._written[region]
                largest[callee.function] = max(largest[callee.function], effort)
                for copy in part.copies:
                    parameter = suspect("inout-copy", *copy.parameter)
                    parameter.saving += copies * self._moved(copy) * COPY
                    parameter.size += copies * self._moved(copy)
                    parameter.count += copies * len(copy.directions)
                    parameter.copies[copy] = None
        for function, effort in largest.items():
            # One copy stays; and those that unrolling makes are the loop's doing.
            callee = found["inline", function, 0]
            callee.saving -= max(callee.saving / max(callee.count, 1), effort)
        return [one for key, one in found.items() if key not in self._remedied]

    def _times(self, region: Region, part: Loop | Call) -> float:
        if isinstance(part, Loop):
            return 1 if ("unroll", region.function, part.header) in self._remedied else part.times
        return 1 / self._remedied.get(("inline", part.body.function, 0), 1)

    def _moved(self, copy: Copy) -> int:
        if ("inout-copy", *copy.parameter) in self._remedied:
            return 0
        return len(copy.directions) * self._growth.weights.leaves(copy.type)

    def _add_up(self) -> None:
        """Copies for parameters are kept apart from code, so that a call is not blamed for what it is passed."""
        regions, root = self._growth.regions, self._growth.root
        self._effort: dict[Region, float] = {}
        self._size: dict[Region, float] = {}
        for region in regions:
            parts = [(self._times(region, part), part.body) for part in region.parts]
            self._effort[region] = region.effort + sum(times * self._effort[body] for times, body in parts)
            self._size[region] = region.instructions + sum(times * self._size[body] for times, body in parts)

        self._copies: dict[Region, float] = defaultdict(float, {root: 1})
        self._written: dict[Region, float] = defaultdict(float, {root: 1})  # by inlining alone
        moved = 0.0
        for region in reversed(regions):
            for part in region.parts:
                times = self._times(region, part)
                self._copies[part.body] += self._copies[region] * times
                self._written[part.body] += self._written[region] * min(times, 1)
                if isinstance(part, Call):
                    moved += self._copies[region] * sum(map(self._moved, part.copies))
        self.whole = self._effort[root] + moved * COPY
        self.instructions = self._size[root] + moved

    def _path_to(self, function: int) -> list[tuple[int, int]]:
        """The chain of calls that makes the most copies."""
        made: dict[int, Counter[int]] = defaultdict(Counter)
        sites = defaultdict(set)
        for region in self._growth.regions:
            for part in region.parts:
                if isinstance(part, Call):
                    made[part.body.function][region.function] += round(self._written[region])
                    sites[region.function, part.body.function].add(part.instruction)
        path = []
        while function in made:
            ((caller, _),) = made[function].most_common(1)
            path.append((function, len(sites[caller, function])))
            function = caller
        return [(function, 1), *reversed(path)]
