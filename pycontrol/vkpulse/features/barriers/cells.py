"""Memory as stretches that were last accessed alike. They split and merge as accesses come."""

from typing import Any


class Cell:
    __slots__ = ("barriers", "end", "is_unordered", "reads", "writes")

    def __init__(self, end: int) -> None:
        self.end = end
        self.writes: dict[Any, Any] = {}
        self.reads: dict[Any, Any] = {}
        self.barriers: list[tuple[int, int]] = []  # buffer and image barriers since its writes: a sync and a resource
        self.is_unordered = False  # some of its accesses may race


class Cells:
    """On a line of that many points."""

    def __init__(self, points: int) -> None:
        self._at: list[Any] = [Cell(points), *[None] * points]
        self._begins = bytearray(points + 1)
        self._begins[0] = 1

    def between(self, begin: int, end: int) -> list[Cell]:
        cell = self._at[begin] or self._split(begin)
        if cell.end == end:
            return [cell]
        if not self._begins[end]:
            self._split(end)
        found = [cell]
        while cell.end < end:
            found.append(cell := self._at[cell.end])
        return found

    def merge(self, cells: list[Cell]) -> None:
        """The first takes the place of all."""
        for cell in cells[:-1]:
            self._at[cell.end], self._begins[cell.end] = None, 0
        cells[0].end = cells[-1].end

    def _split(self, point: int) -> Cell:
        whole: Cell = self._at[self._begins.rfind(1, 0, point)]
        rest = self._at[point] = Cell(whole.end)
        whole.end, self._begins[point] = point, 1
        rest.writes, rest.reads, rest.barriers = whole.writes.copy(), whole.reads.copy(), whole.barriers.copy()
        rest.is_unordered = whole.is_unordered
        return rest
