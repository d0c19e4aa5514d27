"""Puts a device's batches into an order in which they can have run, and finds what each one waits for."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from vkpulse.features.barriers.records import LACKS_RECORDS, Event, Recorded, UncheckableError
from vkpulse.features.barriers.rules import ALL_COMMANDS

_REFUSALS = {
    Event.UNKNOWN_COMMANDS: "the program can call commands that are newer than this vkpulse",
    Event.DEVICE_GROUP: "the program uses a group of GPUs as one device",
}


@dataclass(slots=True, eq=False)
class Batch:
    number: int  # in the order of the submits
    queue: int
    serial: int
    runs: list[range] = field(default_factory=list)  # of recorded commands
    command_buffers: list[tuple[int, int]] = field(default_factory=list)  # a hash and the number of commands
    waits: list["Wait"] = field(default_factory=list)
    signal_stages: list[int] = field(default_factory=list)
    host_events: list[tuple[int, bool]] = field(default_factory=list)  # set (True) or reset since the batch before
    begin: int = -1  # positions, once it has its place
    end: int = -1


class Signal(NamedTuple):
    """Some stages of a batch, and of all before it on its queue, have ended."""

    batch: Batch
    stages: int


class Wait(NamedTuple):
    signal: Signal | None  # None if it comes from outside: another process, the display, or the host
    stages: int


@dataclass(eq=False)
class _Semaphore:
    kind: int
    initial: int = 0
    # By rising value. The host's signal passes on what its thread has waited for.
    signals: list[tuple[int, int, list[Signal | None]]] = field(default_factory=list)

    def signal(self, value: int, signals: list[Signal | None]) -> None:
        if self.kind == Event.BINARY_SEMAPHORE:
            self.signals.clear()
        insort(self.signals, (value, len(self.signals), signals))

    def reached_by(self, value: int) -> list[Signal | None]:
        if self.kind == Event.BINARY_SEMAPHORE:
            return self.signals.pop()[2] if self.signals else [None]
        if self.kind == Event.TIMELINE_SEMAPHORE and value <= self.initial:
            return []
        first = bisect_left(self.signals, (value,))
        return self.signals[first][2] if first < len(self.signals) and self.kind != Event.EXTERNAL_SEMAPHORE else [None]


class Submits:
    """Only a wait that blocks orders the later submits of its thread. That a poll, or another thread's wait, came in
    time may have been luck."""

    def __init__(self, recorded: Recorded) -> None:
        self.host_polls_events = False
        self._recorded = recorded
        self._batches: list[Batch] = []
        self._latest: dict[int, Batch] = {}  # by queue
        self._fences: dict[int, Batch] = {}
        self._semaphores: dict[int, _Semaphore] = defaultdict(lambda: _Semaphore(Event.EXTERNAL_SEMAPHORE))
        self._timeline_waits: list[tuple[Batch, _Semaphore, int, int]] = []
        self._waited: dict[int, dict[tuple[int, int], Signal]] = defaultdict(dict)  # by thread, queue and stages
        self._passed_on: dict[tuple[int, int, int], int] = {}  # the same keys after the waiting queue: a batch's number
        self._host_events: list[tuple[int, bool]] = []
        try:
            self._read()
        except LookupError:
            raise UncheckableError(LACKS_RECORDS) from None
        # A wait for a timeline value may be submitted before its signal.
        for batch, semaphore, value, stages in self._timeline_waits:
            batch.waits += [Wait(signal, stages) for signal in semaphore.reached_by(value)]
        self.batches = _in_running_order(self._batches)

    def _read(self) -> None:
        recorded = self._recorded
        names = ["kind", "handle", "value", "stages", "queue", "thread", "first", "count"]
        run, batch = int(Event.RUN), int(Event.BATCH)
        for kind, handle, value, stages, queue, thread, first, count in recorded.events[names].tolist():
            if kind == run:
                if value:
                    self._batches[-1].command_buffers.append((value, stages))
                self._batches[-1].runs.append(recorded.lists[handle][first : first + count])
            elif kind == batch:
                self._begin_batch(recorded.queues[queue], value, thread, handle)
            elif kind == Event.FENCE_WAITED:
                if handle in self._fences:
                    self._note_wait(thread, Signal(self._fences[handle], ALL_COMMANDS))
            elif kind in (Event.QUEUE_IDLE, Event.DEVICE_IDLE):
                for row, latest in self._latest.items():
                    if kind == Event.DEVICE_IDLE or row == recorded.queues[queue]:
                        self._note_wait(thread, Signal(latest, ALL_COMMANDS))
            elif kind == Event.REFUSED:
                self._withdraw(recorded.queues[queue], value)
            elif kind in (Event.HOST_SET_EVENT, Event.HOST_RESET_EVENT):
                self._host_events.append((handle, kind == Event.HOST_SET_EVENT))
            elif kind == Event.HOST_POLLS_EVENTS:
                self.host_polls_events = True
            else:
                self._use_semaphore(kind, handle, value, stages, thread)

    def _begin_batch(self, queue: int, serial: int, thread: int, fence: int) -> None:
        batch = self._latest[queue] = Batch(len(self._batches), queue, serial, host_events=self._host_events)
        self._batches.append(batch)
        self._host_events = []
        if fence:
            self._fences[fence] = batch
        for key, signal in self._waited[thread].items():
            if self._passed_on.get((queue, *key), -1) < signal.batch.number:
                self._passed_on[queue, key[0], key[1]] = signal.batch.number
                batch.waits.append(Wait(signal, ALL_COMMANDS))

    def _note_wait(self, thread: int, signal: Signal) -> None:
        waited, key = self._waited[thread], (signal.batch.queue, signal.stages)
        if key not in waited or waited[key].batch.number < signal.batch.number:
            waited[key] = signal

    def _use_semaphore(self, kind: int, handle: int, value: int, stages: int, thread: int) -> None:
        semaphore = self._semaphores[handle]
        if kind == Event.WAIT and semaphore.kind == Event.BINARY_SEMAPHORE:
            self._batches[-1].waits += [Wait(signal, stages) for signal in semaphore.reached_by(value)]
        elif kind == Event.WAIT:
            self._timeline_waits.append((self._batches[-1], semaphore, value, stages))
        elif kind == Event.SIGNAL:
            self._batches[-1].signal_stages.append(stages)
            semaphore.signal(value, [Signal(self._batches[-1], stages)])
        elif kind == Event.HOST_SIGNAL:
            semaphore.signal(value, [None, *self._waited[thread].values()])
        elif kind == Event.SEMAPHORE_WAITED:
            for signal in filter(None, semaphore.reached_by(value)):
                self._note_wait(thread, signal)
        elif kind in (Event.BINARY_SEMAPHORE, Event.TIMELINE_SEMAPHORE, Event.EXTERNAL_SEMAPHORE):
            self._semaphores[handle] = _Semaphore(kind, value)
        else:
            raise UncheckableError(_REFUSALS.get(kind, "a newer layer recorded them"))  # type: ignore[call-overload]

    def _withdraw(self, queue: int, first_serial: int) -> None:
        """The driver refused these. They stay, empty, since others may name them."""
        for batch in reversed(self._batches):
            if batch.queue == queue:
                if batch.serial < first_serial:
                    return
                batch.runs, batch.command_buffers = [], []


def _in_running_order(batches: list[Batch]) -> list[Batch]:
    """Each comes after those that it waits for, and gets its positions: one for itself, and one for each command."""
    ordered: list[Batch] = []
    held: dict[int, deque[Batch]] = defaultdict(deque)  # by queue

    def place(batch: Batch) -> None:
        batch.begin = ordered[-1].end if ordered else 0
        batch.end = batch.begin + 1 + sum(map(len, batch.runs))
        ordered.append(batch)

    def is_ready(batch: Batch) -> bool:
        return all(wait.signal is None or wait.signal.batch.begin >= 0 for wait in batch.waits)

    def place_ready() -> None:
        while queue := next((own for own in held.values() if own and is_ready(own[0])), None):
            place(queue.popleft())

    for batch in batches:
        held[batch.queue].append(batch)
        place_ready()
    # What is left waits in a circle, so something that the trace does not show has signalled.
    while queue := next(filter(None, held.values()), None):
        queue[0].waits = [
            wait if wait.signal and wait.signal.batch.begin >= 0 else Wait(None, wait.stages) for wait in queue[0].waits
        ]
        place_ready()
    return ordered
