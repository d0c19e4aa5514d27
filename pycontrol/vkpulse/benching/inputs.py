"""What the user says of single buffers and images."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkpulse.benching.contents import FILLS, load_array
from vkpulse.benching.plan import Array
from vkpulse.benching.settings import Grid, parse_grid, usage
from vkpulse.spirv.interface import Binding
from vkpulse.units import parse_count

_ALIASES = {"zero": "zeros", "one": "ones", "seq": "sequence", "rand": "random", "perm": "permutation"}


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
