"""The states of Vulkan's objects, as far as they decide what a program may do next."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from support.generated.model import Work

# Vulkan's values.
ONE_TIME, INSIDE_PASS, SIMULTANEOUS = 1, 2, 4
RESETTABLE = 2
PRIMARY, SECONDARY = 0, 1


@dataclass(eq=False)
class Kernel:
    id: int
    salt: int
    alive: bool = True
    last_batch: int = 0


@dataclass(eq=False)
class Pool:
    id: int
    resettable: bool


@dataclass(eq=False)
class Recording:
    """What one command buffer holds, or several that a suspended pass joins."""

    level: int
    flags: int
    is_shared: bool = False
    """Any thread may use it, and so none may change it."""
    buffers: list[int] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    secondaries: list["Recording"] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    intact: bool = True
    ended: bool = False
    parent: "Recording | None" = None
    """The latest to execute it. Without simultaneous use, that makes the one before invalid."""
    last_batch: int = 0
    draws: int = 0
    colour: int = 0
    """What it leaves in the first row of the picture."""

    @property
    def with_secondaries(self) -> Iterator["Recording"]:
        yield self
        yield from self.secondaries

    @property
    def is_executable(self) -> bool:
        return all(
            each.intact and each.ended and all(kernel.alive for kernel in each.kernels)
            for each in self.with_secondaries
        )


@dataclass(eq=False)
class Buffer:
    id: int
    pool: Pool
    level: int
    recording: Recording | None = None

    @property
    def last_batch(self) -> int:
        return self.recording.last_batch if self.recording else 0

    def discard(self) -> None:
        if self.recording:
            self.recording.intact = False
        self.recording = None
