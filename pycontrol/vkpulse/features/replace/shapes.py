"""Which shapes of a kernel need a check of their own.

Every grid does, and every set of push constants. But a push constant that keeps changing, as a counter or a seed does,
would make each execution a new shape. So one that was checked with `MOST_VALUES` values at a grid no longer counts.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

MOST_CHECKS = 64
MOST_VALUES = 8

Words = Sequence[Hashable]


class ShapeKey(NamedTuple):
    kernel: tuple[str, int]  # its id and its GPU
    groups: tuple[int, int, int] | None  # None if indirect
    push_words: tuple[Hashable, ...]


class Decision(NamedTuple):
    shape: int  # the one that was checked, by the layer's id
    passed: bool


def changing_words(pushes: Sequence[Words]) -> set[int]:
    """Their indices, among the push constants of a grid's checks."""
    return {index for index, values in enumerate(zip(*pushes, strict=False)) if len(set(values)) >= MOST_VALUES}


def steady_words(words: Words, changing: set[int]) -> tuple[Hashable, ...]:
    return tuple(None if index in changing else word for index, word in enumerate(words))


def decision_for(key: ShapeKey, checked: dict[ShapeKey, Decision]) -> Decision | None:
    """That of the same shape, or of those that differ only in changing words if they agree. None asks for a check."""
    if key in checked:
        return checked[key]
    at_grid = {other.push_words: decision for other, decision in checked.items() if other[:2] == key[:2]}
    changing = changing_words(list(at_grid))
    steady = steady_words(key.push_words, changing)
    alike = [decision for words, decision in at_grid.items() if steady_words(words, changing) == steady]
    return alike[0] if len({decision.passed for decision in alike}) == 1 else None
