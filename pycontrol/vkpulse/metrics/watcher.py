"""The thread that follows one target."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from vkpulse.analysis.live import Accumulator
from vkpulse.errors import VkpulseError
from vkpulse.metrics.frames import Series
from vkpulse.metrics.totals import Totals
from vkpulse.target.feed import Feed

# Seconds.
LINGER = 120.0  # a program's last counts stay for so long, for a slow scrape to get them
_POLL = 0.2
_INTERVAL = 1.0
_SHORTEST_STRETCH = 3.0
_BEFORE_RETRY = 10.0

_STATES = {"connected": "connected", "lost": "the connection is lost", "ended": "the program ended"}


@dataclass(frozen=True)
class Settings:
    keys: Path | None
    most_kernels: int
    say: Callable[[str], object]


@dataclass(frozen=True)
class Reading:
    """Crosses threads, so it is replaced and never changed."""

    up: bool = False
    runs: int = 0
    counters: Series = field(default_factory=dict)
    gauges: Series = field(default_factory=dict)
    last_up: float = field(default_factory=time.monotonic)

    @property
    def has_expired(self) -> bool:
        return not self.up and time.monotonic() - self.last_up > LINGER


class Watcher:
    """Without `follow`, it ends with the first run that it sees."""

    def __init__(self, name: str, endpoint: str, settings: Settings, *, follow: bool = True) -> None:
        self.name, self.endpoint, self.reading = name, endpoint, Reading()
        self._settings, self._follow = settings, follow
        self._said = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch {name}", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        endpoint = self.endpoint
        while not self._stopping.is_set():
            try:
                with Feed(endpoint, self._settings.keys, self._follow) as feed:
                    try:
                        self._read(feed)
                    finally:
                        endpoint = feed.endpoint
                return
            # Whatever one target sends must not end the service for the others.
            except Exception as error:
                self.reading = replace(self.reading, up=False, gauges={})
                self._tell(str(error) if isinstance(error, VkpulseError) else f"cannot be read ({error!r}).")
                self._stopping.wait(_BEFORE_RETRY)

    def _read(self, feed: Feed) -> None:
        accumulator, totals = Accumulator(), Totals(self._settings.most_kernels)
        generation, state, due = 0, feed.state, 0.0
        while not self._stopping.is_set() and (self._follow or state != "ended"):
            feed.poll(_POLL)
            if feed.generation != generation:
                accumulator, totals = Accumulator(), Totals(self._settings.most_kernels)
                self.reading = Reading(runs=self.reading.runs + 1)
            elif feed.state == state and (state != "connected" or time.monotonic() < due):
                continue
            generation, state, due = feed.generation, feed.state, time.monotonic() + _INTERVAL
            if generation:
                self._update(feed, accumulator, totals)
                self._tell(f"{_STATES[state]}.")

    def _update(self, feed: Feed, accumulator: Accumulator, totals: Totals) -> None:
        now, up = feed.now, feed.state == "connected"
        seconds = max(_SHORTEST_STRETCH, accumulator.reach(now) / 1e9)
        trace = feed.recent(seconds)
        totals.add(accumulator.advance(trace, max(now - round(seconds * 1e9), 0), now), trace)
        counters = {**totals.counters, ("dropped_batches", ()): feed.dropped}
        self.reading = Reading(up, self.reading.runs, counters, totals.gauges if up else {})

    def _tell(self, news: str) -> None:
        if news != self._said:
            self._said = news
            self._settings.say(f"{self.name}: {news}")
