"""Splits a kernel's executions into shapes that mean the same in every run."""

from collections import defaultdict
from typing import NamedTuple

from vkpulse.analysis.shapes import push_constant
from vkpulse.features.diff.runs import KernelRun, Side
from vkpulse.text import grid, size
from vkpulse.trace.tables import EXACT, GRID_WORDS, ROUNDED, UNKNOWN

_ROUNDED_BITS = 3
# A word of the grid by its number, or a push constant by its name.
_Column = int | str


class ShapeKey(NamedTuple):
    grid: tuple[int, ...] | None  # a copy's bytes, and whether it is indirect, as in Variants; None if unknown
    push_constants: tuple[tuple[str, float], ...]

    def text(self, kind: str) -> str:
        if self.grid is None:
            extent = "any size"
        elif kind == "copy":
            extent = size(self.grid[0] | self.grid[1] << 32)
        else:
            extent = "indirect" if self.grid[3] else grid(self.grid[:3])
        return " ".join([extent, *(f"{name}={value:.10g}" for name, value in self.push_constants)])


# By shape: the variants in each run of one side.
Shapes = dict[ShapeKey, dict[KernelRun, list[int]]]


def common_shapes(old: Side, new: Side) -> tuple[Shapes, Shapes, list[tuple[ShapeKey, ShapeKey]]]:
    """Each side's shapes, and the pairs of them that do the same work.

    A push constant that explains differences in time in any run splits all of them.
    """
    both = [*old, *new]
    explaining = dict.fromkeys(name for each in both for shape in each.result.shapes for name in shape.push_constants)
    places = {kernel: _push_words(kernel) for kernel in both}
    # One side may lack the names, or an edit may have changed them.
    known = {name: word for own in places.values() for name, word in own.items()}
    names = {known[name]: name for name in explaining if name in known}
    columns: list[_Column] = [*range(GRID_WORDS), *names.values()]

    def word(kernel: KernelRun, column: _Column) -> int:
        return column if isinstance(column, int) else places[kernel].get(column, known[column])

    precision = {
        column: max((_word(k, variant, word(k, column))[1] for k in both for variant in k.variants), default=EXACT)
        for column in columns
    }

    def key(kernel: KernelRun, variant: int) -> ShapeKey:
        values = {c: _coarsened(_word(kernel, variant, word(kernel, c))[0], precision[c]) for c in columns}
        has_grid = all(precision[column] < UNKNOWN for column in range(GRID_WORDS))
        return ShapeKey(
            tuple(values[column] for column in range(GRID_WORDS)) if has_grid else None,
            tuple(
                (name, _number(both[-1], at, values[name])) for at, name in names.items() if precision[name] < UNKNOWN
            ),
        )

    def shapes(side: Side) -> Shapes:
        found: Shapes = defaultdict(lambda: defaultdict(list))
        for kernel in side:
            for variant in kernel.variants:
                found[key(kernel, variant)][kernel].append(variant)
        return dict(found)

    before, after = shapes(old), shapes(new)
    same_grid = [(shape, shape) for shape in before if shape in after]
    sizes = [side[0].result.kernel.summary.workgroup_size for side in (old, new)]
    if not sizes[0] or not sizes[1] or sizes[0] == sizes[1]:
        return before, after, same_grid
    return before, after, max(_same_invocations(before, sizes[0], after, sizes[1]), same_grid, key=len)


def changed_constants(old: Side, new: Side) -> list[str]:
    """Push constants that never vary within a side, and so split no shapes, but differ between the sides."""
    values = []
    for side in (old, new):
        seen: dict[str, set[float | None]] = defaultdict(set)
        for kernel in side:
            for name, at in _push_words(kernel).items():
                words = (_word(kernel, variant, at) for variant in kernel.variants)
                seen[name] |= {_number(kernel, at, value) if own == EXACT else None for value, own in words}
        values.append({name: own.pop() for name, own in seen.items() if len(own) == 1 and None not in own})
    before, after = values
    changed = [
        name for name in before if after.get(name, before[name]) != before[name] and not name.startswith("push[")
    ]
    return [f"{name} from {before[name]:.10g} to {after[name]:.10g}" for name in changed]


def _push_words(kernel: KernelRun) -> dict[str, int]:
    """By every name that a report may give it."""
    words, declared = kernel.run.trace.variants.words, kernel.result.kernel.summary.push_constants
    width = max((len(words[variant]) for variant in kernel.variants), default=0)
    found = {f"push[{at - GRID_WORDS}]": at for at in range(GRID_WORDS, width)}
    return found | {each.name: index + GRID_WORDS for index, each in declared.items() if each.name}


def _word(kernel: KernelRun, variant: int, at: int) -> tuple[int, int]:
    """Its value, and its precision: exact, rounded or unknown."""
    variants = kernel.run.trace.variants
    return (
        (variants.words[variant][at], variants.precision[variant][at])
        if at < len(variants.words[variant])
        else (0, EXACT)
    )


def _coarsened(value: int, precision: int) -> int:
    dropped = max(value.bit_length() - _ROUNDED_BITS, 0) if precision == ROUNDED else 0
    return value >> dropped << dropped


def _number(kernel: KernelRun, at: int, word: int) -> float:
    return push_constant(kernel.result.kernel, at, word)[1]


def _same_invocations(
    old: Shapes, old_size: tuple[int, ...], new: Shapes, new_size: tuple[int, ...]
) -> list[tuple[ShapeKey, ShapeKey]]:
    """After an edit of the workgroup size: grids that one and the same problem size rounds up to."""

    def alike(before: ShapeKey, after: ShapeKey) -> bool:
        if not before.grid or not after.grid or before.push_constants != after.push_constants:
            return False
        axes = zip(before.grid, old_size, after.grid, new_size, strict=False)
        return all((a - 1) * size_a < b * size_b and (b - 1) * size_b < a * size_a for a, size_a, b, size_b in axes)

    pairs = [(before, after) for before in old for after in new if alike(before, after)]
    return [(a, b) for a, b in pairs if sum(a == x or b == y for x, y in pairs) == 1]
