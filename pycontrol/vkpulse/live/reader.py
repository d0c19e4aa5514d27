"""The thread that reads the program's stream, analyses it and posts updates to the view."""

import ctypes
import queue
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.counters.analysis import Tracks, tracks_of
from vkpulse.features.counters.session import Sampling
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.live.analysis.figures import RunFigures
from vkpulse.live.launched import Child
from vkpulse.live.requests import BackgroundRequest, Capturer, Prober, SnapshotExplainer
from vkpulse.live.state import Link, News, Notice, Update
from vkpulse.target.feed import Feed
from vkpulse.text import number
from vkpulse.trace.tables import Kernel, Mode

# Seconds.
_POLL = 0.1
_SHORTEST_INTERVAL = 1.0
_LONGEST_INTERVAL = 3.0
_INTERVAL_FOR_KERNEL = 0.008  # if that is longer: a kernel that keeps running costs the same in any update
_SHORTEST_STRETCH = 1.5
_LONGEST_STRETCH = 5.0

_COUNTERS_NS, _COUNTER_STEPS = 10**10, 200
_ANALYSIS_SHARE = 0.04  # of a core; beyond it the stretch is shortened, and updates come less often


def _return_free_memory() -> None:
    """Otherwise one large stretch, after a stall, raises our resident memory for good."""
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


class Reader:
    """Entering it opens the feed, so that a bad endpoint is an error before the view takes the terminal."""

    def __init__(
        self, open_feed: Callable[[], AbstractContextManager[Feed]], where: str, keys: Path | None = None
    ) -> None:
        self.notes: list[str] = []  # to show at the start
        self._capturer = Capturer(keys)
        self._explainer = SnapshotExplainer(keys)
        self._prober = Prober(keys)
        self.child: Child | None = None
        self.sampling: Sampling | None = None
        self._counters: Tracks | None = None
        self.failure: BaseException | None = None
        self._open_feed, self._where = open_feed, where
        self._requests: queue.SimpleQueue[Callable[[Feed], object]] = queue.SimpleQueue()
        self._post: Callable[[News], object] | None = None
        self._opened, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="reader", daemon=True)
        self._accumulator = Accumulator()
        self._figures: RunFigures | None = None
        self._stretch = _LONGEST_STRETCH
        self._interval = _SHORTEST_INTERVAL
        self._generation: int | None = None
        self._restarts = 0
        self._is_final = False
        self._due = 0.0

    def __enter__(self) -> "Reader":
        self._thread.start()
        self._opened.wait()
        if self.failure:
            raise self.failure
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._capturer.stop()
        self._explainer.stop()
        self._prober.stop()

    @property
    def launched(self) -> bool:
        return self.child is not None

    @property
    def has_connected(self) -> bool:
        return self._generation is not None

    def start(self, post: Callable[[News], object]) -> None:
        self._post = post
        for note in self.notes:
            post(Notice(note, lasts=True))
        if self.sampling:
            self.sampling.notify = lambda note: post(Notice(note, is_failure=True, lasts=True))
        if self.failure:
            post(self.failure)

    def reset(self) -> None:
        self._requests.put(lambda feed: self._accumulator.reset())

    def set_timing(self, mode: Mode) -> None:
        self._requests.put(lambda feed: feed.set_timing(mode))

    def save(self, path: Path) -> None:
        def save(feed: Feed) -> Notice:
            feed.save(path)
            return Notice(f"Saved {path}.")

        self._requests.put(save)

    def capture(self, kernel: Kernel) -> None:
        self._toggle(self._capturer, kernel)

    def explain(self, kernel: Kernel) -> None:
        self._toggle(self._explainer, kernel)

    def probe(self, kernel: Kernel) -> None:
        self._toggle(self._prober, kernel)

    def _toggle(self, request: BackgroundRequest, kernel: Kernel) -> None:
        if post := self._post:
            self._requests.put(lambda feed: request.toggle(feed.endpoint, kernel, post))

    def _run(self) -> None:
        try:
            with self._open_feed() as feed:
                self._opened.set()
                self._read(feed)
        except Exception as error:
            self.failure = error
            if self._post:
                self._post(error)
        finally:
            self._opened.set()

    def _read(self, feed: Feed) -> None:
        posted, state = None, None
        while not self._stopping.is_set():
            feed.poll(_POLL)
            if not self._post:
                continue
            if self._serve(feed, self._post) or feed.state != state or time.monotonic() >= self._due:
                began, update = time.monotonic(), self._update(feed)
                # Data may follow a change of state at once, and should not wait a whole interval.
                self._due = began + (self._interval if feed.state == state else _SHORTEST_INTERVAL / 2)
                state = feed.state
                if update != posted:
                    self._post(posted := update)

    def _serve(self, feed: Feed, post: Callable[[Notice], object]) -> bool:
        served = not self._requests.empty()
        while not self._requests.empty():
            try:
                outcome = self._requests.get()(feed)
            except VkpulseError as error:
                outcome = Notice(str(error), is_failure=True)
            if isinstance(outcome, Notice):
                post(outcome)
        return served

    def _update(self, feed: Feed) -> Update:
        exit_status = self.child.status() if self.child else None
        link: Link = feed.state
        if exit_status is not None and link != "connected":
            link = "ended"
        if feed.generation:
            self._advance(feed, link)
        if self.sampling and link != "ended":
            samples = self.sampling.recent(_COUNTERS_NS, _COUNTER_STEPS)
            end = int(samples.end[-1]) if samples and len(samples.end) else 0
            self._counters = tracks_of(samples, end - _COUNTERS_NS, end, _COUNTER_STEPS) if samples and end else None
        elif self.sampling:
            self.sampling.finish()
        return Update(
            link=link,
            where=self._where,
            figures=self._figures,
            timing=feed.timing if feed.generation else None,
            dropped=feed.dropped,
            restarts=self._restarts,
            output=self.child.output() if self.child else (),
            exit_status=exit_status,
            problem=self.child.why_unseen() if self.child and link == "ended" and not self._figures else None,
            counters=self._counters,
        )

    def _advance(self, feed: Feed, link: Link) -> None:
        if feed.generation != self._generation:
            self._restarts += self._generation is not None
            self._generation, self._accumulator = feed.generation, Accumulator()
            self._is_final = False
        if self._is_final or (link == "lost" and self._figures):
            return
        began, self._is_final = time.thread_time(), link == "ended"
        self._figures = self._accumulator.catch_up(feed.recent_work, feed.now, self._stretch, ended=self._is_final)[0]
        _return_free_memory()
        affordable = (time.thread_time() - began) / _ANALYSIS_SHARE
        self._pace(self._figures, affordable)
        is_costly = affordable > _SHORTEST_INTERVAL
        self._stretch = min(max(self._stretch * (0.6 if is_costly else 1.1), _SHORTEST_STRETCH), _LONGEST_STRETCH)

    def _pace(self, figures: RunFigures, affordable: float) -> None:
        latest = [kernel for device in figures.devices if not device.quiet_for for kernel in device.latest.kernels]
        recurring = sum(kernel.count < kernel.kernel.executed for kernel in latest)
        longest = max(_LONGEST_INTERVAL, min(recurring * _INTERVAL_FOR_KERNEL, affordable))
        self._interval = min(max((self._interval + affordable) / 2, _SHORTEST_INTERVAL), longest)
        if self._interval > _LONGEST_INTERVAL:
            note = f"With {number(recurring)} kernels running, the view updates only every {self._interval:.0f} s."
            self._figures = replace(figures, report=replace(figures.report, notices=[*figures.report.notices, note]))
