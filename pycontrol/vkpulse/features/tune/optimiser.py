"""Chooses the settings to try: random ones first, then variations of the best so far.

A point has an index into each parameter's values. Optuna and SciPy do no better, even given a list of all the
points that meet the constraints: see `tools/benchmarks/optimisers.py`.
"""

import math
import random
from bisect import insort
from collections.abc import Callable, Iterator, Sequence

Point = tuple[int, ...]

_FIRST_RANDOM = 16  # right candidates, before any is varied
_LATER_RANDOM = 0.05
_CROSSING = 0.25
_TO_A_NEIGHBOUR = 0.75
_TYPICAL_RANK = 3  # of a parent
_ATTEMPTS = 200


class Optimiser:
    """Never gives a point twice, or one that is not `allowed`."""

    def __init__(self, lengths: Sequence[int], allowed: Callable[[Point], bool], seed: int = 0) -> None:
        self.exhausted = False
        self._lengths, self._allowed, self._random = lengths, allowed, random.Random(seed)
        self._varying = [axis for axis, length in enumerate(lengths) if length > 1]
        self._seen: set[Point] = set()
        self._ranked: list[tuple[float, Point]] = []
        self._shuffled = self._every_point()

    def ask(self) -> Point | None:
        """None if it found no point just now. It is `exhausted` once there is none left."""
        explores = len(self._ranked) < _FIRST_RANDOM / 2 or len(self._seen) < _FIRST_RANDOM
        sources = [self._shuffled, self._variations()]
        for source in sources if explores or self._random.random() < _LATER_RANDOM else sources[::-1]:
            for _, point in zip(range(_ATTEMPTS), source, strict=False):
                if point not in self._seen and self._allowed(point):
                    self._seen.add(point)
                    return point
        return None

    def tell(self, point: Point, time: float | None) -> None:
        """None for one that was rejected."""
        self._seen.add(point)
        if time is not None:
            insort(self._ranked, (time, point))

    def _every_point(self) -> Iterator[Point]:
        """In a scattered order that needs no memory: a stride that shares no factor with the size visits all."""
        size = math.prod(self._lengths)
        start, stride = self._random.randrange(size), self._random.randrange(size)
        while math.gcd(stride, size) != 1:
            stride += 1
        for step in range(size):
            # By itself, a stride would try only a few of the combinations of the first parameters.
            yield tuple(self._random.randrange(length) for length in self._lengths)
            number, point = (start + step * stride) % size, []
            for length in self._lengths:
                number, index = divmod(number, length)
                point.append(index)
            yield tuple(point)
        self.exhausted = True

    def _variations(self) -> Iterator[Point]:
        """The longer it takes to find a new one, the further down the ranking it looks."""
        for attempt in range(_ATTEMPTS if self._ranked and self._varying else 0):
            point = list(self._parent(attempt))
            if self._random.random() < _CROSSING:
                point = [self._random.choice(pair) for pair in zip(point, self._parent(4 * attempt + 16), strict=True)]
            else:
                # Tiles and threads often have to change together.
                count = min(self._random.choice((1, 1, 2, 2, 3)), len(self._varying))
                for axis in self._random.sample(self._varying, count):
                    point[axis] = self._changed(point[axis], self._lengths[axis])
            yield tuple(point)

    def _parent(self, attempt: int) -> Point:
        rank = int(self._random.expovariate(1 / (_TYPICAL_RANK + attempt / 4)))
        return self._ranked[rank % len(self._ranked)][1]

    def _changed(self, index: int, length: int) -> int:
        if self._random.random() < _TO_A_NEIGHBOUR:
            return self._random.choice([each for each in (index - 1, index + 1) if 0 <= each < length])
        return self._random.randrange(length)
