"""Decides which barriers to keep: a set that orders every dependency, and from which none can be left out."""

import gc
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, compress
from operator import itemgetter

import numpy as np

from vkpulse.features.barriers import rules
from vkpulse.features.barriers.accesses import LIMIT_BARRIER, READ, WRITE
from vkpulse.features.barriers.blind_spots import barriers_in_doubt
from vkpulse.features.barriers.cells import Cell, Cells
from vkpulse.features.barriers.guards import ANY_RESOURCE, Dependency, Guards, Route, SearchLimitError, Use, Way
from vkpulse.features.barriers.records import Command, MaskFlag, RangeFlag, numbered_rows
from vkpulse.features.barriers.results import Doubt
from vkpulse.features.barriers.sequence import POLL, WAIT, Sequence
from vkpulse.trace.ranks import numbered
from vkpulse.trace.tables import NONE, Bools, Ints

_BLOCK = 1 << 16  # positions whose accesses are spelled out at once


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Barriers are named by their identity. One that is kept has a witness, a doubt, or a flag of its masks."""

    kept: Bools
    witnesses: dict[int, Dependency]  # one that no other kept barrier orders
    routes: dict[int, frozenset[Route]]  # all that it has to order, for those that could be given other masks
    doubts: dict[int, Doubt]
    changes_state: Ints  # MaskFlag.TRANSITION and OWNERSHIP
    races: list[Dependency]  # one for each pair of commands


def check(sequence: Sequence) -> Verdicts:
    with without_garbage_collection():
        choice = _Choice(sequence)
        _Walk(sequence, choice).run()
        return choice.finish()


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """It would go through the millions of dependencies again and again, and double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Choice:
    """Keeps a guard for each dependency as it comes, and at the end drops those that later ones made redundant."""

    def __init__(self, sequence: Sequence) -> None:
        self._sequence = sequence
        self._guards = Guards(sequence)
        self._served: dict[int, list[Dependency]] = defaultdict(list)
        self._chained: set[int] = set()
        self._races: dict[tuple[int, int], Dependency] = {}
        self._unguarded: dict[Doubt, list[tuple[int, int]]] = defaultdict(list)

        recorded, masks = sequence.recorded, sequence.recorded.masks
        owner = recorded.identity[masks["command"]]
        self._changes_state = np.zeros(len(recorded.kind), np.uint32)
        np.bitwise_or.at(self._changes_state, owner, masks["flags"] & (MaskFlag.TRANSITION | MaskFlag.OWNERSHIP))
        self._doubts = barriers_in_doubt(sequence)
        self.doubt(owner[masks["flags"] & MaskFlag.UNKNOWN != 0], "command")
        self.doubt(recorded.identity[recorded.kind == Command.WAIT_EVENTS], "event")
        self.doubt(owner[(masks["src_stages"] & rules.HOST != 0) & sequence.has_late_host_writes], "host")
        for barrier in (*self._doubts, *np.flatnonzero(self._changes_state).tolist()):
            self._guards.kept[barrier] = 1

    def doubt(self, barriers: Ints, doubt: Doubt) -> None:
        for barrier in barriers.tolist():
            self._doubts.setdefault(barrier, doubt)
            self._guards.kept[barrier] = 1

    def order(self, earlier: Use, at: int, later: Use, now: int, barriers: list[tuple[int, int]]) -> bool:
        """False if nothing orders the two, or if they are to one image, whose subresources decide."""
        if later.is_image_memory and earlier.resource == later.resource:
            return False
        route = later.way.routes.get(earlier.way) or self.route(earlier.way, later.way)
        dependency = (route, at, now, barriers, earlier.resource, later.resource)
        if (barrier := self._guards.only(route, at, now)) >= 0 and not route.is_built_in:
            self._guards.kept[barrier] = 1
            self._served[barrier].append(dependency)
            return True
        try:
            if self.keep_guard(dependency) or self._keep_weaker_guard(dependency):
                return True
        except SearchLimitError:
            self._unguarded["limit"].append((at, now))
            return True
        # A barrier with the wrong masks often works all the same, and the program may rely on that.
        self._unguarded["race"].append((at, now))
        self._races.setdefault((at, now), dependency)
        return False

    def order_if_guarded(self, earlier: Use, at: int, later: Use, now: int, barriers: list[tuple[int, int]]) -> None:
        if not (later.is_image_memory and earlier.resource == later.resource):
            route = self.route(earlier.way, later.way)
            with suppress(SearchLimitError):
                self.keep_guard((route, at, now, barriers, earlier.resource, later.resource))

    def route(self, earlier: Way, later: Way) -> Route:
        if earlier not in later.routes:
            later.routes[earlier] = Route(self._sequence, earlier, later)
        return later.routes[earlier]

    def keep_guard(self, dependency: Dependency) -> bool:
        route = dependency[0]
        # A transition's access masks are for its own image. They serve another in the same memory as a last resort.
        if route.is_built_in and (
            dependency[5] in (dependency[4], ANY_RESOURCE) or not (route.available or route.visible)
        ):
            return True
        guards = self._guards
        if (sync := guards.single(dependency)) != NONE:
            if (barrier := guards.barrier[sync]) != WAIT:
                guards.kept[barrier] = 1
                self._served[barrier].append(dependency)
            return True
        chain = guards.chain(dependency, guards.kept) or guards.chain(dependency, guards.all_but_polls)
        self._keep(chain or [], dependency)
        return bool(chain) or route.is_built_in

    def give_up_on(self, dependency: Dependency) -> None:
        self._unguarded["limit"].append(dependency[1:3])

    def _keep_weaker_guard(self, dependency: Dependency) -> bool:
        if weaker := dependency[0].weaker:
            dependency = (weaker, *dependency[1:])
            if self.keep_guard(dependency):
                return True
        if self._guards.was_polled(dependency):
            return True
        chain = self._guards.chain(dependency, self._guards.all) or []
        self.doubt(np.array([own for sync in chain if (own := self._guards.barrier[sync]) >= 0], int), "poll")
        return bool(chain)

    def _keep(self, guard: list[int], dependency: Dependency) -> None:
        for barrier in {self._guards.barrier[sync] for sync in guard} - {WAIT, POLL}:
            self._guards.kept[barrier] = 1
            self._served[barrier].append(dependency)
            if len(guard) > 1:
                self._chained.add(barrier)

    def finish(self) -> Verdicts:
        for doubt, pairs in self._unguarded.items():
            self._keep_all_between(pairs, doubt)
        kept, firsts = self._guards.kept, [own[0] for own in self._served.values()]
        # Most barriers are the only sync between some two accesses, which settles them whatever becomes of the others.
        witnesses = dict(compress(zip(self._served, firsts, strict=True), self._guards.have_one_sync(firsts).tolist()))
        is_fixed = self._changes_state.astype(bool).tolist()
        for barrier in sorted(self._served.keys() - witnesses.keys()):
            kept[barrier] = 0
            witness, others = self._other_guards(self._served[barrier])
            kept[barrier] = witness is not None or is_fixed[barrier] or barrier in self._doubts
            if witness is None:
                for guard, dependency in others if not kept[barrier] else ():
                    self._keep(guard, dependency)
            elif self._guards.was_polled(witness) and witness[0].later.access != rules.READ_BY_HOST:
                self._doubts.setdefault(barrier, "poll")
            else:
                witnesses[barrier] = witness
        if self._sequence.drops_bare_barriers:
            self._keep_all_around_bare_barriers()
        shared, route_of = cache(frozenset[Route]), itemgetter(0)
        routes = {
            barrier: shared(tuple(map(route_of, self._served[barrier])))
            for barrier in witnesses
            if not (is_fixed[barrier] or barrier in self._doubts or barrier in self._chained)
        }
        is_kept = np.frombuffer(kept, bool)[:POLL]
        return Verdicts(is_kept, witnesses, routes, self._doubts, self._changes_state, list(self._races.values()))

    def _other_guards(self, served: list[Dependency]) -> tuple[Dependency | None, list[tuple[list[int], Dependency]]]:
        """A dependency that the kept barriers do not order, or else the guards of all."""
        guards, others = self._guards, []
        witness = None
        for dependency in served:
            chain = None
            if guards.may_chain(dependency):  # else the only sync between the two is the one that was dropped
                if (sync := guards.single(dependency)) != NONE and guards.kept[guards.barrier[sync]]:
                    others.append(([sync], dependency))
                    continue
                with suppress(SearchLimitError):
                    chain = guards.chain(dependency, guards.kept)
            if chain:
                others.append((chain, dependency))
            elif guards.was_polled(dependency):
                witness = witness or dependency
            else:
                return dependency, []
        return witness, others

    def _keep_all_around_bare_barriers(self) -> None:
        """Where the driver ignores a guard, another barrier may be doing its work."""
        masks, kept = self._sequence.recorded.masks, self._guards.kept
        bare = self._sequence.recorded.identity[masks["command"][masks["src_access"] | masks["dst_access"] == 0]]
        served = (self._served.get(barrier, ()) for barrier in set(bare.tolist()) if kept[barrier])
        if pairs := [dependency[1:3] for own in served for dependency in own]:
            self._keep_all_between(pairs, "driver")

    def _keep_all_between(self, pairs: list[tuple[int, int]], doubt: Doubt) -> None:
        sequence = self._sequence
        identity, size = sequence.by_position(sequence.recorded.identity), len(sequence.command) + 1
        earlier, later = np.array(pairs).T
        inside = np.cumsum(np.bincount(earlier + 1, minlength=size) - np.bincount(later, minlength=size))[:-1] > 0
        self.doubt(np.unique(identity[inside & (sequence.kind == Command.BARRIER)]), doubt)


class _Walk:
    """Goes through all accesses, and hands each pair that conflicts to the choice."""

    def __init__(self, sequence: Sequence, choice: _Choice) -> None:
        self._sequence, self._choice = sequence, choice
        self._cells = Cells(sequence.accesses.points)
        self._way, self._use = cache(Way), cache(Use)

        lengths = [length for batch in sequence.batches for length in (1, *map(len, batch.runs))]
        self._run_ends = list(accumulate(lengths))
        self._host_limits = sequence.host_limits.tolist()
        self._host_limit = NONE
        # Since that limit. Barriers are alike if they have the same scopes and range.
        self._for_host: list[tuple[Dependency, tuple[int, int, int], tuple[int, int] | None]] = []
        self._last_alike: dict[tuple[int, int, int], int] = {}
        self._host_has_barriers = bool((sequence.accesses.range == NONE).any())
        self._not_yet_for_host: set[tuple[int, int]] = set()

    def run(self) -> None:
        order, between = self._choice.order, self._cells.between
        for block in self._blocks():
            for now, action, begin, end, use, sync in block:
                if action == READ:
                    for cell in between(begin, end):
                        # Once a use has read, the cell's writes are visible to it for good.
                        before = cell.reads.get(use)
                        if before is None or cell.is_unordered:
                            for other, at in cell.writes.items():
                                if not order(other, at, use, now, cell.barriers):
                                    cell.is_unordered = True
                        # The read before is kept in case this command goes on to write.
                        if before is None or before[0] != now:
                            cell.reads[use] = (now, before[0] if before else NONE)
                elif action == WRITE:
                    self._write(begin, end, use, now)
                elif action == LIMIT_BARRIER:
                    for cell in between(begin, end):
                        if cell.writes:
                            cell.barriers.append((sync, use.resource))
                else:
                    self._host_may_read(begin, end, use, now, sync)
        self._order_host_reads()

    def _blocks(self) -> Iterator[Iterator[tuple[int, int, int, int, Use, int]]]:
        sequence, accesses, recorded = self._sequence, self._sequence.accesses, self._sequence.recorded
        resource, flags = (np.append(recorded.ranges[name], [0])[accesses.range] for name in ("resource", "flags"))
        scopes = np.append(sequence.scopes_of_masks, [NONE])[np.where(accesses.action == WRITE, accesses.masks, NONE)]
        columns = (accesses.access, scopes, resource, flags)
        examples, alike = numbered_rows(*columns)
        described = list(zip(*(column[examples].tolist() for column in columns), strict=True))
        # A barrier's syncs are its masks, in their order.
        first_masks = np.append(np.searchsorted(recorded.masks["command"], recorded.masks["command"]), [NONE])
        within = accesses.masks - first_masks[accesses.masks]
        for start in range(0, len(sequence.command), _BLOCK):
            positions = start + np.flatnonzero(sequence.command[start : start + _BLOCK] != NONE)
            rows, owner = accesses.rows_of(sequence.command[positions])
            now = positions[owner]
            keys, key = numbered(alike[rows] << 32 | sequence.queue[now])
            uses = [self._use_of(own & 0xFFFFFFFF, *described[own >> 32]) for own in keys.tolist()]
            yield zip(
                *(own.tolist() for own in (now, accesses.action[rows], accesses.begin[rows], accesses.end[rows])),
                map(uses.__getitem__, key.tolist()),
                (sequence.first_sync[now] + within[rows]).tolist(),
                strict=True,
            )

    def _use_of(self, queue: int, access: int, scopes: int, resource: int, flags: int) -> Use:
        transition = None if scopes == NONE else self._sequence.scopes[scopes]
        way = self._way(queue, None if access == NONE else rules.ACCESSES[access], transition)
        of_image = bool(flags & RangeFlag.IMAGE_MEMORY)
        is_partial = of_image and not flags & RangeFlag.WHOLE_IMAGE
        return self._use(way, resource, of_image, is_partial, bool(flags & RangeFlag.HOST_VISIBLE))

    def _write(self, begin: int, end: int, use: Use, now: int) -> None:
        """Accesses that this one is ordered after are forgotten: what guards it, guards them."""
        order, cells = self._choice.order, self._cells.between(begin, end)
        are_alike = True
        for cell in cells:
            reads, writes, last_read = {}, {}, NONE
            for other, both in cell.reads.items():
                if (at := both[both[0] == now]) != NONE:
                    last_read = at if at > last_read else last_read
                    if not order(other, at, use, now, cell.barriers) or use.is_partial:
                        reads[other] = both
            if reads or last_read == NONE or cell.is_unordered:
                for other, at in cell.writes.items():
                    if at == now or not order(other, at, use, now, cell.barriers) or use.is_partial:
                        writes[other] = at
            else:
                for other, at in cell.writes.items():
                    if self._validation_may_overlook(cell, at, last_read, now, is_alike=other.way is use.way):
                        self._choice.order_if_guarded(other, at, use, now, cell.barriers)
            cell.is_unordered = bool(reads or writes)
            are_alike &= not cell.is_unordered
            if not writes:
                cell.barriers = []
            writes[use] = now
            cell.reads, cell.writes = reads, writes
        if are_alike and len(cells) > 1:
            self._cells.merge(cells)
        if self._host_has_barriers and use.is_host_visible:
            self._not_yet_for_host.add((begin, end))

    def _validation_may_overlook(self, cell: Cell, written: int, last_read: int, now: int, *, is_alike: bool) -> bool:
        """Across command buffers, synchronization validation may miss the reads between two writes: if those are of
        two kinds, or if each read is in a command buffer that holds neither."""
        end = self._end_of_run(written)
        if end > now or not is_alike:
            return end <= now
        return self._end_of_run(last_read) <= now and all(at >= end for at, _ in cell.reads.values())

    def _end_of_run(self, position: int) -> int:
        return self._run_ends[bisect_right(self._run_ends, position)]

    def _host_may_read(self, begin: int, end: int, use: Use, now: int, sync: int) -> None:
        """Nothing shows what the host reads, so all that a barrier makes visible to it has to stay so."""
        limit = self._host_limits[bisect_right(self._host_limits, now)]
        if limit != self._host_limit:
            self._order_host_reads()
            self._host_limit = limit
        is_global, host = begin == end, self._way(use.way.queue, rules.READ_BY_HOST, None)
        alike = (int(self._sequence.syncs.scopes[sync]), begin, end)
        self._last_alike[alike] = sync
        for stretch in sorted(self._not_yet_for_host) if is_global else [(begin, end)]:
            for cell in self._cells.between(*stretch):
                for other, at in cell.writes.items():
                    if other.is_host_visible and at != now:
                        route = self._choice.route(other.way, host)
                        dependency = (route, at, limit, cell.barriers, other.resource, ANY_RESOURCE)
                        self._for_host.append((dependency, alike, stretch if is_global else None))
        if is_global:
            self._not_yet_for_host.clear()

    def _order_host_reads(self) -> None:
        """The latest first, since its guard may do for all."""
        while self._for_host:
            dependency, alike, stretch = self._for_host.pop()
            try:
                if self._choice.keep_guard(dependency):
                    continue
            except SearchLimitError:
                self._choice.give_up_on(dependency)
                continue
            # The barrier may be for an earlier write, of which this one has left a part.
            self._choice.doubt(self._sequence.syncs.barrier[[self._last_alike[alike]]], "host")
            if stretch:
                self._not_yet_for_host.add(stretch)
