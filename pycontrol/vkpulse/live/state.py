"""What the reader thread and the view tell each other, and what the view's widgets draw from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from vkpulse.features.counters.analysis import Tracks
from vkpulse.features.explain.results import Explanation
from vkpulse.live.analysis.figures import DeviceFigures, KernelFigures, RunFigures
from vkpulse.trace.tables import Kernel, Mode

Link = Literal["file", "waiting", "connected", "lost", "ended"]


@dataclass(frozen=True)
class Update:
    link: Link
    where: str  # the file, the endpoint or the command
    figures: RunFigures | None = None
    timing: str | None = None
    dropped: int = 0
    restarts: int = 0
    output: tuple[str, ...] = ()
    exit_status: int | None = None
    problem: str | None = None
    counters: Tracks | None = None  # of the last seconds


@dataclass(frozen=True)
class Notice:
    """What came of a request."""

    text: str
    is_failure: bool = False
    lasts: bool = False  # it takes a while to read


@dataclass(frozen=True)
class Activity:
    """How far a long request has come; empty when it is over."""

    text: str


@dataclass(frozen=True)
class Explained:
    kernel_id: str
    explanation: Explanation


Reply = Notice | Activity | Explained
News = Update | Reply | BaseException


class Source(Protocol):
    """A running program. No call may block; what comes of it is posted later."""

    @property
    def launched(self) -> bool:
        """It is our child, and ends with the view."""

    def start(self, post: Callable[[News], object]) -> None: ...
    def reset(self) -> None: ...
    def set_timing(self, mode: Mode) -> None: ...
    def save(self, path: Path) -> None: ...
    def capture(self, kernel: Kernel) -> None: ...
    def explain(self, kernel: Kernel) -> None: ...
    def probe(self, kernel: Kernel) -> None: ...


@dataclass(frozen=True)
class Scene:
    update: Update
    paused: bool = False
    gpu: int = 0
    kernel: KernelFigures | None = None  # the selected one

    @property
    def device(self) -> DeviceFigures | None:
        devices = self.update.figures.devices if self.update.figures else []
        return devices[self.gpu % len(devices)] if devices else None

    @property
    def whole_run(self) -> bool:
        return bool(self.update.figures and self.update.figures.whole_run)
