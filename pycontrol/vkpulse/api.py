"""A running program, for scripts and for the commands. docs/reference/python-api.md is the manual."""

import logging
import math
import os
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request
from vkpulse.features.capture.tool import Capture, Tool
from vkpulse.features.capture.tools import allowing_captures, tool_named
from vkpulse.features.capture.transfer import Progress, take_capture
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import KernelResult
from vkpulse.target.discovery import resolve_endpoint
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.environment import command_and_variables
from vkpulse.target.feed import Feed
from vkpulse.target.selector import Selector
from vkpulse.target.started import StartedProgram
from vkpulse.trace import Trace
from vkpulse.trace.tables import ALONE, NONE, SKIPPED, Kernel, Mode

PathLike = str | os.PathLike[str]

_LOG = logging.getLogger("vkpulse")

# Seconds.
_TURN = 0.1
_BEFORE_GIVING_UP = 30.0
_LONGEST_IN_FLIGHT = 5.0
_LONGEST_BREAK = 0.5  # between calls that count as following one another


@dataclass(frozen=True)
class Event:
    """An execution that was timed. Times are nanoseconds since the program began to use Vulkan."""

    kernel: Kernel
    start: int
    duration: int
    alone: bool  # if not, the duration is that of all the work between two barriers


class Program:
    """Comes from `launch` or `connect`. Use it from one thread."""

    def __init__(
        self,
        endpoint: str,
        keys: Path | None,
        cleanup: ExitStack,
        child: StartedProgram | None = None,
        tool: Tool | None = None,
        folder: Path | None = None,
    ) -> None:
        self.endpoint = endpoint
        self._keys, self._cleanup, self._child = keys, cleanup, child
        self._tool, self._folder = tool, folder  # of a launched program's captures
        self._feed: Feed | None = None
        self._reported: set[tuple[int, int]] = set()
        self._reported_until = 0
        self._unreported: deque[Event] = deque()
        self._read_at = 0.0
        self._closed = False
        cleanup.callback(setattr, self, "_closed", True)

    def events(self, seconds: float | None = None) -> Iterator[Event]:
        """The timed executions as they arrive, until the program ends or has run that much longer."""
        yield from self._hand_out()
        for feed in self._follow(seconds):
            trace = feed.recent((feed.now - self._reported_until) / 1e9 + _LONGEST_IN_FLIGHT)
            self._reported_until = feed.now
            self._unreported.extend(self._new_events(trace))
            yield from self._hand_out()

    def watch(self, seconds: float | None = None) -> Trace:
        """Waits until the program ends or has run that much longer, and returns that time's records."""
        began = 0 if not self._feed else self._feed.now if seconds is None else self._present(self._feed)
        (feed,) = set(self._follow(seconds))
        return feed.recent((feed.now - began) / 1e9)

    def kernels(self, seconds: float | None = None) -> list[KernelResult]:
        """As `watch`, analysed: the kernels that ran, the costliest first."""
        trace = self.watch(seconds)
        if not trace.complete:
            _LOG.warning(" ".join(trace.notices))
        results = [kernel for device in analyse(trace).devices for kernel in device.kernels]
        return sorted(results, key=lambda result: -(result.total or 0))

    def set_timing(self, mode: Mode) -> None:
        _check_mode(mode)
        next(self._follow(None)).set_timing(mode)

    def capture(
        self,
        select: str | Selector | None,
        output: PathLike,
        *,
        tool: str | None = None,
        timeout: float | None = None,
        progress: Progress = lambda received, size: None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Capture:
        """Waits for the execution, and writes its capture to a file, or into a folder under the kernel's name.

        With None for `select`, it fetches the capture whose transfer failed. An exception from `meanwhile` or
        `progress`, which are called often, withdraws the request or stops the transfer.
        """
        self._require_open()
        request = Request(self.endpoint, self._keys, tool, Selector(select) if isinstance(select, str) else select)

        def while_waiting() -> None:
            if not request.status:
                self._require_running()
            self._keep_up()
            meanwhile()

        def while_transferring(received: int, size: int) -> None:
            self._keep_up()
            progress(received, size)

        return take_capture(
            request,
            Path(output),
            tool=self._tool,
            folder=self._folder,
            timeout=timeout,
            progress=while_transferring,
            meanwhile=while_waiting,
        )

    def wait(self) -> int | None:
        """Until the program ends. Returns its status, as a shell reports it, if we launched it."""
        for _ in self._follow(None):
            pass
        if not self._child:
            return None
        # Each later Vulkan process of the command would wait in vain for a controller.
        with Feed(self.endpoint) as later:
            while self._child.status() is None:
                later.poll(_TURN)
        return self._child.status()

    def _require_open(self) -> None:
        if self._closed:
            raise VkpulseError("this program's 'with' block has ended. Make the call inside it.")

    def _require_running(self) -> None:
        if self._child and self._child.status() is not None:
            raise VkpulseError(self._child.why_unseen())

    def _hand_out(self) -> Iterator[Event]:
        """What a caller that leaves its loop early does not take stays for its next."""
        while self._unreported:
            yield self._unreported.popleft()

    def _present(self, feed: Feed) -> int:
        """On the program's clock, which ran on while nothing was read."""
        pause = time.monotonic() - self._read_at
        return feed.now + round(pause * 1e9) if feed.generation and pause > _LONGEST_BREAK else feed.now

    def _keep_up(self) -> None:
        if self._feed and self._feed.poll(0):
            self._read_at = time.monotonic()

    def _follow(self, seconds: float | None) -> Iterator[Feed]:
        """At least once, and after each news."""
        self._require_open()
        feed = self._feed = self._feed or self._cleanup.enter_context(Feed(self.endpoint, self._keys, follow=False))
        began, until, heard_at = self._present(feed), None, time.monotonic()
        while True:
            has_news = feed.poll(_TURN)
            if feed.state in ("connected", "ended"):
                heard_at = time.monotonic()
                if until is None and seconds is not None:
                    until = max(feed.now, began) + seconds * 1e9
                if has_news or feed.state == "ended":
                    self._read_at = heard_at
                    yield feed
                    if feed.state == "ended" or (until is not None and feed.now >= until):
                        return
            elif self._child:
                self._require_running()
            elif time.monotonic() - heard_at > _BEFORE_GIVING_UP:
                raise VkpulseError(f"no program answers at {self.endpoint}. Check its VKPULSE_LISTEN.")

    def _new_events(self, trace: Trace) -> Iterator[Event]:
        batches, executions = trace.batches, trace.executions
        keys = list(zip(batches.queue.tolist(), batches.submitted.tolist(), strict=True))
        reported = self._reported
        self._reported = {key for key, start in zip(keys, batches.start, strict=True) if start != NONE}
        is_new = [key not in reported for key in keys]
        for row, batch in enumerate(executions.batch.tolist()):
            if is_new[batch] and not executions.flags[row] & SKIPPED:
                yield Event(
                    kernel=trace.kernels[trace.sites.kernel[executions.site[row]]],
                    start=int(batches.start[batch] + executions.offset[row]),
                    duration=int(executions.duration[row]),
                    alone=bool(executions.flags[row] & ALONE),
                )


def _check_mode(mode: str) -> None:
    if mode not in get_args(Mode):
        raise VkpulseError(f"'{mode}' is not a timing mode. Choose auto, barriers or each.", status=2)


@contextmanager
def connect(endpoint: str | int, keys: PathLike | None = None) -> Iterator[Program]:
    """To tcp://HOST:PORT, ipc://PATH or a process id. The program runs on afterwards."""
    with ExitStack() as cleanup:
        yield Program(resolve_endpoint(str(endpoint)), Path(keys) if keys else None, cleanup)


@contextmanager
def launch(
    command: Sequence[PathLike],
    *,
    capture: str | Tool | None = None,
    timing: Mode | None = None,
    environment: Mapping[str, str | None] | None = None,
    notify: Callable[[str], object] = _LOG.warning,
) -> Iterator[Program]:
    """Starts a program, which holds its Vulkan work back until the first call. Leaving the context ends it.

    `environment` adds to this process's variables; None as a value removes one. `capture` allows captures with that
    tool. `notify` gets what the user should know; by default it is logged.
    """
    words, variables = command_and_variables(command, environment)
    if timing:
        _check_mode(timing)
        variables["VKPULSE_TIMING"] = timing
    tool = tool_named(capture) if isinstance(capture, str) else capture
    with ExitStack() as cleanup:
        folder = None
        if tool:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vkpulse-")))
            variables = cleanup.enter_context(allowing_captures(tool, variables, notify))
            variables["VKPULSE_CAPTURE_FOLDER"] = str(folder)
        endpoint, variables = cleanup.enter_context(private_endpoint(variables))
        child = StartedProgram(words, variables)
        cleanup.callback(child.stop, signal.SIGTERM)
        yield Program(endpoint, None, cleanup, child, tool, folder)


def snapshot(
    command: Sequence[PathLike],
    select: str | Selector,
    output: PathLike,
    *,
    environment: Mapping[str, str | None] | None = None,
) -> Capture:
    """Runs a program until it gets to the chosen execution, writes that as a snapshot, and ends the program."""
    with launch(command, capture="snapshot", environment=environment) as program:
        return program.capture(select, output, timeout=math.inf)
