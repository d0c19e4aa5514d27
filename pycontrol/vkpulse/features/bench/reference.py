"""What a snapshot's own shader does with some contents, as the measure for other outputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vkpulse.gpu.description import Resource
from vkpulse.gpu.members import Member, Members
from vkpulse.gpu.outputs import REPEATS, Array, Difference, compare, compare_sorted

Contents = Mapping[Resource, Array]


@dataclass(frozen=True)
class Mismatch:
    member: Member
    difference: Difference
    # At its first value:
    is_missing: bool  # the memory is as it was, and should not be
    is_extra: bool  # the other way round

    @property
    def place(self) -> str:
        """How many values, and the first."""
        difference, leaf = self.difference, self.member.leaf
        index = np.unravel_index(difference.first * leaf.size // difference.total, leaf.shape)
        first = leaf.name + "".join(f"[{each}]" for each in index)
        return f"{difference.count:,} of {difference.total:,} values in {self.member.title}, first {first}"

    @property
    def text(self) -> str:
        difference = self.difference
        amount = f", with differences of up to {difference.distance:.3g}" if np.isfinite(difference.distance) else ""
        return f"{self.place}: {difference.actual} against {difference.expected}{amount}"


@dataclass
class Judgement:
    mismatch: Mismatch | None = None
    unknown: list[str] = field(default_factory=list)  # the titles of those that vary too much to tell
    reordered: list[str] = field(default_factory=list)  # and of those that agree only once sorted


@dataclass
class Reference:
    run: Callable[[], Contents]  # gives what the original writes
    before: Callable[[Resource], Array]
    members: Members
    tolerance: float | None

    @cached_property
    def outputs(self) -> Contents:
        return self.run()

    def after(self, resource: Resource) -> Array:
        return self.outputs[resource] if resource in self.outputs else self.before(resource)

    @cached_property
    def spread(self) -> dict[Member, list[Difference]]:
        """How further runs differ from the first, as sums by atomic operations do, and races."""
        found: dict[Member, list[Difference]] = {}
        for _ in range(REPEATS):
            for resource, data in self.run().items():
                for member, actual, expected in self._pairs(resource, data):
                    difference = compare(actual, expected, 0, member.format, mixed=member.mixed)
                    if difference and member.any_order:
                        found.setdefault(member, [])
                        difference = compare_sorted(actual, expected, 0)
                    if difference:
                        found.setdefault(member, []).append(difference)
        return found

    def judge(self, outputs: Contents) -> Judgement:
        found = Judgement()
        for resource, data in outputs.items():
            for member, actual, expected in self._pairs(resource, data):
                tolerance = self.tolerance if member.written else 0
                if not (in_place := compare(actual, expected, tolerance, member.format, mixed=member.mixed)):
                    continue
                if not (difference := compare_sorted(actual, expected, tolerance) if member.any_order else in_place):
                    found.reordered.append(member.title)
                elif any(map(difference.is_like, self.spread.get(member, ()))):
                    found.unknown += [member.title] * (not difference.may_be_rounding)
                else:
                    index = np.unravel_index(in_place.first * member.leaf.size // in_place.total, member.leaf.shape)
                    before, own, right = (
                        member.bits(each)[index] for each in (self.before(resource), data, self.after(resource))
                    )
                    found.mismatch = Mismatch(member, in_place, bool(own == before), bool(right == before))
                    return found
        return found

    def _pairs(self, resource: Resource, data: Array) -> Iterator[tuple[Member, Array, Array]]:
        """Each member's numbers and the right ones. Bytes that several members share count for the first."""
        right = self.after(resource)
        if np.array_equal(data, right):
            return
        rest = data.copy()
        for member in self.members.of(resource):
            yield member, member.numbers(rest), member.numbers(right)
            member.bits(rest)[...] = member.bits(right)
