"""The live figures, from overlapping stretches of a program whose timings are known."""

import pickle

import numpy as np
import pytest

from live.viewing import MS, SECOND, Live, simulation
from support.records import SKIPPED_FIXTURE
from support.synthetic import BARRIER, Synthetic
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.findings import finding
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.live.analysis.figures import browse
from vkpulse.live.analysis.lanes import columns_of
from vkpulse.live.table import COLUMNS
from vkpulse.trace import open_trace


def kernels(figures):
    return {kernel.result.title: kernel for kernel in figures.devices[0].kernels}


def test_overlapping_stretches_add_each_execution_once():
    figures = Live().advance(6)
    heavy = kernels(figures)["heavy"]
    assert heavy.result.count == 600
    assert heavy.result.total == (figures.end - figures.start) // (10 * MS) * 3 * MS
    assert (heavy.result.share, heavy.result.median, heavy.rate) == (0.75, 3 * MS, 100)
    assert not heavy.estimated
    assert not figures.counts_start_earlier


def test_skipped_dispatches_enter_no_time_and_make_count_and_rate_upper_bounds():
    trace = open_trace(SKIPPED_FIXTURE)
    live = kernels(Accumulator().advance(trace, 0, 5 * SECOND))
    marked = {name: [c.name for c in COLUMNS if c.text(live[name]).startswith("≤")] for name in ("rare", "plain")}
    assert marked == {"rare": ["count", "per s"], "plain": []}
    (rare,) = (kernel for kernel in analyse(trace).devices[0].kernels if kernel.title == "rare")
    found = live["rare"].result
    assert (found.first, found.median, found.worst) == (rare.first, rare.median, rare.worst)


def test_history_has_the_busy_fraction_and_the_submit_rate():
    history = Live().advance(4).devices[0].history
    assert history.busy[-12:] == pytest.approx(0.4)
    assert history.submit_rate[-12:] == pytest.approx(100)
    assert np.isnan(history.busy[:-15]).all()


@pytest.mark.parametrize("later", [None, "whole"])
def test_figures_outlast_the_last_sample(later):
    figures = Live(timing=lambda index: "each" if index < 50 else later).advance(8)
    heavy, device = kernels(figures)["heavy"], figures.devices[0]
    assert heavy.estimated
    assert (heavy.result.share, heavy.result.median) == (pytest.approx(0.75), 3 * MS)
    assert heavy.result.total == pytest.approx(0.3 * figures.end, rel=0.01)
    assert device.history.busy[-20:] == pytest.approx(0.4, abs=0.02)
    assert "idle about 60%" in finding(device.latest)[0]
    assert "heavy took about 75%" in finding(device.latest)[1]
    assert device.latest.latencies.running.median == 4 * MS


def test_work_before_the_first_sample_has_no_time_until_one_comes():
    live = Live(timing=lambda index: "each" if index > 400 else None)
    assert kernels(live.advance(3))["heavy"].result.total is None
    figures = live.advance(3)
    assert kernels(figures)["heavy"].result.total == pytest.approx(0.3 * figures.end, rel=0.01)


def test_untimed_submits_are_never_drawn_as_idle():
    lanes = Live(timing=lambda index: "each" if index % 20 == 0 else None).advance(3).devices[0].lanes
    columns = columns_of(lanes.queues[0], 2 * SECOND + np.arange(10, 201) * MS)
    running = np.arange(10, 200) % 10 < 4
    assert (columns.estimated[running] > 0.9).all()
    assert not columns.measured.any()
    assert (lanes.bubbles.at(2 * SECOND + np.arange(10, 200)[running] * MS + MS // 2) == -1).all()


def test_estimate_is_not_drawn_over_time_that_was_surely_idle():
    program = Synthetic()
    work = program.work("step", 8 * MS)
    for index in range(10):
        program.submit([work], index * 10 * MS, timing=None if index == 5 else "each", speed=4 if index == 5 else 1)
    columns = columns_of(browse(program.trace()).devices[0].lanes.queues[0], np.array([50, 52, 53, 60]) * MS)
    assert columns.estimated[[0, 2]] == pytest.approx([1, 0], abs=0.01)


def test_reset_starts_counts_and_totals_again():
    live = Live()
    live.advance(3)
    live.accumulator.reset()
    heavy = kernels(live.advance(2))["heavy"].result
    assert (heavy.count, heavy.total) == (200, 600 * MS)


def test_late_watcher_has_exact_counts_and_says_what_the_times_cover():
    live = Live()
    live.now = 10 * SECOND
    figures = live.advance(2)
    assert kernels(figures)["heavy"].result.count == 1200
    assert figures.counts_start_earlier
    assert figures.start >= 9 * SECOND


def test_late_watcher_leaves_out_nothing_that_follows_its_first_figures():
    live = Live(runs=lambda index: index < 100 or 1000 <= index < 1010)
    live.now = 9 * SECOND
    heavy = kernels(live.advance(3))["heavy"].result
    assert (heavy.count, heavy.timed, heavy.total) == (110, 10, 30 * MS)


def test_time_with_missing_records_is_unknown_rather_than_idle():
    live = Live(runs=lambda index: not 200 <= index < 250, missing=[(2000 * MS, 2500 * MS)])
    live.advance(2)
    device = live.advance(1).devices[0]
    assert np.isnan(device.history.busy[-4:]).tolist() == [False, True, True, False]
    assert device.lanes.bubbles.at(np.array([2250 * MS])) == -1


def test_program_that_stops_submitting_keeps_its_figures():
    figures = Live(runs=lambda index: index < 200).advance(8)
    device = figures.devices[0]
    assert device.quiet_for == pytest.approx(6 * SECOND, rel=0.01)
    assert (device.history.busy[-16:] == 0).all()
    assert kernels(figures)["heavy"].result.total == 600 * MS
    assert device.lanes.queues


def test_long_submit_is_awaited_and_then_shown_as_busy():
    accumulator = Accumulator()
    for second in range(1, 9):
        program = Synthetic()
        quick, slow = program.work("quick", MS), program.work("slow", 6 * SECOND)
        program.submit([quick], 0)
        done = second > 6
        program.submit([slow], SECOND // 2, timing="each" if done else None, seen_after=5000 if done else None)
        device = accumulator.advance(program.trace(), 0, second * SECOND).devices[0]
        if second == 5:
            assert device.running_for == 4.5 * SECOND
    assert np.nansum(device.history.busy) * device.history.step == pytest.approx(6 * SECOND + MS)


def test_stretch_too_large_to_analyse_in_full_keeps_its_totals_and_its_worst():
    program = Synthetic()
    light, heavy = program.work("light", 1000), program.work("heavy", 3000)
    for index in range(200):
        program.submit([light, BARRIER, heavy, BARRIER] * 250, index * 5 * MS, speed=0.5 if index == 77 else 1)
    result = kernels(Accumulator().advance(program.trace(), 0, 2 * SECOND))["heavy"].result
    assert (result.count, result.median, result.worst) == (50_000, 3000, 6000)
    assert result.timed < 20_000
    assert result.total == pytest.approx(201 * 250 * 3000, rel=0.001)


def test_memory_does_not_grow_with_the_run():
    live = Live()
    live.advance(25)
    earlier = len(pickle.dumps(live.accumulator))
    live.advance(25)
    assert len(pickle.dumps(live.accumulator)) < 1.01 * earlier


def test_browsing_shows_the_figures_of_the_report():
    trace = simulation()
    assert [kernel.result for kernel in browse(trace).devices[0].kernels] == analyse(trace).devices[0].kernels
