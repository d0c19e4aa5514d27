"""Counters of one dispatch, from samples that an H200 gave for llama.cpp's matrix-vector product."""

from types import SimpleNamespace

import numpy as np
import pytest

from vkpulse.errors import VkpulseError
from vkpulse.features.counters import metrics
from vkpulse.features.counters.replaying import Submit, read_replay
from vkpulse.trace.counters import CounterSamples

# Rows are samples of 20 µs, with the GPU's busy share first. It loads the program's state for 80 µs before the kernel.
PASSES = {
    (metrics.L1_SECTORS, metrics.L2_SECTORS, metrics.SMS): [
        (67.3, 0, 88, 0),
        (95, 0, 216, 0),
        (100, 0, 68_848, 0),
        (100, 0, 974, 0),
        (96.8, 2_007_040, 383_072, 43.18),
    ],
    (metrics.WARPS,): [(74.9, 0), (95, 0), (100, 0), (100, 0), (87.5, 32)],
}


def readings(busy_in_pause):
    names = [{each: metrics.OF_A_REPLAY[each][0] for each in own} for own in PASSES]
    passes = iter([rows for rows in PASSES.values() for _ in range(4 if busy_in_pause > 50 else 1)])

    def ask(function, *_):
        if function != "end_pass":
            return names
        rows = np.array(next(passes), float)
        pause = np.zeros((230, rows.shape[1]))
        pause[:, 0], pause[17, 0] = 1.8, busy_in_pause
        values = np.concatenate([pause, rows, pause])
        start = 20_000 * np.arange(len(values))
        return CounterSamples(start, start + 20_000, values)

    found, _ = read_replay(SimpleNamespace(ask=ask), b"", Submit(lambda: None, lambda: None, 1, 12_352))
    return {each.name: each.value for each in found}


def test_neither_sampling_nor_the_change_of_program_counts():
    expected = {"L1 sectors": 2_007_040, "L2 sectors": 383_072, "SMs active": 69.9, "achieved occupancy": 74.1}
    assert readings(15.5) == expected


def test_work_in_a_pause_is_anothers():
    with pytest.raises(VkpulseError, match="other work"):
        readings(95)
