"""What a controller holds of one run of a program: all definitions, and as much of the rest as fits."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from vkpulse.files import TRACE, replacing
from vkpulse.target.active_shaders import ActiveShaders
from vkpulse.trace import Trace, read_trace
from vkpulse.trace.records import chunk_of, stream_header, without_modules

_MOST_BYTES = 32 << 20
_LONGEST = 600 * 10**9
_STRETCH_OVERHEAD = 256


@dataclass(frozen=True)
class Stretch:
    """It can be decoded with nothing but the definitions. Times are on the target's own clock."""

    begin: int
    end: int
    batches_before: int
    batches_after: int
    records: bytes = b""


class History:
    def __init__(self, started: int = 0) -> None:
        self.started = started
        self.dropped = 0
        self.latest: Stretch | None = None
        self._definitions = bytearray()
        self._modules: dict[int, bytes] = {}
        self._counts = b""
        self._active = ActiveShaders()
        self._joined = 0  # if late. No counts tell which kernels ran until then.
        self._held: deque[tuple[bytes, Stretch]] = deque()  # each after its gap
        self._bytes = 0

    def add(self, definitions: bytes, stretch: Stretch, counts: bytes) -> bytes:
        """Returns the chunks that continue a recording."""
        self._definitions += without_modules(definitions, self._modules)
        self._counts = counts or self._counts
        if not self.latest and stretch.batches_before:
            self._active, self._joined = ActiveShaders(len(self._definitions), counts), stretch.end

        gap = b"" if self.latest else self._time_before(stretch)
        if self.latest and stretch.begin > self.latest.end:
            dropped = stretch.batches_before - self.latest.batches_after
            self.dropped += dropped
            gap = chunk_of("Gap", begin=self.latest.end, end=stretch.begin, dropped=dropped)
        self._held.append((gap, stretch))
        self._bytes += len(stretch.records) + _STRETCH_OVERHEAD
        self.latest = stretch
        while len(self._held) > 1 and (self._bytes > _MOST_BYTES or stretch.end - self._held[0][1].end > _LONGEST):
            self._bytes -= len(self._held.popleft()[1].records) + _STRETCH_OVERHEAD
        return b"".join((definitions, gap, stretch.records, counts))

    def recent(self, nanoseconds: float, *, only_active: bool = False) -> Trace:
        now = self.latest.end if self.latest else 0
        since = now - nanoseconds
        active = self._active.select(self._definitions, self._counts, since, now) if only_active else None
        since = since if active is None else max(since, self._joined)
        held = list(takewhile(lambda entry: entry[1].end > since, reversed(self._held)))[::-1]
        chunks = self._chunks(held, active)
        data = b"".join([stream_header(sum(map(len, chunks))), *chunks])
        trace = read_trace(data, "the program's records", self._modules, excerpt=True)
        return replace(trace, lacks_idle_kernels=active is not None)

    def save(self, path: Path) -> None:
        chunks = [chunk_of("Module", code, hash=hash_) for hash_, code in self._modules.items()]
        chunks += self._chunks(list(self._held))
        if self._held:
            chunks.insert(0, self._time_before(self._held[0][1]))
        with replacing(path, TRACE) as file:
            file.write(stream_header(sum(map(len, chunks))))
            file.writelines(chunks)

    def _chunks(self, held: list[tuple[bytes, Stretch]], definitions: bytes | None = None) -> list[bytes]:
        parts = [part for gap, stretch in held for part in (gap, stretch.records)]
        return [definitions or bytes(self._definitions), *parts[1:], self._counts]

    def _time_before(self, first: Stretch) -> bytes:
        return chunk_of("Gap", begin=self.started, end=first.begin) if first.batches_before else b""
