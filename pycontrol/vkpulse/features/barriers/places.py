"""Groups one device's barriers and races by the place in the program, and names what they are between."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from vkpulse.analysis.arrays import rows_by_key, sum_by
from vkpulse.analysis.kernels import titles_of
from vkpulse.features.barriers import rules
from vkpulse.features.barriers.accesses import READ, WRITE
from vkpulse.features.barriers.check import Verdicts
from vkpulse.features.barriers.guards import ANY_RESOURCE, Dependency, Route
from vkpulse.features.barriers.records import Command, MaskFlag, RangeFlag, Usage, numbered_rows
from vkpulse.features.barriers.results import (
    DOUBTS,
    HOST,
    TRANSITION,
    Masks,
    MemoryRange,
    Needed,
    Race,
    Reason,
    Unknown,
    Unneeded,
)
from vkpulse.features.barriers.sequence import Sequence
from vkpulse.features.barriers.shaders import shader_accesses
from vkpulse.trace.tables import NONE, Bools, Floats, Ints, Trace

UNNEEDED, WIDER, NEEDED, UNKNOWN = range(4)
VERDICT_NAMES = ("unneeded", "wider than needed", "needed", "unknown")

_HAZARDS: tuple[Reason, ...] = ("read after write", "write after read", "write after write")
_OF_HOST, _OF_TRANSITION = -2, -3  # in the place of a kernel
_WRITE_OF_STAGE = {rules.COMPUTE_SHADER: rules.SHADER_WRITE, rules.TRANSFER: rules.TRANSFER_WRITE}


class Places:
    """Only the positions that are `counted` are listed."""

    def __init__(self, trace: Trace, sequence: Sequence, verdicts: Verdicts, counted: Bools) -> None:
        self._trace, self._sequence, self._verdicts, self._counted = trace, sequence, verdicts, counted
        recorded = sequence.recorded
        self._titles: list[str | None] = [*titles_of(trace), TRANSITION, HOST, None]
        self._kernel = np.append(trace.variants.kernel, [NONE])[sequence.by_position(recorded.variant)]
        self._label = sequence.by_position(recorded.label)
        self._identity = sequence.by_position(recorded.identity)

        # By identity.
        self._would_do = self._narrowest_masks()
        verdict = np.where(verdicts.kept, UNKNOWN, UNNEEDED)
        verdict[list(verdicts.witnesses)] = NEEDED
        verdict[verdicts.changes_state != 0] = NEEDED
        verdict[self._would_do.any(axis=1)] = WIDER
        is_barrier = np.isin(sequence.kind, (Command.BARRIER, Command.WAIT_EVENTS))
        self.verdict: Ints = np.where(is_barrier, sequence.by_position(verdict[recorded.identity]), NONE)  # by position

        self._before, self._after, self._ordinal = np.full((3, len(sequence.kind)), NONE, np.int32)
        for _, own in rows_by_key(sequence.queue):
            works = own[self._kernel[own] != NONE]
            kernels, index = np.append(self._kernel[works], [NONE]), np.searchsorted(works, own)
            self._before[own], self._after[own] = kernels[index - 1], kernels[index]
            so_far = np.cumsum(is_barrier[own])
            self._ordinal[own] = so_far - np.maximum.accumulate(so_far * (self._kernel[own] != NONE))

    def title(self, position: int) -> str:
        return self._titles[self._kernel[position]] or ""

    def label(self, position: int) -> str | None:
        return self._sequence.recorded.labels[self._label[position]] or None

    def unneeded(self, saving: Floats | None) -> Iterator[Unneeded]:
        positions = self._with(UNNEEDED)
        first, number = numbered_rows(self._before[positions], self._after[positions], self._label[positions])
        sums = sum_by(number, None if saving is None else saving[positions], 0).tolist()
        examples = positions[first]
        columns = (examples.tolist(), np.bincount(number).tolist(), sums, self._which(examples))
        for at, count, total, which in zip(*columns, strict=True):
            yield Unneeded(*self._neighbours(at), count, None if saving is None else round(total), which)

    def _which(self, examples: Ints) -> Iterator[tuple[int, ...] | None]:
        """For the place of each: the ordinals that are unneeded throughout the run, or None if all are."""
        if not len(examples):
            return
        barriers = np.flatnonzero(self.verdict != NONE)
        _, place = numbered_rows(self._before[barriers], self._after[barriers], self._label[barriers])
        first, number = numbered_rows(place, self._ordinal[barriers])
        stays = sum_by(number, self.verdict[barriers] != UNNEEDED, 0) > 0
        ordinals, rows_of = self._ordinal[barriers[first]], dict(rows_by_key(place[first]))
        for own in place[np.searchsorted(barriers, examples)].tolist():
            rows = rows_of[own]
            yield tuple(sorted(ordinals[rows[~stays[rows]]].tolist())) if stays[rows].any() else None

    def unknown(self) -> Iterator[Unknown]:
        positions = self._with(UNKNOWN)
        doubts = np.zeros(len(self._verdicts.kept), np.int8)
        doubts[list(self._verdicts.doubts)] = [*map(DOUBTS.index, self._verdicts.doubts.values())]
        doubt = doubts[self._identity[positions]]
        for row, count in _groups(self._before[positions], self._after[positions], self._label[positions], doubt):
            yield Unknown(*self._neighbours(positions[row]), count, DOUBTS[doubt[row]])

    def needed(self) -> Iterator[Needed]:
        """Those that are wider than needed too."""
        positions = np.concatenate([self._with(NEEDED), self._with(WIDER)])
        change = self._verdicts.changes_state[self._identity[positions]]
        fixed, change = positions[change != 0], change[change != 0] & MaskFlag.OWNERSHIP
        for row, count in _groups(self._before[fixed], self._after[fixed], self._label[fixed], change):
            reason: Reason = "ownership transfer" if change[row] else "layout transition"
            yield Needed(*self._neighbours(fixed[row]), count, reason, None)

        positions = np.setdiff1d(positions, fixed, assume_unique=True)
        witnesses, barrier = self._verdicts.witnesses, self._identity[positions]
        ends = np.zeros((len(self._verdicts.kept), 3), np.int32)
        ends[list(witnesses)] = self._ends(list(witnesses.values()))
        for row, count in _groups(*ends[barrier].T, self._label[positions], *self._would_do[barrier].T):
            earlier, later, hazard = ends[barrier[row]].tolist()
            masks = self._would_do[barrier[row]].tolist()
            yield Needed(
                earlier=self._titles[earlier],
                later=self._titles[later],
                label=self.label(positions[row]),
                count=count,
                reason=_HAZARDS[hazard],
                range=self._range(witnesses[barrier[row]]),
                would_do=_named(*masks) if any(masks) else None,
            )

    def races(self) -> Iterator[Race]:
        races = [race for race in self._verdicts.races if self._counted[race[2]]]
        ends = self._ends(races)
        for row, count in _groups(*ends.T):
            earlier, later, hazard = ends[row].tolist()
            first, second = (self._titles[kernel] or "" for kernel in (earlier, later))
            yield Race(first, second, count, _HAZARDS[hazard], self._range(races[row]))

    def _with(self, verdict: int) -> Ints:
        return np.flatnonzero((self.verdict == verdict) & self._counted)

    def _neighbours(self, position: int) -> tuple[str | None, str | None, str | None]:
        return self._titles[self._before[position]], self._titles[self._after[position]], self.label(position)

    def _ends(self, dependencies: list[Dependency]) -> Ints:
        """For each: the two kernels, and an index of _HAZARDS."""
        routes = [each[0] for each in dependencies]
        earlier, later = [each[1] for each in dependencies], [each[2] for each in dependencies]
        numbers = {route: number for number, route in enumerate(dict.fromkeys(routes))}
        table = np.array([*map(_described, numbers)], np.int32).reshape(-1, 3)[[*map(numbers.__getitem__, routes)]]
        kernel = np.append(self._kernel, [NONE])
        for column, positions in enumerate((earlier, later)):
            table[:, column] = np.where(table[:, column] < 0, table[:, column], kernel[positions])
        return table

    def _narrowest_masks(self) -> Ints:
        """By identity: the four masks that would do, or zeros if it names no more than those."""
        routes, recorded = self._verdicts.routes, self._sequence.recorded
        numbers = {own: number for number, own in enumerate(set(routes.values()))}
        table = np.array([*map(_masks_for, numbers)], np.int64).reshape(-1, 4)
        masks = np.zeros((len(recorded.kind), 4), np.int64)
        masks[list(routes)] = table[[*map(numbers.__getitem__, routes.values())]]
        owner, is_wider = recorded.identity[recorded.masks["command"]], np.zeros(len(masks), bool)
        for side, column in (("src", 0), ("dst", 2)):
            stages, access = (recorded.masks[f"{side}_{what}"].astype(np.int64) for what in ("stages", "access"))
            is_wider[owner[rules.names_more(stages, access, masks[owner, column])]] = True
        return np.asarray(masks * is_wider[:, None])

    def _range(self, dependency: Dependency) -> MemoryRange | None:
        route, earlier, later, _, earlier_resource, later_resource = dependency
        theirs = self._ranges_of(earlier, earlier_resource, writes=route.earlier.writes)
        if later_resource == ANY_RESOURCE:
            return next((self._described_range(earlier, own, own) for own in theirs), None)
        for own in self._ranges_of(later, later_resource, writes=route.later.writes):
            for other in theirs:
                begin, end = (int(other["base"]) + int(other[edge]) for edge in ("begin", "end"))
                base = int(own["base"])
                if own["space"] == other["space"] and base + int(own["begin"]) < end and begin < base + int(own["end"]):
                    return self._described_range(later, own, other)
        return None

    def _ranges_of(self, position: int, resource: int, *, writes: bool) -> list[np.void]:
        accesses, ranges = self._sequence.accesses, self._sequence.recorded.ranges
        rows, _ = accesses.rows_of(self._sequence.command[[position]])
        own = ranges[accesses.range[rows[accesses.action[rows] == (WRITE if writes else READ)]]]
        return list(own[own["resource"] == resource])

    def _described_range(self, position: int, own: np.void, other: np.void) -> MemoryRange:
        name = "destination" if own["flags"] & RangeFlag.WRITES else "source"
        if own["usage"] == Usage.DESCRIPTOR:
            titles = shader_accesses(self._trace.kernels[self._kernel[position]]).titles
            name = titles[int(own["set"]), int(own["binding"])]
        elif own["usage"] in (Usage.INDIRECT, Usage.TRANSITION):
            name = "indirect arguments" if own["usage"] == Usage.INDIRECT else "image"
        if own["flags"] & (RangeFlag.SUBRESOURCES | RangeFlag.IMAGE_MEMORY):
            return MemoryRange(name, None, None)
        shift = int(other["base"]) - int(own["base"])
        begin, end = (
            max(int(own["begin"]), int(other["begin"]) + shift),
            min(int(own["end"]), int(other["end"]) + shift),
        )
        return MemoryRange(name, begin, end - begin)


def _groups(*columns: Ints) -> Iterator[tuple[int, int]]:
    """The first row of each distinct combination, and how many rows have it."""
    first, number = numbered_rows(*columns)
    return zip(first.tolist(), np.bincount(number).tolist(), strict=True)


def _described(route: Route) -> tuple[int, int, int]:
    earlier, later = (
        _OF_TRANSITION if way.transition else _OF_HOST if way.access == rules.READ_BY_HOST else 0
        for way in (route.earlier, route.later)
    )
    return earlier, later, route.later.writes * (1 + route.earlier.writes)


def _masks_for(routes: frozenset[Route]) -> list[int]:
    """Zeros where a transition is involved, whose stages depend on another barrier's."""
    masks = [0, 0, 0, 0]
    # A write after a read needs no access masks, but Mesa's older drivers ignore a barrier that has none.
    only_after_reads = not any(route.earlier.writes for route in routes)
    for route in routes:
        earlier, later = route.earlier.access, route.later.access
        if not (earlier and later):
            return [0, 0, 0, 0]
        own = [earlier.old_stage, 0, later.old_stage, 0]
        if earlier.writes or only_after_reads:
            own[1::2] = _WRITE_OF_STAGE.get(earlier.old_stage, earlier.old_access), later.old_access
        masks = [old | new for old, new in zip(masks, own, strict=True)]
    return masks


@cache
def _named(src_stages: int, src_access: int, dst_stages: int, dst_access: int) -> Masks:
    stages, access = rules.stage_names, rules.access_names
    return Masks(stages(src_stages), access(src_access), stages(dst_stages), access(dst_access))
