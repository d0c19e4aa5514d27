"""What is made of the samples."""

import struct

import numpy as np
import pytest
from msgspec.structs import astuple

from live.viewing import browsing, piloted, screen, viewing
from support.counted import COPY, INTERVAL, MS, MULTIPLY, counted
from support.records import COUNTERS_FIXTURE
from support.screen import check_screen
from support.synthetic import ORIGIN, screen_of
from vkpulse.features.counters import metrics, replaying
from vkpulse.features.counters.history import History
from vkpulse.features.counters.report import caveats
from vkpulse.features.profile.analysis import analyse
from vkpulse.trace import open_trace
from vkpulse.trace.counters import CounterSamples, counters_in


def counters_of(trace):
    return analyse(trace).devices[0].features["counters"]


def as_use(level):
    return (*level[:2], *(each / 100 for each in level[2:]))


def test_a_kernel_gets_the_samples_well_inside_its_executions():
    """The first execution is left out, and so is the sample at either end of the others."""
    found = counters_of(counted().trace())
    assert [(each.name, each.executions, each.sampled_ns, astuple(each.mean)) for each in found.kernels] == [
        ("copy", 9, 9 * 18 * INTERVAL, as_use(COPY)),
        ("multiply", 9, 9 * 8 * INTERVAL, as_use(MULTIPLY)),
    ]
    assert (found.interval_ns, found.coverage, found.other_work) == (INTERVAL, 1, 0)
    assert astuple(found.highest) == as_use(np.maximum(COPY, MULTIPLY))
    assert found.mean.tensor == pytest.approx((10 * 0.7 + 0.01) / 93.1, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "kernels", "words"),
    [
        ({"beside": True}, ["multiply"], "timed alone"),
        ({"timing": "whole"}, [], "Try --timing each"),
        ({"other_work": True}, [], "also at work for 100% of the time"),
    ],
)
def test_no_kernel_gets_samples_that_may_hold_other_work(options, kernels, words):
    found = counters_of(counted(**options).trace())
    assert [each.name for each in found.kernels] == kernels
    assert words in caveats(found)[-1]


def test_the_default_report_has_them_within_one_screen():
    check_screen(text := screen_of(counted()))
    assert "in copy 800 GB/s 400 GB/s 90% 10% 50% 0%" in " ".join(text.split())


def test_lost_samples_are_unknown_and_not_zero():
    found = counters_of(counted(lost=(40 * MS, 60 * MS)).trace())
    assert found.coverage == pytest.approx(1 - 20 / 93.1, abs=1e-3)
    assert np.isnan(found.tracks.values[0]).mean() == pytest.approx(20 / 93.1, abs=1e-3)
    assert astuple(found.kernels[0].mean) == as_use(COPY)


def test_impossible_samples_are_left_out():
    program = counted()
    rows = [(5, 5, 1), (-9, 5, 1), (0, 1 << 62, 1), (0, MS, float("inf")), (10, 20, 1)]
    tail = b"".join(struct.pack("<qq7f", start, end, *[value] * 7) for start, end, value in rows)
    for columns in (0, 7, 1 << 31):
        times = {"begin": ORIGIN + 100 * MS, "end": ORIGIN + 101 * MS}
        program.add("CounterSamples", tail + b"cut", **times, columns=columns, gpus=1)
    samples = counters_in(program.trace())[0]
    assert (len(samples.start), samples.end[-1], np.isnan(samples.values[-1]).all()) == (1001, 101 * MS, True)


def test_fixture_opens_with_its_known_values():
    found = counters_of(open_trace(COUNTERS_FIXTURE))
    assert astuple(found.kernels[0].mean) == as_use(COPY)


def test_a_long_run_keeps_its_totals_and_its_gaps_in_bounded_memory():
    history, values = History(1, most=100), np.random.default_rng(0).random((5000, 1))
    start = 10**9 + INTERVAL * np.arange(5000) + MS * (np.arange(5000) >= 2000)
    for part in np.array_split(np.arange(5000), 100):
        history.add(CounterSamples(start[part], start[part] + INTERVAL, values[part]))
    start, end, means = history.whole()
    assert 25 < len(start) <= 100
    assert (end - start) @ means[:, 0] == pytest.approx(INTERVAL * values.sum())
    assert sorted(set((start[1:] - end[:-1]).tolist())) == [0, MS]


def test_the_l2_hit_rate_is_weighted_by_each_samples_sectors():
    names = {name: metrics.OF_A_REPLAY[name][0] for name in (metrics.L2_SECTORS, metrics.L2_HIT_RATE)}
    values = np.array([[100, 30, 100], [100, 0, np.nan], [100, 10, 20]])
    samples = CounterSamples(20_000 * np.arange(3), 20_000 * np.arange(1, 4), values)
    submit = replaying.Submit(None, None, 2, 60_000)
    assert replaying._totals(samples, names, submit) == {metrics.L2_SECTORS: 20, metrics.L2_HIT_RATE: 80}


def test_ratios_of_a_replay_need_all_their_parts():
    found = {metrics.SMS: 80, metrics.WARPS: 20, metrics.WARP_CYCLES: 200, "L1 hits": 0, "L1 misses": 0}
    stalls = dict.fromkeys(metrics.STALLS, 10)
    known = {metrics.SMS: 80, "achieved occupancy": 25}
    assert {each.name: each.value for each in replaying._readings(found | stalls)} == known | dict.fromkeys(stalls, 5)
    stalls.popitem()
    assert {each.name: each.value for each in replaying._readings(found | stalls)} == known


@piloted
async def test_the_view_has_a_pane_of_tracks():
    async with viewing(browsing(counted().trace())) as pilot:
        await pilot.press("shift+tab")
        text = await screen(pilot)
    assert "DRAM reads" in text
    assert f"{(10 * 2 * 800 + 10 * 8 + 1) / 93.1:.0f} GB/s" in text
    assert "Tensor cores busy" in text
