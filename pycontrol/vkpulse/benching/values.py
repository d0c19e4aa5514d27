"""The single values in push constants and buffers: those that the user gives, and defaults for the rest."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkpulse.benching.settings import Grid
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.layouts import Layout, Leaf

_LARGEST_MEMBER = 16  # scalars: a matrix. Anything longer is an array, which is filled.
_COUNT_WORDS = {"n", "ne", "num", "count", "size", "len", "length", "total", "elements", "items", "numel"}
_ZERO_WORDS = {"offset", "base", "start", "first", "begin"}
_AXIS_WORDS = ({"width", "w", "cols", "columns"}, {"height", "h", "rows"}, {"depth"})


def members_of(layout: Layout) -> list[Leaf]:
    return [leaf for leaf in layout.leaves() if leaf.size <= _LARGEST_MEMBER and leaf.scalar.kind != "V"]


class Values:
    """Remembers what it handed out, and which of the user's names nothing asked for."""

    def __init__(self, given: Mapping[str, Any], invocations: Grid) -> None:
        self._given, self._invocations = {str(name): value for name, value in given.items()}, invocations
        self._used: set[str] = set()
        self.offered: dict[str, None] = {}
        self.chosen: dict[str, Any] = {}

    def of(
        self, layout: Layout, *, defaults: bool, counters: bool = False, by_offset: bool = False
    ) -> dict[int, bytes]:
        """Each scalar's bytes, by offset."""
        found = {}
        for leaf in members_of(layout):
            self.offered[leaf.name] = None
            names = [leaf.name, leaf.name.rpartition(".")[2], *[f"@{leaf.offset}"] * by_offset]
            name = next((name for name in names if name in self._given), None)
            if name is None and not defaults:
                continue
            self._used.update(names)
            value = self._given[name] if name is not None else 0 if counters else self._default(leaf)
            data = encode(value, leaf.scalar, leaf.size, leaf.name)
            numbers = np.frombuffer(data, leaf.scalar)
            self.chosen.setdefault(leaf.name, numbers.tolist() if leaf.shape else numbers[0].item())
            for index, number in zip(np.ndindex(leaf.shape), numbers, strict=True):
                found[leaf.offset + int(np.dot(index, leaf.strides))] = number.tobytes()
        return found

    @property
    def unused(self) -> list[str]:
        return sorted(self._given.keys() - self._used)

    def _default(self, leaf: Leaf) -> Any:
        """A bounds check should let every invocation through."""
        if leaf.scalar.kind == "f":
            return 1.0
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", leaf.name.rpartition(".")[2])}
        most = int(np.iinfo(leaf.scalar).max)
        if words & _ZERO_WORDS:
            return 0
        if leaf.shape in ((2,), (3,)) and words & {"size", "extent", "resolution", "dims", "dimensions"}:
            return [min(count, most) for count in self._invocations[: leaf.size]]
        for axis, names in enumerate(_AXIS_WORDS):
            if words & names:
                return min(self._invocations[axis], most)
        return min(math.prod(self._invocations), most) if words & _COUNT_WORDS else 1
