"""The verdict on simulated times, where the truth is known."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from vkpulse.analysis.verdict import compare_rounds, compare_turns, judge, student_t, t_quantile


def in_turns(seed, ratio, count=400, noise=0.01, drift=0.0, chance=0.5, together=1):
    random = np.random.default_rng(seed)
    order = np.repeat(random.random(count) < chance, together)
    times = 1e5 * np.exp(np.linspace(0, drift, len(order)) + np.repeat(random.normal(0, noise, count), together))
    times *= np.where(random.random(len(order)) < 0.05, 5, 1) * np.where(order, ratio, 1)
    return compare_turns(times[~order], times[order], order)


def verdicts(ratio, **how):
    return Counter(in_turns(seed, ratio, **how).verdict for seed in range(100))


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((0.995, 1.008), "same"),
        ((1.002, 1.009), "same"),
        ((1.005, 1.02), "unclear"),
        ((0.9, 1.1), "unclear"),
        ((1.011, 2), "slower"),
        ((0.5, 0.98), "faster"),
        (None, "unclear"),
    ],
)
def test_a_verdict_needs_the_whole_interval(interval, verdict):
    assert judge(interval) == verdict


@pytest.mark.parametrize("freedom", [1, 1.5, 2, 2.5, 3, 7, 30, 31, 200])
@pytest.mark.parametrize("confidence", [0.95, 0.99, 0.9999])
def test_quantiles_are_students(freedom, confidence):
    assert t_quantile(freedom, confidence) == pytest.approx(stats.t.ppf((1 + confidence) / 2, freedom), rel=0.01)


def test_the_intervals_of_estimates_take_the_same_quantiles():
    freedom = np.array([1, 1.5, 2, 12.34, 1000])
    assert student_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)


@pytest.mark.parametrize(("ratio", "verdict"), [(1.02, "slower"), (1 / 1.02, "faster"), (1, "same")])
def test_two_percent_is_found_through_drift_and_outliers(ratio, verdict):
    assert verdicts(ratio, drift=-0.5)[verdict] >= 95


@pytest.mark.parametrize(
    "how",
    [
        {"noise": 0.3},
        {"count": 10, "noise": 0.2},
        {"count": 16, "drift": -1.0},
        {"noise": 0.2, "chance": 0.1},
        {"count": 30, "noise": 0.1, "together": 200},
    ],
    ids=["noisy", "few", "warming up", "lopsided", "many executions a turn"],
)
def test_a_copy_is_hardly_ever_called_different(how):
    found = verdicts(1, **how)
    assert found["faster"] + found["slower"] <= 2


def test_a_large_difference_needs_few_turns():
    order = np.array([0, 1, 1, 0, 1, 0, 0, 1], bool)
    found = compare_turns([1000, 1010, 990, 1000], [500, 505, 498, 502], order)
    assert (found.verdict, found.ratio) == ("faster", pytest.approx(0.5, rel=0.01))


def test_one_after_the_other_is_no_comparison():
    found = compare_turns([1500] * 1000, [1000] * 1000, [False] * 1000 + [True] * 1000)
    assert (found.verdict, found.interval) == ("unclear", None)
    assert compare_turns([5, 5], [], [False, False]).ratio is None


def test_one_tick_of_a_coarse_timer_is_no_verdict():
    order = np.arange(100) % 2 == 1
    assert compare_turns([1000] * 50, [1000] * 50, order, tick=1000).verdict == "unclear"


def test_pipelines_that_differ_by_placement_widen_the_interval():
    wrong = Counter()
    for seed in range(100):
        random = np.random.default_rng(seed)
        placements = np.arange(240) % 6
        first, second = (1e5 * random.lognormal(0, 0.02, 6)[placements] * random.lognormal(0, 0.001, 240) for _ in "ab")
        wrong["ignored"] += compare_rounds(first, second).verdict in ("faster", "slower")
        wrong["counted"] += compare_rounds(first, second, placements).verdict in ("faster", "slower")
    assert wrong["counted"] <= 2 < 20 <= wrong["ignored"]
