"""The thread that follows one target."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.export.prometheus.totals import Series, Totals
from vkpulse.live.analysis.accumulator import STEP, Accumulator
from vkpulse.target.feed import Feed

# Seconds.
LINGER = 120.0  # a program's last counts stay for so long, for a slow scrape to get them
_POLL = 0.2
_INTERVAL = 1.0
_SHORTEST_STRETCH = 3.0
_BEFORE_RETRY = 10.0

_MOST_FORMER_SERIES = 1000
_STATES = {"connected": "connected", "lost": "the connection is lost", "ended": "the program ended"}


@dataclass(frozen=True)
class Settings:
    keys: Path | None
    most_kernels: int
    say: Callable[[str], object]
    started: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Reading:
    """Crosses threads, so it is replaced and never changed."""

    up: bool = False
    run: int | None = None  # tells the target's runs apart: when this one began, on its machine's clock
    counters: Series = field(default_factory=dict)
    gauges: Series = field(default_factory=dict)
    last_up: float = field(default_factory=time.monotonic)

    @property
    def has_expired(self) -> bool:
        return not self.up and time.monotonic() - self.last_up > LINGER


@dataclass
class Target:
    """What belongs to a target's name, and so outlasts its programs and connections."""

    name: str
    runs: int = 0
    latest_run: int | None = None
    _scraped: dict[tuple[str, tuple[str, ...]], tuple[int | None, float]] = field(default_factory=dict)

    def scrape(self, reading: Reading) -> Series:
        """Its counters. Prometheus notices a new run only by a fall, so a metric that has not fallen reads 0 once."""
        stale = {series: value for series, (run, value) in self._scraped.items() if run != reading.run}
        not_fallen = {series[0] for series, value in reading.counters.items() if 0 < stale.get(series, 0) <= value}
        counters = reading.counters | {s: 0 for s in reading.counters if s in stale and s[0] in not_fallen}
        earlier = [item for item in self._scraped.items() if item[0] not in counters][-_MOST_FORMER_SERIES:]
        self._scraped = dict(earlier) | {series: (reading.run, value) for series, value in counters.items()}
        return counters


class Watcher:
    """Without `follow`, it ends with the first run that it sees."""

    def __init__(self, target: Target, endpoint: str, settings: Settings, *, follow: bool = True) -> None:
        self.target, self.endpoint, self.reading = target, endpoint, Reading()
        self._settings, self._follow = settings, follow
        self._said = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch {target.name}", daemon=True)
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
        generation, state, due = 0, feed.state, 0.0
        while not self._stopping.is_set() and (self._follow or state != "ended"):
            feed.poll(_POLL)
            if feed.generation != generation:
                accumulator, totals = Accumulator(), self._begin_run(feed)
            elif feed.state == state and (state != "connected" or time.monotonic() < due):
                continue
            generation, state, due = feed.generation, feed.state, time.monotonic() + _INTERVAL
            if generation:
                self._update(feed, accumulator, totals)
                self._tell(f"{_STATES[state]}.")

    def _begin_run(self, feed: Feed) -> Totals:
        """Neither a run that is older than the exporter, nor one that was read before, counts as a new one."""
        target, run = self.target, feed.recent(0).origin
        since = feed.now - round((time.monotonic() - self._settings.started) * 1e9)
        if run == target.latest_run:
            since = feed.now
        elif since <= 0:
            target.runs += 1
        target.latest_run = run
        return Totals(self._settings.most_kernels, since)

    def _update(self, feed: Feed, accumulator: Accumulator, totals: Totals) -> None:
        up = feed.state == "connected"
        # The latest moments are held back while their records may be on the way. After the end, none are.
        now = feed.now + 2 * STEP * (feed.state == "ended")
        totals.add(*accumulator.catch_up(feed.recent, now, _SHORTEST_STRETCH))
        counters = totals.counters | {("dropped_batches", ()): feed.dropped}
        self.reading = Reading(up, self.target.latest_run, counters, totals.gauges if up else {})

    def _tell(self, news: str) -> None:
        if news != self._said:
            self._said = news
            self._settings.say(f"{self.target.name}: {news}")
