"""Sampled runs on a simulated GPU, where the truth is known."""

import random

import pytest

from support.synthetic import Synthetic, Work, chain, report_of


def sampled_run(steps_at, submits=1500, seed=0, noise=0.0, stamp=1600):
    """The first few submits are timed in full, as the opening credit does; later ones by chance."""
    program, chance = Synthetic(), random.Random(seed)
    steps_of = steps_at(program)
    truth, now = {}, 0
    for index in range(submits):
        timing = "each" if index < 3 else chance.choices([None, "whole", "barriers"], [85, 12, 3])[0]
        speed = chance.lognormvariate(0, noise)
        steps = steps_of(index)
        for step in steps:
            if isinstance(step, Work):
                truth[step.variant] = truth.get(step.variant, 0) + step.takes / speed
        now = program.submit(steps, now + 100_000, timing=timing, stamp=stamp, speed=speed)
    return program, list(truth.values())


def tiny_and_large(program):
    steps = chain(*[program.work("tiny", 2600)] * 40, program.work("large", 100_000))
    return lambda _: steps


def test_cost_of_timestamps_does_not_inflate_the_share_of_tiny_kernels():
    program, truth = sampled_run(tiny_and_large)
    report = report_of(program)
    tiny = report["named"]["tiny"]
    assert (tiny["count"], tiny["estimated"]) == (60_000, True)
    assert tiny["timed"] < 6000
    assert tiny["share"] == pytest.approx(truth[0] / sum(truth), abs=0.01)
    assert report["device"]["busy_ns"] == pytest.approx(sum(truth), rel=0.03)


def test_intervals_hold_the_truth_about_as_often_as_they_claim():
    held = 0
    for seed in range(30):
        program, truth = sampled_run(tiny_and_large, submits=400, seed=seed, noise=0.2, stamp=0)
        low, high = report_of(program)["named"]["large"]["total_interval_ns"]
        held += low <= truth[1] <= high
        assert high - low < 0.8 * truth[1]
    assert held >= 27


def test_estimates_follow_a_kernel_that_becomes_slower():
    def slowing(program):
        grows, stays = program.work("grows", 0), program.work("stays", 50_000)
        return lambda index: chain(Work(grows.variant, 20_000 if index < 1000 else 200_000), stays)

    program, truth = sampled_run(slowing, submits=2000, stamp=0)
    assert report_of(program)["named"]["grows"]["total_ns"] == pytest.approx(truth[0], rel=0.05)
    assert report_of(program, end="100ms")["named"]["grows"]["share"] == pytest.approx(2 / 7, abs=0.01)


def test_slow_first_execution_is_not_taken_for_typical():
    def lazily_compiled(program):
        kernel, other = program.work("k", 10_000), program.work("other", 10_000)
        return lambda index: chain(Work(kernel.variant, 10_000 if index else 30_000_000), other)

    program, truth = sampled_run(lazily_compiled, stamp=0)
    kernel = report_of(program)["named"]["k"]
    assert kernel["total_ns"] == pytest.approx(truth[0], rel=0.01)
    assert kernel["steady_share"] == pytest.approx(0.5, abs=0.01)


def test_untimed_submit_is_never_a_bubble():
    program = Synthetic()
    kernel = program.work("k", 1_000_000)
    now = 0
    for index in range(50):
        now = program.submit(
            [kernel], max(now - 500_000, 0), start=now, timing=None if index % 10 else "whole", seen_after=None
        )
    program.submit([kernel], now - 500_000, start=now)
    report = report_of(program)
    assert report["bubbles"] == []
    assert (report["device"]["busy_ns"], report["device"]["idle_ns"]) == pytest.approx((51_000_000, 0), abs=10_000)


def test_time_lost_to_serialising_is_neither_busy_nor_idle():
    program = Synthetic()
    independent = [program.work("k", 20_000)] * 100
    now = 0
    for timing in ["whole", "each", "whole", "whole"]:
        now = program.submit(independent, now + 77_000, timing=timing)
    device = report_of(program)["device"]
    assert (device["busy_ns"], device["idle_ns"], device["lost_overlap_ns"]) == (80_000, 240_000, 1_980_000)


def one_kernel(takes_at, timed_at):
    program = Synthetic()
    kernel, now = program.work("k", 0), 0
    for index in range(200):
        work = Work(kernel.variant, takes_at(index))
        now = program.submit([work], now + 10_000, timing="each" if timed_at(index) else None)
    return report_of(program)


def test_estimate_never_exceeds_the_time_that_the_program_waited():
    report = one_kernel(lambda index: 5_000_000 if index < 3 else 10_000, lambda index: index < 3)
    assert 15_000_000 < report["named"]["k"]["total_ns"] < 15_000_000 + 197 * 20_000


def test_slow_execution_that_the_samples_missed_widens_the_interval_and_is_warned_about():
    report = one_kernel(lambda index: 100_000_000 if index == 77 else 10_000, lambda index: index % 10 == 0)
    assert report["named"]["k"]["total_interval_ns"][1] == pytest.approx(102_000_000, rel=0.01)
    assert "longer for untimed submits" in report["warnings"][0]
