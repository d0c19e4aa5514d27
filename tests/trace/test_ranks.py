import itertools

import numpy as np
import pytest

from vkpulse.analysis.arrays import running_maximum
from vkpulse.trace.ranks import numbered, quantile


@pytest.mark.parametrize(("size", "fraction"), list(itertools.product([1, 2, 11, 100], [0, 0.1, 0.5, 0.9, 1])))
def test_quantile_is_numpys(size, fraction):
    values = np.random.default_rng(size).integers(-1000, 1000, size)
    assert quantile(values, fraction) == pytest.approx(np.quantile(values, fraction))


def test_values_are_numbered_in_rising_order():
    kinds, places = numbered(np.array([7, -2, 7, 3]))
    assert (kinds.tolist(), places.tolist()) == ([-2, 3, 7], [2, 0, 2, 1])


def test_running_maximum_forgets_at_a_restart():
    values, restarts = np.array([5, 9, 2, 1, 0, 4, 20, 3]), np.array([0, 0, 0, 1, 0, 0, 1, 1], bool)
    assert running_maximum(values, restarts).tolist() == [5, 9, 9, 1, 1, 4, 20, 3]
