"""Finds the barriers and waits that order one access after another: its guard."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from vkpulse.features.barriers.rules import NO_STAGE, Access, Scopes
from vkpulse.features.barriers.sequence import POLL, WAIT, Sequence
from vkpulse.trace.tables import NONE, Bools, Ints

ANY_RESOURCE = -1
_STEPS_FOR_ANY_TRACE = 2_000_000
_STEPS_FOR_EACH_COMMAND = 8


@dataclass(eq=False)
class Way:
    """How and where memory is accessed: by a command, or by a layout transition between these scopes."""

    queue: int
    access: Access | None
    transition: Scopes | None = None
    routes: dict["Way", "Route"] = field(default_factory=dict)  # from earlier ones

    @cached_property
    def writes(self) -> bool:
        return self.access is None or self.access.writes


@dataclass(slots=True, eq=False)
class Use:
    """What guards an access also guards the earlier ones with the same use, so only the latest has to be kept."""

    way: Way
    resource: int
    is_image_memory: bool = False  # it stands for an image among the resources that share its memory
    is_partial: bool = False  # and was to only a part of that image
    is_host_visible: bool = False


class Route:
    """What it takes to order one way after another, and the syncs that do so by themselves."""

    __slots__ = (
        *("earlier", "later", "first_stages", "second_stages", "available", "visible"),
        *("weaker", "is_built_in", "suffices", "is_usable", "syncs", "positions", "last"),
    )

    def __init__(self, sequence: Sequence, earlier: Way, later: Way, *, visible: bool = True) -> None:
        self.earlier, self.later = earlier, later
        self.first_stages = NO_STAGE | (earlier.transition.second.stages if earlier.transition else 0)
        self.second_stages = NO_STAGE | later.transition.first.stages if later.transition else 0
        self.available = self.visible = 0  # bits of ACCESSES. A transition's writes are available by themselves.
        if earlier.access:
            self.first_stages = earlier.access.stage
            self.available = earlier.access.bit * earlier.writes
        if later.access:
            self.second_stages = later.access.stage
            self.visible = later.access.bit * (earlier.writes and visible)
        # Vulkan lets a write follow one that is only available. Synchronization validation wants it visible too.
        self.weaker = Route(sequence, earlier, later, visible=False) if self.visible and later.writes else None

        self.is_built_in = earlier.queue == later.queue and self._is_ordered_by_transition()
        self.suffices = [self.begins_with(each) and self.ends_with(each) for each in sequence.scopes]
        syncs = sequence.syncs
        usable = (syncs.queue == later.queue) & (syncs.source_queue == earlier.queue) & (syncs.barrier != POLL)
        if self.available or self.visible:
            usable &= ~syncs.is_ranged
        usable &= np.array(self.suffices)[syncs.scopes]
        self.is_usable, rows = usable.tobytes(), np.flatnonzero(usable)
        self.syncs, self.positions = _numbers(rows), _numbers(syncs.position[rows])
        self.last = NONE  # the guard that was found last

    def begins_with(self, scopes: Scopes) -> bool:
        return bool(scopes.first.stages & self.first_stages) and not self.available & ~scopes.first.accesses

    def ends_with(self, scopes: Scopes) -> bool:
        return bool(scopes.second.stages & self.second_stages) and not self.visible & ~scopes.second.accesses

    def _is_ordered_by_transition(self) -> bool:
        before, after = self.earlier.transition, self.later.transition
        if before and after:
            return bool(before.second.stages & after.first.stages)
        return self.ends_with(before) if before else after is not None and self.begins_with(after)


# A route, the two positions, the cell's buffer and image barriers, and the two resources.
Dependency = tuple[Route, int, int, list[tuple[int, int]], int, int]


class SearchLimitError(Exception):
    """Searches for chains have taken all the time that a trace of this size is given."""


class Guards:
    def __init__(self, sequence: Sequence) -> None:
        self._sequence = sequence
        syncs = sequence.syncs
        # NONE indexes the extra row, which guards nothing.
        self.position, self._queue, self._source, self._source_queue, self._scopes, self.barrier = (
            _numbers(np.append(column, [NONE])) for column in syncs[:6]
        )
        self._count = len(syncs.position)
        self._steps_left = _STEPS_FOR_ANY_TRACE + _STEPS_FOR_EACH_COMMAND * len(sequence.command)
        self._first_sync = _numbers(np.append(sequence.first_sync, [self._count]))
        self._making_available = cache(self._find_making_available)
        self._polls = cache(self._find_polls)

        # By barrier, and then for POLL and WAIT.
        self.kept = bytearray(len(sequence.recorded.kind) + 2)
        self.kept[WAIT] = 1
        self.all_but_polls = bytearray(b"\1" * len(self.kept))
        self.all_but_polls[POLL] = 0
        self.all = bytearray(b"\1" * len(self.kept))

    def single(self, dependency: Dependency) -> int:
        """A sync that suffices alone, or NONE. It is a kept one if there is any; else the latest, which serves most of
        the dependencies to come, and a global one before one with a range."""
        route, earlier, later, ranged, earlier_resource, later_resource = dependency
        position, source, barrier, kept = self.position, self._source, self.barrier, self.kept
        sync: int = route.last
        if source[sync] > earlier and position[sync] < later and kept[barrier[sync]]:
            return sync
        with_range = found = NONE
        for sync, resource in reversed(ranged):
            if position[sync] <= earlier:
                break
            if (
                route.suffices[self._scopes[sync]]
                and source[sync] > earlier
                and position[sync] < later
                and self._queue[sync] == route.later.queue == route.earlier.queue
                and (resource == earlier_resource or not route.available)
                and (later_resource in (resource, ANY_RESOURCE) or not route.visible)
            ):
                if kept[barrier[sync]]:
                    return sync
                with_range = max(with_range, sync)
        positions = route.positions
        index = bisect_left(positions, later) - 1
        while index >= 0 and positions[index] > earlier:
            sync = route.syncs[index]
            if source[sync] > earlier:
                if kept[barrier[sync]]:
                    route.last = sync
                    return int(sync)
                if found == NONE:
                    found = route.last = sync
            index -= 1
        return with_range if found == NONE else found

    def only(self, route: Route, earlier: int, later: int) -> int:
        """The barrier of the one sync between the two, if that suffices; else a number below 0. It needs no search."""
        sync = self._first_sync[earlier + 1]
        is_guard = self._first_sync[later] - sync == 1 and route.is_usable[sync] and self._source[sync] > earlier
        barrier: int = self.barrier[sync] if is_guard else NONE
        return barrier

    def have_one_sync(self, dependencies: list[Dependency]) -> Bools:
        """Whether nothing else can order each: neither a chain, nor a poll of any queue."""
        earlier, later = (np.array([each[at] for each in dependencies], int) for at in (1, 2))
        syncs, first_sync = self._sequence.syncs, np.asarray(self._first_sync)
        is_poll = syncs.barrier == POLL
        seen = np.maximum.accumulate(np.append([NONE], syncs.source[is_poll]))
        is_unseen = seen[np.searchsorted(syncs.position[is_poll], later, "right")] <= earlier
        return np.asarray((first_sync[later] - first_sync[earlier + 1] <= 1) & is_unseen)

    def may_chain(self, dependency: Dependency) -> bool:
        """Whether the two accesses have more than one sync between them."""
        return bool(self._first_sync[dependency[2]] - self._first_sync[dependency[1] + 1] > 1)

    def chain(self, dependency: Dependency, usable: bytearray) -> list[int] | None:
        """Syncs that suffice together. The first makes a write available, the last makes it visible, and the second
        scope of each meets the first scope of the next."""
        route, earlier, later, ranged, earlier_resource, later_resource = dependency
        begin, end = self._first_sync[earlier + 1], self._first_sync[later]
        if end - begin < 2:
            return None
        own = {sync: resource for sync, resource in ranged[bisect_left(ranged, (begin,)) :] if sync < end}
        if route.available:
            rows = self._making_available(route.earlier)
            begin = min(rows[bisect_left(rows, begin)], end, *own)
        if self._steps_left < 0 and begin < end:
            raise SearchLimitError
        is_ranged, all_scopes = self._sequence.syncs.is_ranged, self._sequence.scopes
        # Each is a queue, a position from which its stages follow the access, those stages, and the chain so far.
        links: list[tuple[int, int, int, list[int]]] = []
        reached: dict[int, int] = {}
        for sync in range(begin, end):
            self._steps_left -= 1
            if not usable[self.barrier[sync]]:
                continue
            scopes, source, source_queue = all_scopes[self._scopes[sync]], self._source[sync], self._source_queue[sync]
            chain: list[int] | None = None
            if source > earlier and source_queue == route.earlier.queue and route.begins_with(scopes):
                is_in_range = not route.available or not is_ranged[sync] or own.get(sync) == earlier_resource
                chain = [] if is_in_range else None
            for queue, since, stages, so_far in links if chain is None else ():
                if queue == source_queue and since < source and stages & scopes.first.stages:
                    chain = so_far
                    break
            if chain is None:
                continue
            queue = self._queue[sync]
            if queue == route.later.queue and route.ends_with(scopes):
                is_own = sync in own and later_resource in (own[sync], ANY_RESOURCE)
                if not route.visible or is_own or not is_ranged[sync]:
                    return [*chain, sync]
            if scopes.second.stages & ~reached.get(queue, 0):
                reached[queue] = reached.get(queue, 0) | scopes.second.stages
                links.append((queue, self.position[sync], scopes.second.stages, [*chain, sync]))
        return None

    def was_polled(self, dependency: Dependency) -> bool:
        """Whether the program had seen the earlier access end when it submitted the later one."""
        route, earlier, later = dependency[:3]
        positions, sources = self._polls(route.earlier.queue, route.later.queue)
        index = bisect_right(positions, later)
        return bool(index and sources[index - 1] > earlier)

    def _find_making_available(self, way: Way) -> Any:
        """The global syncs that do, and one past the end."""
        syncs, bit = self._sequence.syncs, way.access.bit if way.access else 0
        does = np.array([bool(each.first.accesses & bit) for each in self._sequence.scopes])[syncs.scopes]
        return _numbers(
            np.append(np.flatnonzero(does & ~syncs.is_ranged & (syncs.source_queue == way.queue)), [self._count])
        )

    def _find_polls(self, source_queue: int, queue: int) -> tuple[Any, Any]:
        syncs = self._sequence.syncs
        own = (syncs.barrier == POLL) & (syncs.source_queue == source_queue) & (syncs.queue == queue)
        return _numbers(syncs.position[own]), _numbers(syncs.source[own])


def _numbers(column: Ints) -> Any:
    """Nearly as quick to index as a list, in a tenth of the memory."""
    return column.astype(np.int32).data
