"""Sums, means and medians by key."""

from collections.abc import Iterator

import numpy as np

from vkpulse.trace.ranks import quantile
from vkpulse.trace.tables import Bools, Floats, Ints


def sum_by(keys: Ints, values: Floats | Ints | Bools | None, size: int) -> Floats:
    """The sum for each key below `size`; without values, the count."""
    return np.bincount(keys, values, size).astype(float, copy=False)


def ratio(numerator: Floats | Ints, denominator: Floats | Ints, otherwise: Floats | float = np.nan) -> Floats:
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), otherwise)


def first_known(*choices: Floats | float) -> Floats:
    """For each element, the first choice that is not NaN."""
    known = np.asarray(choices[0], float)
    for choice in choices[1:]:
        known = np.where(np.isnan(known), choice, known)
    return known


def expand_ranges(first: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Every index in the ranges, and the range that each came from."""
    owner = np.repeat(np.arange(len(first)), lengths)
    return np.arange(len(owner)) + (first - (np.cumsum(lengths) - lengths))[owner], owner


def running_maximum(values: Ints, restarts: Bools) -> Ints:
    """The largest value since the latest restart."""
    first = np.flatnonzero(np.append(True, restarts[1:]))
    # Lifted to begin at the peak of the one before, each stretch owes nothing to it.
    lift = np.zeros(len(values), np.int64)
    lift[first[1:]] = np.maximum.reduceat(values, first)[:-1] - values[first[1:]]
    lift = np.cumsum(lift)
    return np.asarray(np.maximum.accumulate(values + lift) - lift)


def stable_order(keys: Ints) -> Ints:
    # NumPy sorts 16-bit keys by radix, many times faster.
    small = len(keys) > 0 and keys.min() >= 0 and keys.max() < 1 << 16
    return np.argsort(keys.astype(np.uint16, copy=False) if small else keys, kind="stable")


def rows_by_key(keys: Ints) -> Iterator[tuple[int, Ints]]:
    if len(keys):
        order = stable_order(keys)
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[rows[0]]), rows


def median(values: Ints | Floats, weights: Floats | None = None) -> int | None:
    if not len(values):
        return None
    if weights is None:
        return round(quantile(values, 0.5))
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return round(float(values[order[np.searchsorted(reached, reached[-1] / 2)]]))
