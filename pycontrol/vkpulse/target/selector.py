"""Which execution to capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vkpulse.errors import VkpulseError
from vkpulse.text import duration, grid

_LARGEST = 2**62


@dataclass(frozen=True)
class Selector:
    """An execution must meet all that is given. They are counted from the moment that the program has the request."""

    kernel: str = "*"  # a name, a glob or an id prefix
    label: str | None = None  # a glob for an enclosing debug label, or for a path such as frame/shadows
    groups: tuple[int, ...] | None = None
    push_constants: Mapping[str, float] = field(default_factory=dict)
    nth: int = 1
    slower_than: int | None = None  # nanoseconds; counting starts after an execution that took longer
    each_kernel: bool = False  # for snapshots: the nth execution of every kernel that is meant
    # With it: only these, each a shader's id and a variant's words, and the first `nth` executions of every one.
    shapes: frozenset[tuple[str, tuple[int, ...]]] = frozenset()

    def __post_init__(self) -> None:
        if not self.kernel:
            raise VkpulseError("the kernel's name is empty. Give a name, a glob or an id prefix.", 2)
        if self.nth > _LARGEST:
            raise VkpulseError("no program runs that many executions. Give a lower --nth.", 2)
        if self.nth < 1:
            raise VkpulseError("executions count from 1. Give --nth a number from there on.", 2)
        if self.slower_than is not None and not 0 < self.slower_than <= _LARGEST:
            raise VkpulseError("--slower-than needs a time above 0, such as 5ms.", 2)
        if self.slower_than and self.each_kernel:
            raise VkpulseError("--slower-than chooses one execution, so not with --each.", 2)
        if self.groups is not None and not (1 <= len(self.groups) <= 3 and min(self.groups) >= 0):
            raise VkpulseError("a grid has one to three sizes. Write it like 64 or 64,8,1.", 2)

    @property
    def has_shape(self) -> bool:
        return self.groups is not None or bool(self.push_constants or self.shapes)

    def __str__(self) -> str:
        return " ".join(filter(None, [f"'{self.kernel}'", self.conditions]))

    @property
    def conditions(self) -> str:
        shape = [f"{grid(self.groups)} groups"] if self.groups else []
        shape += (f"{name}={value:g}" for name, value in self.push_constants.items())
        parts = [f"with {', '.join(shape)}" if shape else "", f"in label '{self.label}'" if self.label else ""]
        return " ".join(filter(None, parts))

    @property
    def limit(self) -> str:
        return duration(self.slower_than)
