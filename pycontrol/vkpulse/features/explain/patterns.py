"""What a subgroup's addresses cost: sectors of global memory, passes through the banks of shared memory, contention.

Addresses come as an array with a row for each request and a column for each lane, and INACTIVE where a lane sat out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkpulse.features.explain.results import SECTOR
from vkpulse.trace.tables import Ints

INACTIVE = -1
WIDEST = 16  # bytes that one lane moves in one request
BANK_BYTES = 4
_FEW_ADDRESSES, _CROWD, _MANY_LANES = 4096, 16, 4


class Coalescing(NamedTuple):
    """Sums over the requests."""

    distinct: int  # bytes
    sectors: int
    excess: int  # sectors that gaps between the lanes' addresses cost


class Passes(NamedTuple):
    """Sums over the requests."""

    needed: int
    fewest: int  # without conflicts
    least: int  # for hardware that serves any lanes together, however wide their accesses are


class Merged(NamedTuple):
    members: list[int]  # the one with the lowest address first
    size: int


def coalescing(addresses: Ints, sizes: int | Ints) -> Coalescing:
    """`sizes` is in bytes, for all columns or for each.

    Neither lanes that share an address nor rows that start in the middle of a sector count as excess: only runs of
    less than a sector do, and only beyond the sectors that their lanes would fill if they lay side by side.
    """
    order = np.argsort(addresses, axis=1)
    starts = np.take_along_axis(addresses, order, axis=1)
    active = starts != INACTIVE
    lengths = np.take_along_axis(np.broadcast_to(sizes, addresses.shape), order, axis=1) * active
    ends = starts + lengths
    # The end of all that comes earlier in the row.
    covered = np.full_like(ends, -SECTOR)
    covered[:, 1:] = np.maximum.accumulate(np.where(active, ends, -SECTOR), axis=1)[:, :-1]
    new_bytes = np.maximum(ends - np.maximum(starts, covered), 0) * active
    new_sectors = np.maximum(_sectors(ends) - np.maximum(starts // SECTOR, _sectors(covered)), 0) * active

    runs = np.cumsum(starts > covered).reshape(starts.shape)
    short = np.bincount(runs.ravel(), new_bytes.ravel())[runs] < SECTOR
    excess = np.maximum((new_sectors * short).sum(axis=1) - _sectors((lengths * short).sum(axis=1)), 0)
    return Coalescing(int(new_bytes.sum()), int(new_sectors.sum()), int(excess.sum()))


def bank_passes(addresses: Ints, size: int, banks: int) -> Passes:
    """A pass serves one word of each bank, to any number of lanes. Wide accesses go to fewer lanes at a time."""
    alignment = int(np.bitwise_or.reduce(addresses[addresses != INACTIVE], initial=WIDEST))
    piece = max(min(alignment & -alignment, 1 << (size - 1).bit_length()), BANK_BYTES)
    width, pieces = piece // BANK_BYTES, -(-size // piece)
    words = np.where(addresses[..., None] == INACTIVE, INACTIVE, addresses[..., None] // BANK_BYTES + np.arange(width))
    whole = words.reshape(len(addresses), -1)
    passes = _busiest_bank(whole.reshape(-1, min(banks, whole.shape[1])), banks)
    least = _busiest_bank(whole, banks)
    return Passes(pieces * int(passes.sum()), pieces * int(np.count_nonzero(passes)), pieces * int(least.sum()))


def contention(addresses: Ints) -> float:
    """The most lanes of a request that have one address, on average."""
    ordered = np.sort(addresses, axis=1)
    runs = np.cumsum(_starts_run(ordered)).reshape(ordered.shape)
    return float((np.bincount(runs.ravel())[runs] * (ordered != INACTIVE)).max(axis=1).mean())


def atomic_sectors(addresses: Ints) -> int:
    """A sector is visited once for each lane of its busiest address, unless all lanes have one and are combined."""
    ordered = np.sort(addresses, axis=1)
    active = ordered != INACTIVE
    runs = np.cumsum(_starts_run(ordered))
    lanes = np.bincount(runs)[runs].reshape(ordered.shape) * active
    lanes[lanes == active.sum(axis=1, keepdims=True)] = 1
    return int(np.maximum.reduceat((lanes * active).ravel(), np.flatnonzero(_starts_run(ordered // SECTOR))).sum())


def crowded_addresses(addresses: Ints) -> int:
    """How many there are, if many lanes of each request keep coming to a few that would fit shared memory. Else 0."""
    used = addresses[addresses != INACTIVE]
    distinct = len(np.unique(used))
    is_crowded = len(used) >= max(_CROWD * distinct, _MANY_LANES * len(addresses))
    return distinct if is_crowded and distinct <= _FEW_ADDRESSES else 0


def merge_neighbours(accesses: Sequence[Ints], sizes: Sequence[int], widest: int = WIDEST) -> list[Merged]:
    """Groups the accesses that a driver can make into one: in every lane, they repeat or follow on from each other.

    They must run together, so that the same lanes are active in all. With a `widest` of 0, only repeats merge.
    """
    active = accesses[0] != INACTIVE
    alike: dict[bytes, list[tuple[int, int]]] = {}
    for index, addresses in enumerate(accesses):
        used = addresses[active]
        alike.setdefault((used - used[0]).tobytes(), []).append((int(used[0]), index))
    merged: list[Merged] = []
    for group in alike.values():
        start = None
        for offset, index in sorted(group):
            end = offset + sizes[index]
            if start is not None and offset <= start + merged[-1].size and end <= start + max(widest, merged[-1].size):
                merged[-1] = Merged([*merged[-1].members, index], max(merged[-1].size, end - start))
            else:
                start = offset
                merged.append(Merged([index], sizes[index]))
    return merged


def side_by_side(addresses: Ints, subgroups: Ints, count: int) -> Ints:
    """Puts up to `count` successive requests of one subgroup into one row, as unrolling a loop would."""
    order = np.argsort(subgroups, kind="stable")
    ordered = subgroups[order]
    column = (np.arange(len(order)) - np.searchsorted(ordered, ordered)) % count
    row = np.cumsum(column == 0) - 1
    joined = np.full((row[-1] + 1, count, addresses.shape[1]), INACTIVE)
    joined[row, column] = addresses[order]
    return joined.reshape(len(joined), -1)


def shifted(addresses: Ints, offset: int) -> Ints:
    return np.where(addresses == INACTIVE, INACTIVE, addresses + offset)


def padded(addresses: Ints, period: int, padding: int) -> Ints:
    """With `padding` unused bytes after every `period`."""
    return np.where(addresses == INACTIVE, INACTIVE, addresses + addresses // period * padding)


def transposed(addresses: Ints, lengths: Sequence[int], size: int) -> Ints:
    """In nested arrays with these lengths and elements of `size` bytes, once the first and last indices are swapped."""
    places = np.arange(math.prod(lengths)).reshape(lengths[-1], *lengths[1:-1], lengths[0]).swapaxes(0, -1).ravel()
    moved = places.take(addresses // size, mode="clip") * size + addresses % size
    return np.where(addresses == INACTIVE, INACTIVE, moved)


def usual_stride(addresses: Ints) -> int | None:
    """The distance between neighbouring lanes' addresses, if most have the same."""
    both = (addresses[:, 1:] != INACTIVE) & (addresses[:, :-1] != INACTIVE)
    steps, counts = np.unique(np.abs(np.diff(addresses, axis=1))[both], return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) and 2 * counts.max() > counts.sum() else None


def _sectors(bytes_: Ints) -> Ints:
    return -(-bytes_ // SECTOR)


def _starts_run(ordered: Ints) -> Ints:
    starts = np.ones(ordered.shape, np.int64)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return starts


def _busiest_bank(words: Ints, banks: int) -> Ints:
    """For each row, the most distinct words in one bank."""
    ordered = np.sort(words, axis=1)
    rows, columns = np.nonzero(_starts_run(ordered) * (ordered != INACTIVE))
    counts = np.bincount(rows * banks + ordered[rows, columns] % banks, minlength=len(words) * banks)
    busiest: Ints = counts.reshape(-1, banks).max(axis=1)
    return busiest
