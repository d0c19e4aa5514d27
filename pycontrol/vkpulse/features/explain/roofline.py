"""The roofline: the rate of operations that the roofs allow, against the operations for each byte of the footprint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from vkpulse.features.explain.operations import FLOATS
from vkpulse.features.explain.results import Explanation
from vkpulse.text import rate

_COLUMNS, _ROWS, _MARGIN = 60, 13, 9
_APART = 1.5  # two roofs nearer than this would be one line


@dataclass(frozen=True)
class Roofline:
    """Both axes are logarithmic, and end at powers of ten."""

    slopes: dict[str, float]  # bytes a second, the lowest first
    ceilings: dict[str, float]  # operations a second, the kernel's own kind first
    point: tuple[float, float] | None  # operations a byte and a second; None if it has no operations or no bytes
    across: tuple[int, int]  # exponents
    up: tuple[int, int]

    def place(self, intensity: float, operations: float) -> tuple[float, float]:
        """From 0 to 1, from the lower left."""
        (left, right), (low, high) = self.across, self.up
        return (math.log10(intensity) - left) / (right - left), (math.log10(operations) - low) / (high - low)


def roofline_of(explanation: Explanation) -> Roofline:
    """A kernel without floats is placed by its integer operations."""
    roofs, counts = explanation.roofs, explanation.operations
    rates = roofs.operations_per_second
    kinds = [kind for kind in FLOATS if counts.get(kind) and kind in rates]
    kinds.sort(key=lambda kind: -counts[kind] / rates[kind])
    operations = explanation.flops
    if not operations or explanation.limit.unit == "integer":
        kinds, operations = ["integer"] * ("integer" in rates), counts.get("integer", 0)
    ceilings = {kind: rates[kind] for kind in kinds} or {"fp32": roofs.flops_per_second}
    slopes = {"memory": roofs.bytes_per_second}
    if roofs.cache_bytes_per_second > _APART * roofs.bytes_per_second:
        slopes["cache"] = roofs.cache_bytes_per_second

    footprint = explanation.footprint
    moved = footprint.read + footprint.written if footprint.complete else explanation.bytes_requested
    point = (operations / moved, 1e9 * operations / explanation.median_ns) if operations and moved else None
    ridges = [ceiling / slope for ceiling in ceilings.values() for slope in slopes.values()]
    intensities = [min(ridges) / 10, max(ridges) * 3, *(point or ())[:1]]
    across = math.floor(math.log10(min(intensities))), math.ceil(math.log10(max(intensities)))
    heights = [*ceilings.values(), roofs.bytes_per_second * 10 ** across[0], *(point or ())[1:]]
    return Roofline(
        slopes, ceilings, point, across, (math.floor(math.log10(min(heights))), math.ceil(math.log10(max(heights))))
    )


def power_of_ten(exponent: int) -> str:
    return f"{10.0**exponent:g}" if exponent < 3 else f"{10 ** (exponent % 3)}{'kMGTPEZY'[min(exponent // 3, 8) - 1]}"


def legend(roofline: Roofline) -> list[str]:
    """For the slopes, and then the ceilings."""
    slopes = [f"{name} {rate(value, 'B')}" for name, value in roofline.slopes.items()]
    return slopes + [f"{name} {rate(value, 'op')}" for name, value in roofline.ceilings.items()]


def drawn(roofline: Roofline) -> Iterator[Text]:
    """In plain characters, which every terminal has."""
    cells = [[(" ", "")] * _COLUMNS for _ in range(_ROWS)]
    (left, right), (low, high) = roofline.across, roofline.up

    def put(intensity: float, operations: float, character: str, style: str) -> None:
        x, y = roofline.place(intensity, operations)
        if 0 <= (row := round(y * (_ROWS - 1))) < _ROWS:
            cells[row][min(max(round(x * (_COLUMNS - 1)), 0), _COLUMNS - 1)] = character, style

    slopes = list(zip(roofline.slopes.values(), "/.", strict=False))
    ceilings = list(zip(roofline.ceilings.values(), "=-~_", strict=False))
    for column in range(_COLUMNS):
        intensity = 10 ** (left + (right - left) * column / (_COLUMNS - 1))
        for ceiling, character in reversed(ceilings):
            if ceiling <= intensity * slopes[-1][0]:
                put(intensity, ceiling, character, "blue")
        for slope, character in reversed(slopes):
            if intensity * slope < max(ceilings)[0]:
                put(intensity, intensity * slope, character, "cyan")
    if roofline.point:
        put(*roofline.point, "O", "bold red")

    heights = {round((each - low) / (high - low) * (_ROWS - 1)): power_of_ten(each) for each in range(low, high + 1)}
    yield Text("Roofline: operations a second, against operations for each byte", "bold")
    for row in reversed(range(_ROWS)):
        line = Text.assemble((f"{heights.get(row, ''):>{_MARGIN - 2}} |", "dim"), *cells[row])
        line.rstrip()
        yield line
    yield Text(f"{'+':>{_MARGIN}}{'-' * _COLUMNS}", "dim")
    labels = ""
    for exponent in range(left, right + 1):
        start = _MARGIN + round((exponent - left) / (right - left) * (_COLUMNS - 1)) - len(power_of_ten(exponent)) // 2
        if start > len(labels):
            labels = labels.ljust(start) + power_of_ten(exponent)
    yield Text(labels, "dim")
    characters = [character for _, character in (*slopes, *ceilings)]
    entries = [f"{character} {text}" for character, text in zip(characters, legend(roofline), strict=True)]
    entries.insert(0, "O the kernel" if roofline.point else "The kernel lacks operations or bytes.")
    for start in range(0, len(entries), 3):
        yield Text(" " * _MARGIN + "   ".join(entries[start : start + 3]))
