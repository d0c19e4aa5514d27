"""The single values in push constants and buffers: those that the user gives, and defaults for the rest."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vkpulse.benching.settings import Grid
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.layouts import Layout, Leaf

_LARGEST_MEMBER = 16  # scalars: a matrix. Anything longer is an array, which is filled.
_COUNT_WORDS = {"n", "ne", "num", "count", "size", "len", "length", "total", "elements", "items", "numel"}
_ZERO_WORDS = {"offset", "base", "start", "first", "begin"}
_AXIS_WORDS = ({"width", "w", "cols", "columns"}, {"height", "h", "rows"}, {"depth"})

_Place = tuple[int, int, bool]  # of a scalar: its offset, its size, and whether it is a float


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
        self, layout: Layout, peers: Sequence[Layout], *, defaults: bool, counters: bool = False, pushed: bool = False
    ) -> dict[int, bytes]:
        """Each scalar's bytes, by offset. `peers` are the layouts that all variants have for this block.

        They all get the same bytes, whatever they call them: a stripped module has no names. Only a member that has
        moved follows its name, and a name that the user sets keeps that value.
        """
        everyone = list(dict.fromkeys(leaf for peer in dict.fromkeys(peers) for leaf in members_of(peer)))
        offsets = {leaf.name: leaf.offset for leaf in everyone}
        moved = {leaf.name for leaf in everyone if offsets[leaf.name] != leaf.offset}
        # The user's values come first, then the defaults that a name suggests, the baseline's ahead of the others.
        ranked = [(leaf, self._given_value(leaf, pushed)) for leaf in everyone]
        if defaults:
            ranked += [(leaf, 0 if counters else self._suggested(leaf)) for leaf in everyone]
            ranked += [(leaf, 1) for leaf in everyone]
        offers: dict[_Place, list[tuple[Leaf, bytes]]] = {}
        for leaf, value in ranked:
            for place, data in _scalars(leaf, value) if value is not None else ():
                offers.setdefault(place, []).append((leaf, data))

        found = {}
        for leaf in members_of(layout):
            self.offered[leaf.name] = None
            alone = leaf.name in moved or self._given_value(leaf, pushed) is not None
            own: dict[int, bytes] = {}
            for place in _places(leaf):
                for other, data in offers.get(place, ()):
                    if other == leaf or not (alone or other.name in moved):
                        own.setdefault(place[0], data)
            found |= own
            has_named_peer = "@" in leaf.name and any(e.offset == leaf.offset and "@" not in e.name for e in everyone)
            if len(own) == leaf.size and not has_named_peer:
                numbers = np.frombuffer(b"".join(own.values()), leaf.scalar)
                self.chosen.setdefault(leaf.name, numbers.tolist() if leaf.shape else numbers[0].item())
        return found

    @property
    def unused(self) -> list[str]:
        return sorted(self._given.keys() - self._used)

    def _given_value(self, leaf: Leaf, pushed: bool) -> Any:
        names = [leaf.name, leaf.name.rpartition(".")[2], *[f"@{leaf.offset}"] * pushed]
        self._used.update(names)
        return next((self._given[name] for name in names if name in self._given), None)

    def _suggested(self, leaf: Leaf) -> Any:
        """By its name, so that a bounds check lets every invocation through. None if that says nothing."""
        if leaf.scalar.kind == "f":
            return None
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", leaf.name.rpartition(".")[2])}
        most = int(np.iinfo(leaf.scalar).max)
        if words & _ZERO_WORDS:
            return 0
        if leaf.shape in ((2,), (3,)) and words & {"size", "extent", "resolution", "dims", "dimensions"}:
            return [min(count, most) for count in self._invocations[: leaf.size]]
        for axis, names in enumerate(_AXIS_WORDS):
            if words & names:
                return min(self._invocations[axis], most)
        return min(math.prod(self._invocations), most) if words & _COUNT_WORDS else None


def _places(leaf: Leaf) -> list[_Place]:
    offsets = (leaf.offset + int(np.dot(index, leaf.strides)) for index in np.ndindex(leaf.shape))
    return [(offset, leaf.scalar.itemsize, leaf.scalar.kind == "f") for offset in offsets]


def _scalars(leaf: Leaf, value: Any) -> list[tuple[_Place, bytes]]:
    numbers = np.frombuffer(encode(value, leaf.scalar, leaf.size, leaf.name), leaf.scalar)
    return [(place, number.tobytes()) for place, number in zip(_places(leaf), numbers, strict=True)]
