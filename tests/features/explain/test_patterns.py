"""The rules for sectors and banks, on the examples of NVIDIA's manuals, with their 32 lanes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkpulse.features.explain.patterns import (
    INACTIVE,
    bank_passes,
    coalescing,
    contention,
    merge_neighbours,
    side_by_side,
    usual_stride,
)

LANES = np.arange(32)[None, :]


@pytest.mark.parametrize(
    ("addresses", "size", "distinct", "sectors", "excess"),
    [
        (4 * LANES, 4, 128, 4, 0),
        (8 * LANES, 8, 256, 8, 0),
        (16 * LANES, 16, 512, 16, 0),
        (4 * LANES[:, ::-1], 4, 128, 4, 0),
        (4 * LANES + 4, 4, 128, 5, 0),
        (0 * LANES, 4, 4, 1, 0),
        (LANES // 16 * 4096, 4, 8, 2, 0),
        (LANES // 8 * 4096 + LANES % 8 * 4 + 4, 4, 128, 8, 0),
        (8 * LANES, 4, 128, 8, 4),
        (32 * LANES, 4, 128, 32, 28),
        (4096 * LANES, 32, 1024, 32, 0),
        (np.where(LANES == 5, 40, INACTIVE), 4, 4, 1, 0),
    ],
)
def test_sectors(addresses, size, distinct, sectors, excess):
    assert coalescing(addresses, size) == (distinct, sectors, excess)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.integers(INACTIVE, 300), min_size=8, max_size=8), min_size=1, max_size=3), st.integers(1, 40)
)
def test_bytes_and_sectors_are_those_of_plain_sets(rows, size):
    touched = [{start + at for start in row if start != INACTIVE for at in range(size)} for row in rows]
    found = coalescing(np.array(rows), size)
    assert found.distinct == sum(map(len, touched))
    assert found.sectors == sum(len({byte // 32 for byte in row}) for row in touched)


@pytest.mark.parametrize(
    ("addresses", "size", "needed", "fewest"),
    [
        (4 * LANES, 4, 1, 1),
        (0 * LANES, 4, 1, 1),
        (2 * LANES, 2, 1, 1),
        (8 * LANES, 4, 2, 1),
        (12 * LANES, 4, 1, 1),
        (128 * LANES, 4, 32, 1),
        (132 * LANES, 4, 1, 1),
        (LANES // 16 * 128, 4, 2, 1),
        (8 * LANES, 8, 2, 2),
        (16 * LANES, 16, 4, 4),
        (128 * LANES, 16, 32, 4),
        (20 * LANES, 20, 5, 5),
    ],
)
def test_passes_through_the_banks(addresses, size, needed, fewest):
    assert bank_passes(addresses, size, 32)[:2] == (needed, fewest)


def test_a_wide_subgroup_goes_through_the_banks_in_parts():
    assert bank_passes(4 * np.arange(64)[None, :], 4, 32)[:2] == (2, 2)
    assert bank_passes(64 * np.arange(16)[None, :], 4, 16)[:2] == (16, 1)


def test_contention_and_stride():
    assert [contention(each) for each in (LANES, LANES % 4, np.where(LANES < 3, 8, INACTIVE))] == [1, 8, 3]
    assert [usual_stride(each) for each in (12 * LANES, 0 * LANES, LANES**2)] == [12, 0, None]


def test_neighbours_merge_up_to_sixteen_bytes():
    accesses = [32 * LANES + offset for offset in (4, 0, 8, 12, 16, 0, 28)] + [4 * LANES]
    merged = merge_neighbours(accesses, [4] * 8)
    assert merged == [([1, 5, 0, 2, 3], 16), ([4], 4), ([6], 4), ([7], 4)]


def test_only_one_subgroups_requests_go_side_by_side():
    joined = side_by_side(np.array([[1], [2], [3], [4], [5]]), np.array([7, 9, 7, 7, 9]), 2)
    assert joined.tolist() == [[1, 3], [4, INACTIVE], [2, 5]]
