"""Whether two dispatches wrote the same numbers. Every command that checks outputs does it here.

The error of a number is its distance from the expected one, over the expected magnitude plus the typical one of its
array. It may be as large as the tolerance. Without one, that follows from the type: see `_DEFAULT_TOLERANCES`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

REPEATS = 4  # of a baseline, to see whether its outputs vary by themselves

_LEEWAY = 10  # a difference of more than this many times that variation is the variant's own
_MOST_ROUNDING = 0.05
# By the bytes of a float. Sums taken in another order differ by about this much. Integers must be equal.
_DEFAULT_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}
_CHANNEL_BITS = {
    "B10G11R11": (11, 11, 10),
    **dict.fromkeys(("A2B10G10R10", "A2R10G10B10"), (10, 10, 10, 2)),
    **dict.fromkeys(("R5G6B5", "B5G6R5"), (5, 6, 5)),
    "A8B8G8R8": (8, 8, 8, 8),
}
_CHUNK = 1 << 20  # numbers at a time, since the arithmetic needs several copies as doubles


@dataclass(frozen=True)
class Difference:
    count: int  # of numbers beyond the tolerance
    total: int
    first: int  # the index of the first of them
    actual: str  # its value
    expected: str
    error: float  # the largest, and so the tolerance that accepts all; infinite for a NaN against a number
    distance: float  # the largest

    @property
    def may_be_rounding(self) -> bool:
        return self.error <= _MOST_ROUNDING

    @property
    def remedy(self) -> str:
        if not self.may_be_rounding:
            return ""
        return f" --tolerance {10 ** math.ceil(math.log10(self.error)):g} would accept that."

    def is_like(self, variation: "Difference") -> bool:
        """Whether what differs between two runs of the baseline explains it."""
        return self.error <= _LEEWAY * variation.error and self.count <= _LEEWAY * variation.count

    def describe(self, member: str = "") -> str:
        counts = f"{self.count:,} of {self.total:,} values"
        return f"{counts}, first {member}[{self.first}]: {self.actual} against {self.expected}"


def compare(
    actual: Array, expected: Array, tolerance: float | None = None, texel_format: str = "", *, mixed: bool = False
) -> Difference | None:
    """Two arrays of equally many numbers; None if they agree. A NaN equals a NaN, and an infinity itself.

    `texel_format` is an image's, after VK_FORMAT_. Where it rounds the shader's floats, either way is right.
    With `mixed`, some floats may really be integers. Small ones look like subnormals or NaNs, which must then be equal.
    """
    actual, expected = (_channels(each.reshape(-1), texel_format) for each in (actual, expected))
    if np.array_equal(actual, expected):
        return None
    floats = [each.dtype for each in (actual, expected) if each.dtype.kind == "f"]
    if tolerance is None:
        tolerance = max((_DEFAULT_TOLERANCES[type_.itemsize] for type_ in floats), default=0)
    # A device may flush what is below the normal floats to zero.
    slack = max((float(np.finfo(type_).tiny) for type_ in floats), default=0)
    slack += any(encoding in texel_format for encoding in ("NORM", "UFLOAT", "SRGB"))
    typical = typical_magnitude(expected)

    count, first, largest, distance = 0, 0, 0.0, 0.0
    for start in range(0, len(actual), _CHUNK):
        own, right = actual[start : start + _CHUNK], expected[start : start + _CHUNK]
        errors = _errors(own, right, typical, slack)
        if mixed and floats:
            bits = f"u{own.itemsize}"
            errors[(_may_be_integers(own) | _may_be_integers(right)) & (own.view(bits) != right.view(bits))] = math.inf
        if len(beyond := np.flatnonzero(errors > tolerance)):
            first = first if count else start + int(beyond[0])
            count, largest = count + len(beyond), max(largest, float(errors.max()))
            with np.errstate(all="ignore"):
                distances = np.abs(own[beyond].astype(float) - right[beyond].astype(float))
            distance = max(distance, float(np.where(np.isnan(distances), math.inf, distances).max()))
    if not count:
        return None
    return Difference(count, len(actual), first, str(actual[first]), str(expected[first]), largest, distance)


def compare_sorted(actual: Array, expected: Array, tolerance: float | None) -> Difference | None:
    return compare(np.sort(actual, axis=None), np.sort(expected, axis=None), tolerance)


def _may_be_integers(floats: Array) -> Array:
    with np.errstate(all="ignore"):
        found: Array = np.isnan(floats) | ((floats != 0) & (np.abs(floats) < np.finfo(floats.dtype).tiny))
    return found


def _errors(actual: Array, expected: Array, typical: float, slack: float) -> Array:
    with np.errstate(all="ignore"):
        equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        reference = expected.astype(float)
        distance = np.abs(actual.astype(float) - reference)
        if actual.dtype.kind != "f":  # a double cannot tell large 64-bit integers apart
            distance = np.maximum(distance, 1)
        errors = distance / (np.abs(reference) + typical)
    return np.where(equal | (distance <= slack), 0, np.where(np.isnan(errors), math.inf, errors))


def typical_magnitude(expected: Array) -> float:
    """A sum that cancels keeps the error of its terms, for which this stands. Zeros are often just unwritten."""
    usable = expected[np.isfinite(expected) & (expected != 0)]
    return float(np.median(np.abs(usable[:: len(usable) // 4096 + 1].astype(float)))) if len(usable) else 0


def _channels(numbers: Array, texel_format: str) -> Array:
    """Packed texels come apart into one integer for each channel."""
    if not (bits := _CHANNEL_BITS.get(texel_format.partition("_")[0])):
        return numbers
    shifts = np.cumsum((0, *bits[:-1]))
    channels: Array = numbers[:, None] >> shifts & (1 << np.array(bits)) - 1
    return channels.reshape(-1)
