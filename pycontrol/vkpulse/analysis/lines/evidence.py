"""All that is known about a kernel's instructions, for the tables to sum up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from vkpulse.analysis.lines.listing import Listing
from vkpulse.analysis.lines.readings import Counts
from vkpulse.analysis.lines.results import Time
from vkpulse.analysis.lines.spread import Spread
from vkpulse.probes.regions import Region, find_regions
from vkpulse.probes.shader import Body, Shader
from vkpulse.spirv.source_map import Location


@dataclass
class Evidence:
    shader: Shader
    listing: Listing
    counts: Counts
    subgroups: bool
    spreads: Sequence[Spread]  # the least disturbed first; none without a clock
    distorted: bool  # lines then get no times, and those of regions are only estimates

    @cached_property
    def regions(self) -> list[Region]:
        return [region for body in self.shader.bodies.values() for region in find_regions(self.shader, body)]

    @cached_property
    def total(self) -> float:
        return self.spreads[0].total if self.spreads else 0

    @cached_property
    def copies(self) -> dict[Body, list[Region | None]]:
        """For each instruction, the innermost copy of an inlined function that holds it."""
        copies: dict[Body, list[Region | None]] = {
            body: [None] * len(body.code) for body in self.shader.bodies.values()
        }
        for region in self.regions:
            if region.kind == "function" and not region.callee:
                copies[region.body][region.start : region.end] = [region] * (region.end - region.start)
        return copies

    def function_at(self, body: Body, at: int) -> str:
        frames = self.shader.source.frames.get(body.code[at])
        if frames is None:
            copy = self.copies[body][at]
            frames = copy.frames if copy else ()
        return frames[-1].function if frames else self.shader.source.function_names[body.id]

    def location(self, body: Body, indices: Iterable[int]) -> Location | None:
        """Of the first that has one."""
        locations = self.listing.locations
        return next((locations[body.code[at]] for at in indices if body.code[at] in locations), None)

    def executions(self, labels: Iterable[int]) -> int:
        return sum(self.counts.lanes[label] for label in labels)

    def lanes(self, labels: Sequence[int]) -> float | None:
        visits = sum(self.counts.visits[label] for label in labels)
        return self.executions(labels) / visits if visits and self.subgroups else None

    def share(self, cycles: float) -> float | None:
        return cycles / self.total if self.spreads else None

    def time(self, regions: Sequence[Region]) -> Time | None:
        if not self.spreads:
            return None
        ran = [each for each in regions if self.counts.visits[each.label]]
        cycles = sum(float(self.spreads[0].inclusive[each.body.id][each.start : each.end].sum()) for each in ran)
        for spread in self.spreads:
            slots = [spread.slots.get((each.body.id, each.start, each.end)) for each in ran]
            if ran and all(slots):
                numbers = {each[-1] for each in slots if each}
                calls = sum(spread.calls[number] for number in numbers)
                mean = cycles / calls if calls else None
                worst = max(mean or 0, *(spread.worst[number] for number in numbers))
                # Counting can hold a region up for longer than any whole invocation takes without it.
                disturbed = spread is not self.spreads[0] and worst > self.spreads[0].worst[0]
                return Time(cycles / self.total, mean, None if disturbed else worst, measured=not self.distorted)
        visits = sum(self.counts.visits[each.label] for each in ran)
        return Time(cycles / self.total, cycles / visits if visits else None, None, measured=not ran)
