"""The sizes and numbers of image formats, from their names after VK_FORMAT_."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Grid, Resource

_PLAIN = r"((?:[RGBAE]\d\d?){1,4})_([US](?:NORM|SCALED|INT|FLOAT)|SRGB)(?:_PACK(8|16|32))?(?:_KHR)?"
_COMPRESSED = r"(BC[1-7]H?|ETC2|EAC|ASTC_(\d\d?)x(\d\d?))_(?:([RGBA\d]+)_)?(?:[US]NORM|[US]FLOAT|SRGB)_BLOCK"
_HALF_SIZED = ("BC1", "BC4", "R8G8B8", "R8G8B8A1", "R11")  # blocks of 8 bytes, by scheme or by channels
# As a copy of the depth lays it out.
_DEPTHS = {
    **dict.fromkeys(("D16_UNORM", "D16_UNORM_S8_UINT"), "<u2"),
    **dict.fromkeys(("X8_D24_UNORM_PACK32", "D24_UNORM_S8_UINT"), "<u4"),
    **dict.fromkeys(("D32_SFLOAT", "D32_SFLOAT_S8_UINT"), "<f4"),
}


class Texel(NamedTuple):
    """One texel, or one block of a compressed format."""

    scalar: np.dtype[Any]  # a whole word of a packed format, and a byte of a compressed one
    scalars: int
    width: int = 1
    height: int = 1

    @property
    def size(self) -> int:
        return self.scalar.itemsize * self.scalars


class Level(NamedTuple):
    offset: int  # in the image's content
    extent: Grid
    row_bytes: int
    rows: int  # of texel blocks
    slices: int  # its layers, or its depth

    @property
    def end(self) -> int:
        return self.offset + self.row_bytes * self.rows * self.slices


def texel_of(format_: str, *, stencil: bool = False) -> Texel:
    if format_ == "S8_UINT" or (stencil and format_ in _DEPTHS and format_.endswith("S8_UINT")):
        return Texel(np.dtype("u1"), 1)
    if format_ in _DEPTHS:
        return Texel(np.dtype(_DEPTHS[format_]), 1)
    if found := re.fullmatch(_COMPRESSED, format_):
        size = 8 if found[1] in _HALF_SIZED or found[4] in _HALF_SIZED else 16
        return Texel(np.dtype("u1"), size, int(found[2] or 4) or 1, int(found[3] or 4) or 1)
    if found := re.fullmatch(_PLAIN, format_):
        bits, encoding = re.findall(r"\d+", found[1]), found[2]
        if found[3]:
            return Texel(np.dtype(f"<u{int(found[3]) // 8}"), 1)
        kind = "f" if encoding == "SFLOAT" else "i" if encoding[0] == "S" and encoding != "SRGB" else "u"
        if len(set(bits)) == 1 and bits[0] in ("16", "32", "64", *["8"] * (kind != "f")):
            return Texel(np.dtype(f"<{kind}{int(bits[0]) // 8}"), len(bits))
    raise VkpulseError(f"vkpulse cannot replay the format {format_[:60]!r}.")


def aspects(format_: str) -> list[str]:
    """Names of VkImageAspectFlagBits."""
    return ["DEPTH"] * (format_ in _DEPTHS) + ["STENCIL"] * ("_S8_UINT" in f"_{format_}") or ["COLOR"]


def levels_of(image: Resource) -> list[Level]:
    texel = texel_of(image.format, stencil=image.stencil)
    levels: list[Level] = []
    for number in range(image.levels):
        x, y, z = (max(side >> number, 1) for side in image.extent)
        row_bytes, rows = math.ceil(x / texel.width) * texel.size, math.ceil(y / texel.height)
        levels.append(Level(levels[-1].end if levels else 0, (x, y, z), row_bytes, rows, z * image.layers))
    return levels


def image_size(image: Resource) -> int:
    """What its `size` has to be."""
    return levels_of(image)[-1].end
