"""The live records of one program, followed across lost connections and restarts."""

import time
from pathlib import Path
from typing import Literal, Protocol, get_args

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.target import discovery
from vkpulse.target.connection import Change, Connection
from vkpulse.target.endpoints import IPC
from vkpulse.target.history import History, Stretch
from vkpulse.target.protocol import MOST_DEFINITIONS, Message
from vkpulse.text import as_text
from vkpulse.trace import Trace
from vkpulse.trace.records import chunk_of, split_fields
from vkpulse.trace.tables import Mode

State = Literal["waiting", "connected", "lost", "ended"]

_MODES: tuple[Mode, ...] = get_args(Mode)
_LATEST_TIME = 2**62
_LONGEST_REFUSAL = 200
_MOST_ORDER_BYTES = 32 << 20
_CUT_SHORT = b"The program was killed or the connection lost, so its last moments are missing, from the counts too."

# Seconds.
_SILENCE = 3.0
_FIRST_PATIENCE = 6.0
_LONGEST_PATIENCE = 24.0
_CATCHING_UP = 0.25
_BETWEEN_CHECKS = 0.5
_HEARTBEAT = 0.2

# Time that we add for a paused program must never get ahead of its own clock.
_NANOSECONDS_OF_A_PAUSED_SECOND = 0.999e9


class Sink(Protocol):
    """Gets all that the feed gets, as the chunks of a trace."""

    def begin(self, started: int) -> None:
        """A new run of the program."""

    def write(self, chunks: bytes, until: int) -> None: ...


class Feed:
    """A context manager, for one thread. Call `poll` at least once a second, or records may be dropped.

    `endpoint` may also be a process id. Wrong keys, another version or a refusal raise VkpulseError from `poll`.
    """

    def __init__(self, endpoint: str, keys: Path | None = None, follow: bool = True, sink: Sink | None = None) -> None:
        self.endpoint = discovery.resolve_endpoint(endpoint)
        self.state: State = "waiting"
        self.generation = 0  # 1 for the first run that it sees
        self.timing: Mode = "auto"
        self._keys, self._follow, self._sink = keys, follow, sink
        self._history = History()
        self._next_history: History | None = None
        self._session = self._definitions = self._segment = 0
        self._order_record = self._order_bytes = 0
        self._partial = bytearray()  # definitions that may end inside a chunk
        self._farewell: Message | None = None
        self._former_farewell: Message | None = None
        self._paused_at: float | None = None  # since then the program has had no Vulkan instance
        self._paused_until = 0  # on its clock
        self._finished = False
        self._behind = False
        self._command: tuple[str, ...] | None = None
        self._contemporaries: set[int] = set()
        self._asked_at = self._opened_at = self._searched_at = time.monotonic()
        self._patience = _FIRST_PATIENCE

    def __enter__(self) -> "Feed":
        self._connection = Connection(self.endpoint, self._keys)
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.send("Leave", session=self._session)
        self._connection.close()

    @property
    def dropped(self) -> int:
        """Batches of this run that were submitted after we joined, and never arrived."""
        return self._history.dropped

    @property
    def now(self) -> int:
        """How far the records reach, in nanoseconds since the program began to use Vulkan."""
        return self._history.latest.end - self._history.started if self._history.latest else 0

    def recent(self, seconds: float) -> Trace:
        """At least the latest seconds, where they are held. A report of it counts only the work in it."""
        return self._history.recent(seconds * 1e9)

    def recent_work(self, seconds: float) -> Trace:
        """The same, but of a program with very many pipelines, it lacks the kernels that were idle in that time."""
        return self._history.recent(seconds * 1e9, only_active=True)

    def save(self, path: Path) -> None:
        """All that is still held of this run: the latest ten minutes, or 32 MB."""
        if not self._history.latest:
            raise VkpulseError("there is nothing to save yet. Wait until the program is connected.")
        self._history.save(path)

    def set_timing(self, mode: Mode) -> None:
        """Asks the program, if it is connected; `timing` follows when it has switched."""
        self._connection.send("SetTiming", mode=_MODES.index(mode))

    def poll(self, timeout: float) -> bool:
        """Waits for records or a change of state, and says whether any came."""
        deadline = time.monotonic() + timeout
        before = news = self._progress()
        while (now := time.monotonic()) < deadline + _CATCHING_UP:
            wait = 0 if news != before else min(max(deadline - now, 0), _BETWEEN_CHECKS)
            event = self._connection.receive(max(wait, _CATCHING_UP / 5 * self._behind))
            if event is None:
                self._check_silence()
            elif self._follow or not self._finished:
                self._handle(event)
            news = self._progress()
            if event is None and (news != before or time.monotonic() >= deadline):
                break
            # The caller gets to see the end of each run.
            if self.state == "ended" and news != before:
                break
        return news != before

    def _progress(self) -> tuple[object, ...]:
        return self.state, self._session, self._segment, self._paused_until

    def _fetch(self) -> None:
        self._asked_at = time.monotonic()
        place = {"definitions": self._definitions, "segment": self._segment, "order_record": self._order_record}
        self._connection.send("Fetch", b"", session=self._session, **place)

    def _handle(self, event: Message | Change) -> None:
        if isinstance(event, Change):
            self._handle_change(event)
        elif event.name == "Update":
            self._take_update(event)
        elif event.name == "Farewell" and event["session"] == self._session and not self._finished:
            self._farewell = event
        elif event.name == "Refusal":
            raise VkpulseError(f"the program at {self.endpoint} refused: {as_text(event.tail[:_LONGEST_REFUSAL])}.")
        if self._farewell and self._history.latest and self._history.latest.end >= self._farewell["end"]:
            if not self._farewell["pauses"]:
                self._finish()
            elif self._paused_at is None:
                self._paused_at = time.monotonic()
                self._connection.send("Leave", session=self._session)

    def _handle_change(self, change: Change) -> None:
        """A program that only pauses keeps its socket, so the next attempt to connect tells whether it has ended."""
        pauses = self._farewell and self._farewell["pauses"]
        if change.connected:
            if pauses:
                self._resume()
            self._fetch()
        elif (self._farewell and not pauses) or (change.refused and (pauses or self.endpoint.startswith(IPC))):
            self._finish()
        elif self.state == "connected" and not pauses:
            self.state = "lost"

    def _resume(self) -> None:
        """Whatever answers may also be another run, so the farewell is kept until an update shows which."""
        self._former_farewell, self._farewell, self._paused_at = self._farewell, None, None

    def _pass_paused_time(self, farewell: Message, seconds: float) -> None:
        """In place of the empty segments that the layer has no thread to send."""
        latest, until = self._history.latest, farewell["end"] + round(seconds * _NANOSECONDS_OF_A_PAUSED_SECOND)
        if latest and until - latest.end >= _HEARTBEAT * 1e9:
            self._paused_until = until
            self._add(Stretch(latest.end, until, latest.batches_after, latest.batches_after), b"")

    def _take_update(self, update: Message) -> None:
        former_farewell, self._former_farewell = self._former_farewell, None
        if update["session"] != self._session and not update["definitions"]:
            self._farewell = self._farewell or former_farewell
            self._finish()
            if self._finished and not self._follow:
                self._connection.send("Leave", session=update["session"])
                return
            self._begin(update)
        # After a reconnection, an answer can come twice.
        position = (update["session"], update["definitions"], update["segment"])
        if self._finished or position != (self._session, self._definitions, self._segment):
            return
        definitions, records, counts = split_fields(update.tail, 3)[:3]
        self._definitions += len(definitions)
        self._require(self._definitions <= MOST_DEFINITIONS and update["mode"] < len(_MODES))
        self._partial += definitions
        self._segment, self._order_record = update["next_segment"], update["next_order_record"]
        self._behind = bool(update["flags"] & _decoder.MORE)
        self._patience = _FIRST_PATIENCE
        self._fetch()
        if update["flags"] & _decoder.HAS_STRETCH:
            records = self._keep_orders(records, update["order_bytes"])
            batches = update["batches_before"], update["batches_after"]
            self._require(update["begin"] >= 0)
            begin, end = (max(update[edge], self._paused_until) for edge in ("begin", "end"))
            self._add(Stretch(begin, end, *batches, records), counts)
            self.timing = _MODES[update["mode"]]
            self.state = "connected"

    def _keep_orders(self, records: bytes, size: int) -> bytes:
        """Substitutes and their trials outlast their stretch, as far as there is room. Returns the other records."""
        self._require(size <= len(records))
        self._order_bytes += size
        if self._order_bytes > _MOST_ORDER_BYTES:
            return records
        self._partial += records[:size]
        return records[size:]

    def _begin(self, update: Message) -> None:
        """The last run stays in view until the new one has records."""
        self._require(0 <= update["started"] < _LATEST_TIME)
        self._session, self._definitions, self._segment = update["session"], 0, update["segment"]
        self._next_history = History(update["started"])
        self._order_record = self._order_bytes = self._paused_until = 0
        self._partial.clear()
        self._finished = False

    def _add(self, stretch: Stretch, counts: bytes) -> None:
        if self._next_history:
            self._history, self._next_history = self._next_history, None
            self.generation += 1
            if self._sink:
                self._sink.begin(self._history.started)
        is_first = not self._history.latest
        latest = self._history.latest or Stretch(0, self._history.started, 0, 0)
        self._require(latest.end <= stretch.begin <= stretch.end < _LATEST_TIME)
        self._require(latest.batches_after <= stretch.batches_before <= stretch.batches_after)
        chunks = self._history.add(bytes(self._partial), stretch, counts)
        self._partial.clear()
        if is_first:
            self._remember_command()
        if self._sink:
            self._sink.write(chunks, stretch.end)

    def _finish(self) -> None:
        farewell, self._farewell, self._paused_at = self._farewell, None, None
        if self._finished or not self._session:
            return
        latest = None if self._next_history else self._history.latest
        if farewell and not (latest and latest.end >= farewell["end"]):
            self._add(
                Stretch(farewell["end"], farewell["end"], farewell["batches"], farewell["batches"]), farewell.tail
            )
        elif latest and not farewell:
            self._partial[:] = chunk_of("Notice", _CUT_SHORT, data_lost=1)
            self._add(Stretch(latest.end, latest.end, latest.batches_after, latest.batches_after), b"")
        self._connection.send("Leave", session=self._session)
        self._finished, self._behind = True, False
        self.state = "ended"

    def _require(self, plausible: bool) -> None:
        if not plausible:
            raise VkpulseError(f"the program at {self.endpoint} sends records that cannot be right. Restart it.")

    def _check_silence(self) -> None:
        now = time.monotonic()
        self._behind = False
        if self._farewell and self._paused_at is not None:
            self._pass_paused_time(self._farewell, now - self._paused_at)
            return
        if self.state == "connected" and now - self._asked_at > _SILENCE:
            self.state = "lost"
        if self.endpoint.startswith(IPC):
            if self._finished and self._follow and self._command and now - self._searched_at > _BETWEEN_CHECKS:
                self._searched_at = now
                self._find_successor()
        elif (self._follow or not self._finished) and now - max(self._asked_at, self._opened_at) > self._patience:
            # On a slow line, a large update may just need longer.
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE)
            self._opened_at = now
            if self._farewell:
                self._finish()
            self._connection.reopen()

    def _remember_command(self) -> None:
        """An endpoint named after the process changes with a restart, which its command line survives."""
        self._command = None
        if self.endpoint.startswith(IPC) and Path(self.endpoint).stem.partition("-")[0].isdigit():
            self._command = next((process.command for process in self._history.recent(0).processes), None)
            self._contemporaries = {program.pid for program in discovery.programs_on_default_endpoints()}

    def _find_successor(self) -> None:
        for program in discovery.programs_on_default_endpoints():
            if program.command == self._command and program.pid not in self._contemporaries:
                self._contemporaries.add(program.pid)
                self._connection.close()
                self.endpoint = program.endpoint
                self._connection = Connection(self.endpoint, self._keys)
                return
