"""What vkpulse needs to know about a capture tool."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vkpulse.errors import VkpulseError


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

    @abstractmethod
    def verify(self, path: Path) -> None:
        """Raises CaptureError unless the file is a whole capture. The program may be on another machine."""

    def retry(self, error: CaptureError) -> "Tool | None":
        """A tool with other options, if launching the program again with it may succeed."""
        return None
