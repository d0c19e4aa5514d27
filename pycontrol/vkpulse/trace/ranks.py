"""Quantiles and distinct values. NumPy's own import numpy.ma when first called, which would add 20 ms to a run."""

import numpy as np

from vkpulse.trace.tables import Floats, Ints


def quantile(values: Ints | Floats, fraction: float) -> float:
    """Interpolated between the two nearest values, of which there must be at least one."""
    below, beyond = divmod((len(values) - 1) * fraction, 1)
    rank = int(below)
    ordered = np.partition(values, rank)
    low = float(ordered[rank])
    return low + (float(ordered[rank + 1 :].min()) - low) * beyond if beyond else low


def distinct(values: Ints) -> Ints:
    """In rising order."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and each value's place among them."""
    kinds = distinct(values)
    return kinds, np.searchsorted(kinds, values)
