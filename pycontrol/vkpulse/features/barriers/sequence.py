"""All that a device executed, in one order. A position is an index into it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vkpulse.analysis.arrays import expand_ranges, rows_by_key
from vkpulse.features.barriers import rules
from vkpulse.features.barriers.accesses import Accesses, find_accesses
from vkpulse.features.barriers.records import Command, MaskFlag, Recorded, UncheckableError, numbered_rows
from vkpulse.features.barriers.results import DOUBTS, Doubt
from vkpulse.features.barriers.rules import EVERYTHING, Scope, Scopes
from vkpulse.features.barriers.submits import Batch, Submits
from vkpulse.trace.tables import NONE, Bools, Gpu, Ints, Trace

MOST_COMMANDS = 20_000_000

# In the place of a barrier. They index tables by command from the end.
WAIT, POLL = -1, -2


class Syncs(NamedTuple):
    """Every dependency that the program set up, by position: each memory barrier of each barrier, and each wait.

    One orders what came before `source` on `source_queue`, and what comes after `position` on `queue`.
    """

    position: Ints
    queue: Ints
    source: Ints
    source_queue: Ints
    scopes: Ints  # an index of Sequence.scopes
    barrier: Ints  # its command's identity; WAIT for a semaphore or a host's wait; POLL for what may have been luck
    is_ranged: Bools


class Blind(NamedTuple):
    """Something at a position that may touch any memory. A half is None if nothing on that side can depend on it."""

    position: int
    doubt: Doubt
    before: Scope | None  # all that it may need of earlier work
    after: Scope | None  # all that later work may need of it
    given: Scopes | None = None  # where it is itself a barrier or a semaphore: what that orders anyway


@dataclass(frozen=True, eq=False)
class Sequence:
    recorded: Recorded
    accesses: Accesses
    batches: list[Batch]
    batch_rows: Ints  # in the trace's table; NONE if it has none
    # By position.
    batch: Ints
    command: Ints  # NONE where a batch begins
    kind: Ints
    queue: Ints
    first_sync: Ints  # of a barrier
    syncs: Syncs
    scopes: list[Scopes]
    scopes_of_masks: Ints
    blind: list[Blind]  # by position
    has_late_host_writes: bool  # the host may write while a batch waits, which no submit makes visible
    drops_bare_barriers: bool  # the driver may ignore one without access masks, as Mesa does before 25.0.4

    @property
    def host_limits(self) -> Ints:
        """The positions from which the host may read: where a batch has ended, or an event is set."""
        return np.append(np.flatnonzero(np.isin(self.kind, (Command.BATCH, Command.SET_EVENT))), [len(self.kind)])

    def by_position(self, column: Ints) -> Ints:
        """For a column of the recorded commands."""
        return np.asarray(np.append(column, [NONE])[self.command])


def unroll(trace: Trace, recorded: Recorded) -> Sequence:
    submits = Submits(recorded)
    batches = submits.batches
    if batches and batches[-1].end > MOST_COMMANDS:
        raise UncheckableError(f"the program ran more than {MOST_COMMANDS:,} commands. Give it less to do")
    runs = [run for batch in batches for run in (range(NONE, 0), *batch.runs)]
    command, _ = expand_ranges(*(np.array(own, np.int64) for own in ([run.start for run in runs], [*map(len, runs)])))
    kind = np.append(recorded.kind, np.uint8(Command.BATCH))[command]
    batch = np.cumsum(command == NONE) - 1
    queue = np.array([each.queue for each in batches], np.int32)[batch]

    builder = _SyncBuilder(recorded, command, queue)
    host_reads = np.array([bool(each.second.accesses & rules.READ_BY_HOST.bit) for each in builder.scopes], bool)
    accesses = find_accesses(trace, recorded, host_reads[builder.scopes_of_masks])
    builder.add_blind_commands(np.append(accesses.doubt, [NONE])[command], kind)
    builder.add_events(batches, kind, host_polls=submits.host_polls_events)
    builder.add_semaphores(batches)
    batch_rows = _rows_in_trace(trace, batches)
    syncs, first_sync = builder.finish(_polls(trace, batches, batch_rows))
    gpus = (trace.gpus[trace.queues[row].gpu] for row in recorded.queues.values())
    return Sequence(
        recorded=recorded,
        accesses=accesses,
        batches=batches,
        batch_rows=batch_rows,
        batch=batch,
        command=command,
        kind=kind,
        queue=queue,
        first_sync=first_sync,
        syncs=syncs,
        scopes=list(builder.scopes),
        scopes_of_masks=builder.scopes_of_masks,
        blind=sorted(builder.blind, key=lambda each: each.position),
        has_late_host_writes=builder.waits_for_outside,
        drops_bare_barriers=any(map(_drops_bare_barriers, gpus)),
    )


def _drops_bare_barriers(gpu: Gpu) -> bool:
    version = re.match(r"Mesa (\d+)\.(\d+)\.(\d+)", gpu.driver)
    return bool(version and not gpu.is_cpu and tuple(map(int, version.groups())) < (25, 0, 4))


class _SyncBuilder:
    def __init__(self, recorded: Recorded, command: Ints, queue: Ints) -> None:
        self.blind: list[Blind] = []
        self.waits_for_outside = False
        self.scopes = {EVERYTHING: 0}
        self._recorded, self._command, self._queue = recorded, command, queue
        self._waits: list[tuple[int, int, int, int]] = []  # position, source, source queue and scopes

        masks = recorded.masks
        names = ["src_stages", "src_access", "dst_stages", "dst_access"]
        first, number = numbered_rows(*(masks[name] for name in names))
        known = [
            self._number(Scopes(rules.first_scope(*own[:2]), rules.second_scope(*own[2:])))
            for own in masks[names][first].tolist()
        ]
        self.scopes_of_masks = np.array(known, np.int64)[number]
        counts = np.append(np.bincount(masks["command"], minlength=len(recorded.kind)), [0])
        self._masks, self._position = expand_ranges((np.cumsum(counts) - counts)[command], counts[command])
        self._source = self._position.copy()
        self._scopes = self.scopes_of_masks[self._masks]

    def add_blind_commands(self, doubt: Ints, kind: Ints) -> None:
        for position in np.flatnonzero(doubt != NONE).tolist():
            after, before = rules.ANY_DISPATCH if kind[position] == Command.DISPATCH else EVERYTHING
            self.blind.append(Blind(position, DOUBTS[doubt[position]], before, after))
        # The other half of a transfer of ownership may be outside the device, and neither half is in any stage.
        scopes = list(self.scopes)
        for row in np.flatnonzero(self._recorded.masks["flags"][self._masks] & MaskFlag.OWNERSHIP).tolist():
            own = scopes[self._scopes[row]]
            self.blind.append(Blind(int(self._position[row]), "ownership", EVERYTHING.second, EVERYTHING.first, own))

    def add_events(self, batches: list[Batch], kind: Ints, *, host_polls: bool) -> None:
        """A wait orders what came before the command that set its event. Setting one that is set does nothing."""
        rows = np.flatnonzero(kind[self._position] != Command.BARRIER)
        scopes = list(self.scopes)
        by_host = [(batch.begin, *change) for batch in batches for change in batch.host_events][::-1]
        set_by: dict[int, tuple[int, Scope] | None] = {}
        masks = self._recorded.masks[["event", "flags"]][self._masks[rows]]
        for row, (event, flags) in zip(rows.tolist(), masks.tolist(), strict=True):
            position, own = int(self._position[row]), scopes[self._scopes[row]]
            while by_host and by_host[-1][0] < position:
                _, changed, is_set = by_host.pop()
                set_by.setdefault(changed, None) if is_set else set_by.pop(changed, None)
            self._source[row] = NONE
            if kind[position] == Command.RESET_EVENT:
                set_by.pop(event, None)
            elif kind[position] == Command.SET_EVENT:
                set_by.setdefault(event, (position, own.first))
                if host_polls:
                    self.blind.append(Blind(position, "event", EVERYTHING.second, None, own))
            elif (setter := set_by.get(event)) and self._queue[setter[0]] == self._queue[position]:
                self._source[row] = setter[0]
                self._scopes[row] = self._number(Scopes(own.first.limited_to(setter[1]), own.second))
                # What else the wait does may begin as soon as the event is set.
                if flags | MaskFlag.RANGED != MaskFlag.RANGED:
                    self.blind.append(Blind(setter[0], "event", EVERYTHING.second, None, own))
            else:
                self.waits_for_outside = True
                self.blind.append(Blind(position, "event", None, EVERYTHING.first, own))

    def add_semaphores(self, batches: list[Batch]) -> None:
        """Barriers may carry on a dependency that a semaphore sets up for only some stages."""
        narrow: list[Blind] = []
        for batch in batches:
            for signal, stages in batch.waits:
                own = rules.semaphore_scopes(signal.stages if signal else rules.ALL_COMMANDS, stages)
                if signal:
                    self._waits.append((batch.begin, signal.batch.end, signal.batch.queue, self._number(own)))
                self.waits_for_outside |= not signal
                if own.second != EVERYTHING.second:
                    (narrow if signal else self.blind).append(
                        Blind(batch.begin, "semaphore", None, EVERYTHING.first, own)
                    )
            for stages in batch.signal_stages:
                own = rules.semaphore_scopes(stages, rules.ALL_COMMANDS)
                if own.first != EVERYTHING.first:
                    self.blind.append(Blind(batch.end - 1, "semaphore", EVERYTHING.second, None, own))
        if self.blind or self.waits_for_outside:
            self.blind += narrow

    def finish(self, polls: Ints) -> tuple[Syncs, Ints]:
        waits = np.concatenate([np.array(self._waits, np.int64).reshape(-1, 4), polls])
        position = np.concatenate([self._position, waits[:, 0]])
        order = np.argsort(position, kind="stable")
        masks = self._recorded.masks
        barrier = self._recorded.identity[self._command[self._position]]
        columns = (
            position,
            self._queue[position],
            np.concatenate([self._source, waits[:, 1]]),
            np.concatenate([self._queue[self._position], waits[:, 2]]),
            np.concatenate([self._scopes, waits[:, 3]]),
            np.concatenate([barrier, np.full(len(self._waits), WAIT), np.full(len(polls), POLL)]),
            np.concatenate([masks["flags"][self._masks] & MaskFlag.RANGED != 0, np.zeros(len(waits), bool)]),
        )
        counts = np.bincount(position, minlength=len(self._command))
        return Syncs._make(column[order] for column in columns), np.cumsum(counts) - counts

    def _number(self, scopes: Scopes) -> int:
        return self.scopes.setdefault(scopes, len(self.scopes))


def _rows_in_trace(trace: Trace, batches: list[Batch]) -> Ints:
    """A queue's serials count its batches from 1."""
    of_queues = {queue: rows.tolist() for queue, rows in rows_by_key(trace.batches.queue)}
    rows = [
        own[each.serial - 1] if 0 < each.serial <= len(own := of_queues.get(each.queue, ())) else NONE
        for each in batches
    ]
    return np.array(rows, np.int64)


def _polls(trace: Trace, batches: list[Batch], rows: Ints) -> Ints:
    """As waits: the batches that the program had seen to end, in any way, when it submitted another."""
    known = np.flatnonzero(rows != NONE)
    begin, end = np.array([(each.begin, each.end) for each in batches], np.int64).reshape(-1, 2)[known].T
    queue, seen, submitted = (
        column[rows[known]] for column in (trace.batches.queue, trace.batches.seen, trace.batches.submitted)
    )
    found = [np.zeros((0, 4), np.int64)]
    for source_queue, sources in rows_by_key(queue):
        ended = sources[seen[sources] != NONE]
        ends = np.append([NONE], end[ended])
        for _, waiting in rows_by_key(queue):
            source = ends[np.searchsorted(np.maximum.accumulate(seen[ended]), submitted[waiting])]
            is_new = (np.diff(source, prepend=NONE) > 0) & (source <= begin[waiting])
            found.append(np.stack(np.broadcast_arrays(begin[waiting], source, source_queue, 0), axis=1)[is_new])
    return np.concatenate(found)
