"""Compares what a render pass stores with an edit and with the original. The layer sends only what differs."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from vkpulse.features.capture.lift_file import DamagedError, Entry, Piece, entries
from vkpulse.gpu.formats import texel_of
from vkpulse.gpu.outputs import Array, compare
from vkpulse.text import as_text

_DEPTH, _STENCIL = 2, 4  # VkImageAspectFlagBits
_LARGEST_24 = (1 << 24) - 1


def picture_differences(path: Path, tolerance: float | None) -> Generator[str, None, None]:
    """A sentence for each attachment that is beyond the tolerance."""
    with path.open("rb") as file:
        for entry in entries(file):
            (width, height, _), (left, top, _) = entry.facts.groups, entry.facts.base_group
            for piece in entry.facts.pieces:
                format_ = as_text(bytes.fromhex(piece.format[: len(piece.format) // 2 * 2]))
                texel = texel_of(format_, stencil=piece.aspect == _STENCIL)
                if not width * height or piece.size % (texel.size * width * height):
                    raise DamagedError
                edited, original = (_values(entry, piece, format_, after=after) for after in (True, False))
                if not (difference := compare(edited, original, tolerance, format_ * (piece.aspect < _DEPTH))):
                    continue
                pixel, channel = divmod(difference.first, difference.total // (piece.size // texel.size))
                layer, place = divmod(pixel, width * height)
                what = {_DEPTH: "the depth", _STENCIL: "the stencil"}.get(piece.aspect, f"attachment {piece.space}")
                where = f"pixel {left + place % width}, {top + place // width}" + f" of layer {layer}" * bool(layer)
                where += f", channel {channel}" * (piece.aspect < _DEPTH)
                yield (
                    f"{what} ({format_}) differs in {difference.count:,} of {difference.total:,} values, first at "
                    f"{where}: {difference.actual} against {difference.expected}.{difference.remedy}"
                )


def _values(entry: Entry, piece: Piece, format_: str, *, after: bool) -> Array:
    """Depth is compared as the float that it stands for."""
    scalar = texel_of(format_, stencil=piece.aspect == _STENCIL).scalar
    values = np.frombuffer(b"".join(entry.content(piece.size, [(0, piece)], after=after)), scalar)
    if piece.aspect != _DEPTH or scalar.kind == "f":
        return values
    largest = min(np.iinfo(scalar).max, _LARGEST_24)  # the other 8 bits are undefined
    return np.asarray((values & largest) / largest, np.float32)
