"""How wide the intervals of sampled runs are, and how often they hold the truth, on a simulated GPU."""

from functools import partial

import numpy as np
import pytest

from support.sampled import language_model, varying_submits
from support.synthetic import BARRIER, Synthetic, chain, report_of


def outcomes(make, runs):
    """How often all kinds of interval held, and the top share's median half-width."""
    shares, totals, widths = [], [], []
    for seed in range(runs):
        program, truth = make(seed)
        kernels = report_of(program)["kernels"]
        for kernel in kernels:
            true = truth[kernel["name"]]
            (low, high), (least, most) = kernel["share_interval"], kernel["total_interval_ns"]
            shares.append(low <= true / sum(truth.values()) <= high)
            totals.append(least <= true <= most)
        widths.append(np.ptp(kernels[0]["share_interval"]) / 2)
    return min(np.mean(shares), np.mean(totals)), np.median(widths)


@pytest.mark.parametrize("offsets", [False, True])
def test_top_share_of_a_language_model_is_known_closely_after_a_second(offsets):
    held, width = outcomes(partial(language_model, offsets=offsets), 5)
    assert held >= 0.95
    assert width < 0.016


def test_waits_narrow_the_shares_of_submits_that_vary():
    held, width = outcomes(partial(varying_submits, waits=False), 20)
    assert held >= 0.85
    for late in (0, 0.05):
        held_with_waits, width_with_waits = outcomes(partial(varying_submits, late=late), 10)
        assert held_with_waits >= 0.95
        assert width_with_waits < 0.6 * width


def test_waits_that_vary_more_than_the_work_are_not_taken_for_it():
    program, truth = varying_submits(0, noise=0.01, late=0.3)
    assert report_of(program)["named"]["c"]["total_ns"] == pytest.approx(truth["c"], rel=0.01)


def test_waits_for_altered_submits_are_not_taken_for_the_programs_work():
    """Under --replace, an edit runs beside its original."""
    program, now = Synthetic(), 0
    work = program.work("k", 1_000_000)
    for index in range(400):
        speed = 0.1 if index % 2 else 1 / (0.9, 1.1)[index // 10 % 2]
        timing = "each" if index % 10 == 0 else None
        now = program.submit([work], now + 20_000, timing=timing, altered=index % 2, speed=speed)
    report = report_of(program)
    assert report["named"]["k"]["total_ns"] == pytest.approx(400_000_000, rel=0.01)
    assert not report["warnings"]


def test_overlap_set_that_was_only_timed_in_pieces_overlaps_as_its_like_do():
    program = Synthetic()
    first, second = ([program.work("wide", 10_000, push=(layer,))] * 10 for layer in range(2))
    others = [program.work("long", 100_000), program.work("short", 1000), BARRIER]
    now = 0
    for steps, timing in [(first + second + others, "each")] * 2 + [([*first, BARRIER, *others], "barriers")] * 2:
        now = program.submit(steps, now + 10_000, timing=timing)
    began = now
    for timing in ["each"] + [None] * 100:
        now = program.submit(second, now + 200_000, timing=timing, seen_after=None)
    program.submit(others, now + 200_000, timing="barriers")
    wide = report_of(program, start=f"{began + 1000}ns")["named"]["wide"]
    # The one submit that was timed in pieces counts as it ran.
    assert wide["total_ns"] == pytest.approx(100_000 + 100 * 10_000, rel=0.05)


def test_interval_allows_for_timestamps_that_no_whole_submit_has_priced():
    program = Synthetic()
    tiny, large = program.work("tiny", 2000), program.work("large", 80_000)
    now = 0
    for index in range(200):
        timing = "each" if index < 2 else "barriers" if index % 20 == 0 else None
        steps = chain(*[tiny] * 40, large)
        now = program.submit(steps, now + 100_000, timing=timing, stamp=1600, seen_after=None)
    low, high = report_of(program)["named"]["tiny"]["total_interval_ns"]
    assert low <= 200 * 80_000 * 1.05 < high
