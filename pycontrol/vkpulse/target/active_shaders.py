"""Picks the definitions that a stretch needs, so that reading it costs the same however many pipelines are idle.

The layer's counts tell which kernels have run. All kernels of a shader go together, since the reader may join them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from vkpulse import _decoder
from vkpulse.trace_parts import CHUNK_HEADER, RECORD_HEADER, split_chunks, split_records

MOST_PIPELINES = 1000  # that are read whether or not they run

_COUNT = np.dtype([("kernel", "<u4"), ("executions", "<u8")])
_FIXED = CHUNK_HEADER.size + RECORD_HEADER.size
_LEAD = 1_000_000_000  # nanoseconds by which a definition may come before the records of its time
_NAMES = {number: name for name, (number, _) in _decoder.RECORDS.items()}
_BEFORE_KERNELS = ("Process", "Device", "Queue")
_OF_A_KERNEL = ("Name", "Variant", "Compile", "FirstUse", "FinalCount", "Executable")
_OF_AN_ORDER = ("Substitute", "Obstacle")
_OFFSETS = {
    (name, field): _FIXED + place[1]
    for name, (_, layout) in _decoder.RECORDS.items()
    for field, place in (layout.fields or {}).items()
}


def _field(chunk: bytes, name: str, field: str, size: int = 4) -> int:
    at = _OFFSETS[name, field]
    return int.from_bytes(chunk[at : at + size], "little")


def _counts_in(chunk: bytes) -> Iterator[bytes]:
    for number, tail in split_records(chunk):
        if _NAMES.get(number) == "Counts":
            yield tail[: len(tail) - len(tail) % _COUNT.itemsize]


def _table_of(chunk: bytes) -> NDArray[np.void]:
    """Sorted by kernel."""
    table = np.frombuffer(b"".join(_counts_in(chunk)), _COUNT)
    return table[np.argsort(table["kernel"], kind="stable")]


class ActiveShaders:
    """`joined_at` bytes of definitions, and these counts, are from before the records that will be read."""

    def __init__(self, joined_at: int = 0, counts: bytes = b"") -> None:
        self._joined_at, self._read_until = joined_at, 0
        self._counts = _table_of(counts)
        self._before, self._after = bytearray(), bytearray()
        self._chunks: dict[int, bytearray] = defaultdict(bytearray)  # by shader
        self._shader_of: dict[int, int] = {}  # by kernel
        self._active_until: dict[int, int] = {}  # by shader
        self._replaced: set[int] = set()  # shaders whose trials stay in view

    def select(self, definitions: bytearray, counts: bytes, since: float, now: int) -> bytes | None:
        """Those for the records from `since` to `now`; None if that is all of them, or they are few."""
        for number, chunk in split_chunks(bytes(definitions[self._read_until :])):
            kernels = self._sort(_NAMES.get(number, ""), chunk)
            if self._read_until >= self._joined_at:
                self._activate(kernels, now + _LEAD)
            self._read_until += len(chunk)
        self._activate(self._newly_counted(_table_of(counts)), now)
        if len(self._shader_of) <= MOST_PIPELINES:
            return None
        active = {shader for shader, until in self._active_until.items() if until > since} | self._replaced
        if len(active) == len(self._chunks):
            return None
        return b"".join([self._before, *(self._chunks[shader] for shader in sorted(active)), self._after])

    def _sort(self, name: str, chunk: bytes) -> list[int]:
        """Returns the kernels whose figures it may change."""
        kernel = 0
        if name == "Kernel":
            self._shader_of.setdefault(kernel := _field(chunk, name, "id"), _field(chunk, name, "hash", 8))
        elif name in _OF_A_KERNEL or name in _OF_AN_ORDER:
            kernel = _field(chunk, name, "kernel")
        shader = self._shader_of.get(kernel)
        if name in _BEFORE_KERNELS:
            self._before += chunk
        elif shader is not None and name not in _OF_AN_ORDER:
            self._chunks[shader] += chunk
        else:
            self._after += chunk
            self._replaced |= set() if shader is None else {shader}
        if name == "Counts":
            return list(_table_of(chunk)["kernel"].tolist())
        return [kernel] if name == "FinalCount" or (name == "Name" and shader in self._active_until) else []

    def _newly_counted(self, counts: NDArray[np.void]) -> list[int]:
        earlier, self._counts = np.append(self._counts, np.zeros(1, _COUNT)), counts
        rows = earlier["kernel"][:-1].searchsorted(counts["kernel"])
        kernels: list[int] = counts["kernel"][earlier[rows] != counts].tolist()
        return kernels

    def _activate(self, kernels: Iterable[int], until: int) -> None:
        for shader in map(self._shader_of.get, kernels):
            if shader is not None:
                self._active_until[shader] = max(until, self._active_until.get(shader, 0))
