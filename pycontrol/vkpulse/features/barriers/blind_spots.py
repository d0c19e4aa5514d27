"""Finds the barriers that may matter to work whose accesses are unknown.

Going away from such work, forwards and then backwards, a barrier may matter until an earlier one on the way has done
all that it could do. That earlier one is always kept, so the others can be judged by the known accesses alone.
"""

from collections.abc import Iterator

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.features.barriers.records import numbered_rows
from vkpulse.features.barriers.results import Doubt
from vkpulse.features.barriers.rules import EVERYTHING, READ_BY_HOST, Scope
from vkpulse.features.barriers.sequence import POLL, WAIT, Blind, Sequence
from vkpulse.trace.tables import Ints

_Halves = tuple[Scope, Scope]  # the one that faces the unknown work, and the other


class _Exposure:
    """What barriers may still have to order, on one side of the unknown work on a queue."""

    def __init__(
        self, doubt: Doubt, position: int, work: Scope, given: Scope | None, older: "_Exposure | None"
    ) -> None:
        self.doubt, self.position = doubt, position
        self.work: Scope = older.work if older and older.work.covers(work) else work
        # The stages that a chain may go on from.
        self.reach: int = (given or work).possible_stages | (older.reach if older else 0)
        self.surely_ordered = [given] if given and not older else []
        self.applied: list[_Halves] = []  # these would do nothing more if they came again
        self.harmless: set[int] = set()  # by number: what was looked at since the latest change
        self._fed_at, self._fed = -1, 0

    def matters(self, near: Scope, far: Scope) -> bool:
        return bool(
            near.possible_stages & self.reach
            and not any(done.covers(far) for done in self.surely_ordered)
            and not any(own_near.covers(near) and own_far.covers(far) for own_near, own_far in self.applied)
        )

    def apply(self, near: Scope, far: Scope, position: int, *, is_global: bool) -> None:
        self.harmless.clear()
        self.reach |= far.possible_stages
        # It may lead more into an earlier barrier's stages. The memory barriers of one command form no chain.
        self.applied = [own for own in self.applied if not own[0].possible_stages & far.possible_stages]
        fed = self._fed if position == self._fed_at else 0
        self._fed_at, self._fed = position, fed | far.possible_stages
        if is_global and near.covers(self.work):
            self.surely_ordered.append(far)
        elif is_global and not near.possible_stages & fed:
            self.applied.append((near, far))


def barriers_in_doubt(sequence: Sequence) -> dict[int, Doubt]:
    """By identity."""
    found: dict[int, Doubt] = {}
    syncs = sequence.syncs
    queue_of_blind = sequence.queue[np.array([each.position for each in sequence.blind], np.int64)]
    for queue, own in rows_by_key(queue_of_blind):
        blind = [sequence.blind[index] for index in own.tolist()]
        rows = np.flatnonzero((syncs.queue == queue) & (syncs.barrier != POLL))
        for barrier, doubt in (*_sweep(sequence, blind, rows, 1), *_sweep(sequence, blind, rows, -1)):
            found.setdefault(barrier, doubt)
    for barrier in _last_for_host(sequence):
        found.setdefault(barrier, "host")
    return found


def _last_for_host(sequence: Sequence) -> list[int]:
    """The host may read what unknown work has written, on any queue and however long ago. Of barriers that make the
    same visible to it, the last before it can look does for all."""
    syncs = sequence.syncs
    since = next((each.position for each in sequence.blind if each.after), len(sequence.kind))
    for_host = np.array([bool(each.second.accesses & READ_BY_HOST.bit) for each in sequence.scopes])[syncs.scopes]
    rows = np.flatnonzero(for_host & (syncs.position >= since))[::-1]
    limit = np.searchsorted(sequence.host_limits, syncs.position[rows], side="right")
    last, _ = numbered_rows(limit, syncs.scopes[rows], (rows + 1) * syncs.is_ranged[rows])
    barriers: list[int] = syncs.barrier[rows[last]].tolist()
    return barriers


def _sweep(sequence: Sequence, blind: list[Blind], rows: Ints, step: int) -> Iterator[tuple[int, Doubt]]:
    forwards = step > 0
    syncs = sequence.syncs
    halves = [each if forwards else each[::-1] for each in sequence.scopes]
    everything = EVERYTHING.second if forwards else EVERYTHING.first
    ahead = [each for each in blind[::-step] if (each.after if forwards else each.before)]  # the next one is last
    is_own_queue = syncs.source_queue == syncs.queue
    columns = (syncs.position, syncs.source, is_own_queue, syncs.scopes, syncs.barrier, syncs.is_ranged)
    exposure: _Exposure | None = None
    waited_until = -1  # backwards: all before this position has ended, for everything that was passed so far
    for position, source, own_queue, number, barrier, is_ranged in zip(
        *(column[rows][::step].tolist() for column in columns), strict=True
    ):
        # What has a barrier's own position is taken to be on both sides of it.
        while ahead and (ahead[-1].position - position) * step <= 0:
            spot = ahead.pop()
            work = (spot.after if forwards else spot.before) or everything
            older = exposure if spot.position >= waited_until or forwards else None
            exposure = _Exposure(spot.doubt, spot.position, work, spot.given and spot.given[forwards], older)
            waited_until = -1
        if exposure is None:
            continue
        if position < waited_until:
            exposure = None
        elif barrier == WAIT and own_queue and sequence.scopes[number] == EVERYTHING:
            if not forwards:
                waited_until = max(waited_until, source)
            elif source > exposure.position:
                exposure = None
        elif number not in exposure.harmless:
            near, far = halves[number]
            if not exposure.matters(near, far):
                exposure.harmless.add(number)
                continue
            is_global = not is_ranged and source == position != exposure.position
            exposure.apply(near, far, position, is_global=is_global)
            if barrier != WAIT:
                yield barrier, exposure.doubt
            if any(done.covers(everything) for done in exposure.surely_ordered) and not forwards:
                exposure = None
