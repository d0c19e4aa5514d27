"""What the user says of buffers, images and single values, and the defaults for those values."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkpulse.features.bench.contents import FILLS, load_array
from vkpulse.features.bench.settings import parse_grid, usage
from vkpulse.gpu.description import Grid
from vkpulse.gpu.outputs import Array
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.interface import Binding
from vkpulse.spirv.layouts import Layout, Leaf
from vkpulse.units import parse_count

_ALIASES = {"zero": "zeros", "one": "ones", "seq": "sequence", "rand": "random", "perm": "permutation"}
_LARGEST_MEMBER = 16  # scalars: a matrix. Anything longer is an array, which is filled.
_COUNT_WORDS = {"n", "ne", "num", "count", "size", "len", "length", "total", "elements", "items", "numel"}
_ZERO_WORDS = {"offset", "base", "start", "first", "begin"}
_AXIS_WORDS = ({"width", "w", "cols", "columns"}, {"height", "h", "rows"}, {"depth"})

_Place = tuple[int, int, bool]  # of a scalar: its offset, its size, and whether it is a float


@dataclass(frozen=True)
class Input:
    size: int | None = None
    extent: Grid | None = None
    fill: str | None = None
    array: Array | None = None


def is_image(binding: Binding) -> bool:
    return binding.image is not None and binding.image.dimensions != "Buffer"


class Inputs:
    def __init__(self, buffers: Mapping[Any, Any], images: Mapping[Any, Any], bindings: list[Binding]) -> None:
        self._given: dict[str, Input] = {}
        self.unused: list[str] = []
        self.offered = list(dict.fromkeys(binding.title.removeprefix("binding ") for binding in bindings))
        for flag, given in (("--buffer", buffers), ("--image", images)):
            for key, value in given.items():
                name = ".".join(map(str, key)) if isinstance(key, tuple) else str(key)
                matching = [binding for binding in bindings if _is_called(binding, name)]
                self.unused += [name] * (not matching)
                for binding in matching:
                    if binding.kind == "sampler" or is_image(binding) != (flag == "--image"):
                        raise usage(f"{binding.title} is a {binding.kind}, which {flag} does not describe.")
                self._given[name] = _parse(value, image=flag == "--image")

    def of(self, binding: Binding, peers: list[Binding]) -> Input:
        """Its own, else that of a binding that plays its part in another variant: a stripped module has no names."""
        alike = (each for each in (binding, *peers) if each.kind == binding.kind)
        called = ([name for name in self._given if _is_called(each, name)] for each in alike)
        found: list[str] = next(filter(None, called), [])
        if len(found) > 1:
            raise usage(f"{binding.title} is described twice, as '{found[0]}' and '{found[1]}'. Keep one.")
        return self._given[found[0]] if found else Input()


def _is_called(binding: Binding, name: str) -> bool:
    return name in (*binding.names, binding.place, f"{binding.set}.{binding.number}")


def _parse(value: Any, *, image: bool) -> Input:
    """SIZE, SIZE:FILL or FILL; from Python also a number or an array."""
    if isinstance(value, bytes | bytearray):
        return Input(fill="an array", array=np.frombuffer(value, np.uint8))
    if isinstance(value, np.ndarray | list | range) or (isinstance(value, tuple) and not image):
        try:
            return Input(fill="an array", array=np.asarray(value))
        except ValueError:
            raise usage("the rows of a list differ in length. Give an array.") from None
    if isinstance(value, os.PathLike):
        return Input(fill=Path(value).name, array=load_array(Path(value)))
    size, fill = value, ""
    if isinstance(value, str):
        size, _, fill = value.partition(":")
        if size and (not re.match(r"\s*[\d-]", size) or (size.lower().endswith(".npy") and not fill)):
            size, fill = "", value
        size = None if fill and not size else size

    array = None
    fill = _ALIASES.get(fill.lower(), fill.lower()) if fill.lower() in (*FILLS, *_ALIASES) else fill
    if fill and fill not in FILLS:
        if not fill.lower().endswith(".npy") and not os.access(fill, os.F_OK):
            raise usage(f"'{fill}' is no size and no fill. Write SIZE[:FILL], with {', '.join(FILLS)} or a .npy file.")
        array = load_array(Path(os.path.expanduser(fill)))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if size is None:
        return Input(fill=fill or None, array=array)
    if image:
        return Input(extent=parse_grid(size, "an image's size"), fill=fill or None, array=array)
    return Input(size=parse_count(size, "a size in bytes"), fill=fill or None, array=array)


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

        found: dict[int, bytes] = {}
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
