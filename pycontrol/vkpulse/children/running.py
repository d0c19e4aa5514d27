"""Runs a program in a child process, within limits of time and memory. However it ends is a result."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from select import select
from typing import Literal

from vkpulse.text import as_text

Ending = Literal["done", "failed", "crashed", "timed_out", "out_of_memory"]

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_TICK = 0.02
_LONGEST_OUTPUT = 1 << 20
_OF_FREE_MEMORY = 0.75
_NO_MEMORY = ("bad_alloc", "out of memory", "OutOfHostMemory", "MemoryError", "Cannot allocate memory")


def spare_memory() -> int:
    """What one compiler may take without pushing the machine, or our container, into swapping or killing."""
    free = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError, IndexError, ValueError):
        free.append(1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]))
    with suppress(OSError, ValueError):
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(_OF_FREE_MEMORY * min(free))


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    memory: int = field(default_factory=spare_memory)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    ns: int
    cpu_ns: int = 0
    peak_memory: int = 0
    message: str = ""  # what it printed, unless we ended it
    status: int = 0  # negative for a signal

    @property
    def done(self) -> bool:
        return self.ending == "done"

    @property
    def cut_short(self) -> bool:
        return self.ending in ("timed_out", "out_of_memory")

    def after(self, earlier: "Outcome") -> "Outcome":
        """Both as one."""
        peak = max(self.peak_memory, earlier.peak_memory)
        return replace(self, ns=self.ns + earlier.ns, cpu_ns=self.cpu_ns + earlier.cpu_ns, peak_memory=peak)


@dataclass
class Running:
    """What a watcher sees of a child. It may move `began`, from which the time limit counts."""

    pid: int
    began: float  # by time.monotonic
    memory: int = 0


Watcher = Callable[[Running], None]


class Process:
    """A program under a supervisor. No process is left after `end`, or when we are killed."""

    def __init__(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None, descriptors: Sequence[int] = ()
    ) -> None:
        their_lifeline, lifeline = os.pipe()
        report, their_report = os.pipe()
        self._lifeline, self._report = os.fdopen(lifeline, "wb"), os.fdopen(report, "rb", 0)
        self._output, self._read = tempfile.TemporaryFile("a+b"), 0  # noqa: SIM115
        self._cut: Ending | None = None
        self._outcome: Outcome | None = None
        self._running: Running | None = None
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUPERVISOR, str(their_lifeline), str(their_report), *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=(their_lifeline, their_report, *descriptors),
                start_new_session=True,  # Ctrl-C is for us
            )
        finally:
            os.close(their_lifeline)
            os.close(their_report)

    def wait(self, limits: Limits, watch: Watcher | None = None, descriptor: int | None = None) -> bool:
        """Until it ends or has to be ended; or, returning True, until `descriptor` can be read."""
        if not self._running and (pid := self._report.readline()):
            self._running = Running(int(pid), time.monotonic())
        sources = [self._report.fileno()] if descriptor is None else [self._report.fileno(), descriptor]
        while (child := self._running) and not self._cut:
            if ready := select(sources, [], [], _TICK)[0]:
                return descriptor in ready
            child.memory = _resident(child.pid)
            if watch:
                watch(child)
            if child.memory > limits.memory:
                self._cut = "out_of_memory"
            elif time.monotonic() - child.began > limits.seconds:
                self._cut = "timed_out"
        return False

    def output(self) -> str:
        """What it has printed since the last call."""
        data = os.pread(self._output.fileno(), _LONGEST_OUTPUT, self._read)
        self._read += len(data)
        return as_text(data)

    def end(self, seconds: float | None = None) -> Outcome:
        """Kills it if it still runs, and waits for that at most `seconds`."""
        if not self._outcome:
            with self._report, self._output:
                self._lifeline.close()
                figures = []
                with suppress(subprocess.TimeoutExpired):
                    self._supervisor.wait(seconds)
                    figures = [int(word) for word in self._report.read().split()[-4:]]
                self._outcome = _outcome(figures, self._cut, self.output().strip())
        return self._outcome


def run_child(
    command: Sequence[str | Path],
    limits: Limits,
    watch: Watcher | None = None,
    environment: Mapping[str, str] | None = None,
) -> Outcome:
    """Calls `watch` many times a second."""
    process = Process(command, environment)
    try:
        process.wait(limits, watch)
    finally:
        outcome = process.end()
    return outcome


@contextmanager
def child_pool(workers: int) -> Iterator[tuple[ThreadPoolExecutor, Watcher]]:
    """Threads that run children, and the watcher for those. Leaving the context, as by Ctrl-C, ends them all."""
    left = threading.Event()

    def watch(_: Running) -> None:
        if left.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(workers)
    try:
        yield pool, watch
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


def _resident(pid: int) -> int:
    """With its children, since a compiler may be a script that starts the real one."""
    total = 0
    with suppress(OSError, IndexError, ValueError):
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        total += sum(_resident(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return total


def _outcome(figures: list[int], cut: Ending | None, message: str) -> Outcome:
    if len(figures) < 4:
        return Outcome(cut or "failed", 0, message=message, status=1)
    status, ns, cpu_ns, peak = figures
    if status == 0:
        return Outcome("done", ns, cpu_ns, peak, message)
    if cut and status == -signal.SIGKILL:
        return Outcome(cut, ns, cpu_ns, peak)
    if any(words in message for words in _NO_MEMORY):
        return Outcome("out_of_memory", ns, cpu_ns, peak, message, status)
    return Outcome("crashed" if status < 0 else "failed", ns, cpu_ns, peak, message, status)
