"""Which work depends on which, whatever the barriers: for the critical path, for moves and for flows."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.features.barriers.accesses import READ
from vkpulse.features.barriers.cells import Cells
from vkpulse.features.barriers.records import Command, RangeFlag, UncheckableError, checked_devices, read_device
from vkpulse.features.barriers.results import Reason
from vkpulse.features.barriers.sequence import Sequence, unroll
from vkpulse.trace.tables import NONE, Bools, Floats, Ints, Trace

MOST_POSITIONS = 50_000  # in the graphs of one device
_MOST_PREDECESSORS = 64  # of one kind: a write may follow any number of reads

Graph = dict[int, dict[int, Reason]]  # for the position of each piece of work, those that it depends on directly


class Work(NamedTuple):
    batch: int  # a row of the trace's
    number: int  # among the batch's work


def graph_of(sequence: Sequence, positions: Ints) -> Graph:
    """Of the work at these positions, as far as its accesses are known."""
    accesses, ranges = sequence.accesses, sequence.recorded.ranges
    positions = positions[sequence.kind[positions] <= Command.OTHER_WORK]
    graph: Graph = {position: {} for position in positions.tolist()}
    rows, owner = accesses.rows_of(sequence.command[positions])
    # Accesses to one image conflict by their subresources, not by its memory.
    image = (ranges["resource"] * (ranges["flags"] & RangeFlag.IMAGE_MEMORY != 0))[accesses.range[rows]]
    columns = (positions[owner], accesses.action[rows] == READ, accesses.begin[rows], accesses.end[rows], image)
    cells = Cells(accesses.points)
    for now, reads, begin, end, own_image in zip(*(column.tolist() for column in columns), strict=True):
        touched = cells.between(begin, end)
        for cell in touched:
            overwrites_read = not reads and any(at != now for at in cell.reads)
            reason: Reason = (
                "read after write" if reads else "write after read" if overwrites_read else "write after write"
            )
            for at, other_image in [*(cell.reads if overwrites_read else cell.writes).items()][-_MOST_PREDECESSORS:]:
                if at != now and not (own_image and own_image == other_image):
                    graph[now].setdefault(at, reason)
            if reads:
                cell.reads[now] = own_image
            else:
                cell.reads, cell.writes = {}, {now: own_image}
        if not reads:
            cells.merge(touched)
    return graph


def critical_path(graph: Graph, time: Floats, is_blind: Bools) -> list[int]:
    """Unknown work may depend on all before it, and all after it on that. Where times are equal, more work wins."""
    ends: dict[int, tuple[float, int, int]] = {NONE: (0, 0, NONE)}  # when, after how much work, and after which
    last = wall = NONE
    for position, predecessors in graph.items():
        before = last if is_blind[position] else max([wall, *predecessors], key=ends.__getitem__)
        ends[position] = (ends[before][0] + time[position], ends[before][1] + 1, before)
        last = max(last, position, key=ends.__getitem__)
        wall = position if is_blind[position] else wall
    path = []
    while last != NONE:
        path.append(last)
        last = ends[last][2]
    return path[::-1]


def moves(graph: Graph, time: Floats, kept_before: Ints, walls_before: Ints) -> Iterator[tuple[int, int]]:
    """Each piece of work that could join the overlap set before its own, with the longest in that set.

    The counts are by position: of the barriers that stay, and of what nothing may be moved across, itself included.
    """
    sets: dict[int, list[int]] = defaultdict(list)
    for position in graph:
        sets[int(kept_before[position])].append(position)
    members = list(sets.values())
    for earlier, own in pairwise(members):
        beside = max(earlier, key=time.__getitem__)
        for position in own:
            is_free = walls_before[position] == walls_before[earlier[0] - 1]
            if is_free and all(predecessor < earlier[0] for predecessor in graph[position]):
                yield position, beside


def flows_in(trace: Trace, batches: Bools) -> Iterator[tuple[Work, Work]]:
    """The dependencies among the first work of these batches."""
    for device in checked_devices(trace) if trace.complete else ():
        with suppress(UncheckableError):
            sequence = unroll(trace, read_device(trace, device))
            row = sequence.batch_rows[sequence.batch]
            positions = np.flatnonzero(np.append(batches, False)[row] & (sequence.kind <= Command.OTHER_WORK))
            positions = positions[:MOST_POSITIONS]
            # A trace that is not as the layer wrote it may disagree with itself.
            batch_rows, counts = np.unique(row[positions], return_counts=True)
            if (counts > trace.batches.timed[batch_rows]).any():
                continue
            works = {
                position: Work(batch, index)
                for batch, own in rows_by_key(row[positions])
                for index, position in enumerate(positions[own].tolist())
            }
            for later, predecessors in graph_of(sequence, positions).items():
                yield from ((works[earlier], works[later]) for earlier in predecessors)
