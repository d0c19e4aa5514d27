"""What vkpulse needs to know about a capture tool, and the finished capture."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from vkpulse.errors import VkpulseError
from vkpulse.text import counted, duration, size
from vkpulse.trace.tables import Kernel


class CaptureError(VkpulseError):
    """The tool was triggered, and gave no usable file."""


@dataclass(frozen=True)
class ToolOptions:
    """A tool refuses, in `check`, those that mean nothing to it."""

    buffer_size: int | None = None  # bytes
    frame: bool = False  # a whole frame instead of one submit


class Tool(ABC):
    name: ClassVar[str]  # in commands and in VKPULSE_CAPTURE
    title: ClassVar[str]
    suffix: ClassVar[str]
    viewer: ClassVar[str] = "the tool"  # what opens its files

    def __init__(self, options: ToolOptions | None = None) -> None:
        self.options = options or ToolOptions()

    @abstractmethod
    def check(self, environment: Mapping[str, str]) -> str:
        """Before a launch, and for `doctor`: says in a few words what was found, or raises VkpulseError."""

    @abstractmethod
    def launching(self, environment: Mapping[str, str]) -> AbstractContextManager[dict[str, str]]:
        """The variables to add for a launch, besides VKPULSE_CAPTURE. The context ends after the program has."""

    @abstractmethod
    def notes(self) -> list[str]:
        """What the user should know before the program starts, a sentence or two each."""

    def verify(self, path: Path) -> None:  # noqa: B027
        """Raises CaptureError unless the file is a whole capture. The program may be on another machine."""

    def finish(self, path: Path, kernel: Kernel | None) -> None:
        """Makes the program's file into the user's, in its place."""
        self.verify(path)

    def retry(self, error: CaptureError) -> "Tool | None":
        """A tool with other options, if launching the program again with it may succeed."""
        return None


@dataclass(frozen=True)
class SavedSnapshot:
    kernel: str
    kernel_id: str
    path: Path | None = None  # None if it cannot be saved
    matches: bool | None = None  # whether a replay gave the recorded output; None if that is not known
    text: str = ""  # what the replay showed, or why there is no file
    arguments: tuple[int, ...] = field(default=(), repr=False)  # as in a trace's variants


@dataclass(frozen=True)
class Capture:
    path: Path
    size: int
    kernel: str
    kernel_id: str
    execution: int  # among those that the selector means, from 1, since the request
    position: int  # among the submit's dispatches, passes and copies, from 1
    works: int  # how many of those the submit has
    marker: str | None  # the debug label just before it
    slow: int | None  # the time of the earlier execution that was slower than the limit
    later_submits: int  # that were made before the capture could end
    passed_over: int  # earlier submits with the kernel, which could not be captured without a deadlock
    next_frame: bool = False  # the file holds the frame after the chosen execution's instead
    pattern: str | None = None  # the selector's, if `execution` counts other kernels too
    conditions: str = ""  # the selector's shape and label, in words
    snapshots: list[SavedSnapshot] = field(default_factory=list)
    of_each_kernel: bool = False  # then `path` is a folder, and only `snapshots` says more

    def describe(self) -> list[str]:
        """Sentences for the user."""
        return self.describe_file() + self.describe_checks()

    def describe_checks(self) -> list[str]:
        if not self.of_each_kernel:
            return [each.text for each in self.snapshots if each.text]
        files = [each for each in self.snapshots if each.path]
        odd = [f"{each.path}: {each.text}" if each.path else each.text for each in self.snapshots if not each.matches]
        return [*odd, f"{sum(bool(each.matches) for each in files):,} of {len(files):,} replay to the recorded output."]

    def describe_file(self) -> list[str]:
        if self.of_each_kernel:
            count = counted(sum(bool(each.path) for each in self.snapshots), "snapshot")
            return [f"wrote {count} ({size(self.size)}) into {self.path}.", *self._passed_over()]
        marker = f", just after the marker '{self.marker}'" if self.marker else ""
        counts = " ".join(filter(None, [f"'{self.pattern}'" if self.pattern else self.kernel, self.conditions]))
        chosen = f"execution {self.execution:,} of {counts}" + (f", which is {self.kernel}" if self.pattern else "")
        lines = [
            f"wrote {self.path} ({size(self.size)}): the submit with {chosen}.",
            f"it is number {self.position:,} of the submit's {self.works:,} dispatches, passes and copies{marker}."
            if self.works > 1
            else f"it is the submit's only work{marker}.",
        ]
        if self.snapshots:
            lines = [f"wrote {self.path} ({size(self.size)}): {chosen}."]
        if self.next_frame:
            lines = [
                f"wrote {self.path} ({size(self.size)}): the frame after the one with {chosen}.",
                f"if it ran again in that frame, it follows a marker that ends in 'kernel {self.kernel_id[:6]}'.",
            ]
        if self.slow:
            lines.append(
                f"the slow execution ({duration(self.slow)}) was over before its time was known. "
                "This is a later one, which may not be slow."
            )
        lines += self._passed_over()
        if self.later_submits:
            lines.append(f"the capture had to stay open, so it may hold {counted(self.later_submits, 'later submit')}.")
        return lines

    def _passed_over(self) -> list[str]:
        return [
            f"{counted(self.passed_over, 'earlier submit')} with it came behind work that waited for a signal "
            "from the program, where a capture would have deadlocked."
        ] * bool(self.passed_over)


def unused_path(folder: Path, kernel: Kernel | None, suffix: str) -> Path:
    # The name is the program's, and must not lead out of the folder.
    stem = re.sub(r"[^\w-]+", "_", kernel.name if kernel else "", flags=re.ASCII).strip("_-")[:60] or "capture"
    path, number = folder / f"{stem}{suffix}", 1
    while path.exists() or path.is_symlink():
        number += 1
        path = folder / f"{stem}-{number}{suffix}"
    return path
