"""What the user asks of a comparison, and the little languages in which it is written."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Grid
from vkpulse.units import parse_count


@dataclass(frozen=True)
class Settings:
    """docs/guides/benchmarking.md describes each. A list in `defines` or `constants` is a sweep."""

    entry: str | Sequence[str] = ()
    defines: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str | int, Any] = field(default_factory=dict)
    workgroups: Sequence[Any] = ()
    groups: Any = None
    invocations: Any = None
    buffers: Mapping[str | int, Any] = field(default_factory=dict)
    images: Mapping[str | int, Any] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0

    cold: bool = False
    seconds: float | None = None
    floor: float = 0.01
    bytes: int | str | None = None
    items: int | str | None = None
    outputs: bool = True
    check: bool = True
    tolerance: float | None = None

    language: str | None = None
    includes: Sequence[str | os.PathLike[str]] = ()
    target: str | None = None  # vulkan1.1, or that of a snapshot's shader if it is newer
    debug: bool = False
    optimize: str | None = None
    compiler: str | None = None
    flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        for names, kind, what in (
            (("defines", "constants", "buffers", "images", "values"), Mapping, "a dictionary"),
            (("seconds", "tolerance"), Real | None, "a number"),
            (("floor",), Real, "a number"),
            (("seed",), Integral, "a whole number"),
        ):
            for name in names:
                if not isinstance(value := getattr(self, name), kind):
                    raise usage(f"{name} is a {type(value).__name__}. Give {what}.")
        if self.groups is not None and self.invocations is not None:
            raise usage("--groups and --invocations both set the grid. Give one of them.")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise usage("the time to measure for must be more than 0 seconds.")
        if not 0 < self.floor < 1:
            raise usage("the floor must be above 0% and below 100%.")
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise usage("the tolerance must be 0 or more. Give a fraction, such as 1e-3.")
        if self.seed < 0:
            raise usage("the seed must not be negative.")


def usage(message: str) -> VkpulseError:
    return VkpulseError(message, status=2)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def parse_grid(value: Any, what: str) -> Grid:
    """64, "8x8", "8,8,2" or (8, 8)."""
    parts = re.split("[,x×X]", value) if isinstance(value, str) else listed(value)
    if not 1 <= len(parts) <= 3:
        raise usage(f"'{value}' is not {what}. Write one to three numbers, like 1024 or 64x64.")
    x, y, z = [parse_count(part, what) for part in parts] + [1] * (3 - len(parts))
    return x, y, z
