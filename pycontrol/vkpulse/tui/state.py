"""What the reader thread tells the view, and what the view's widgets draw from."""

from dataclasses import dataclass
from typing import Literal

from vkpulse.analysis.snapshot import DeviceFigures, KernelFigures, Snapshot

Link = Literal["file", "waiting", "connected", "lost", "ended"]


@dataclass(frozen=True)
class Update:
    link: Link
    where: str  # the file, the endpoint or the command
    snapshot: Snapshot | None = None
    timing: str | None = None
    dropped: int = 0
    restarts: int = 0
    output: tuple[str, ...] = ()
    exit_status: int | None = None
    problem: str | None = None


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


News = Update | Notice | Activity | BaseException


@dataclass(frozen=True)
class Scene:
    update: Update
    paused: bool = False
    gpu: int = 0
    kernel: KernelFigures | None = None  # the selected one

    @property
    def device(self) -> DeviceFigures | None:
        devices = self.update.snapshot.devices if self.update.snapshot else []
        return devices[self.gpu % len(devices)] if devices else None

    @property
    def whole_run(self) -> bool:
        return bool(self.update.snapshot and self.update.snapshot.whole_run)
