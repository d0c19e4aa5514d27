"""The method, on a simulated GPU that has the faults of real ones."""

import random
from collections import Counter

import pytest

from vkpulse.features.bench.measuring import Rules, measure


class Gpu:
    tick, isolated = 1.0, False

    def __init__(self, times, *, noise=0.002, first_penalty=1.0, ramp=0.0, placement=0.0):
        self._times, self._noise, self._first_penalty, self._ramp = times, noise, first_penalty, ramp
        self._bias = {}
        self._placement = placement
        self.now = self.longest_submit = 0.0

    def run(self, turns):
        assert len(set(turns)) == len(turns)
        found, began = [], self.now
        for turn in turns:
            time = self._times[turn.variant] * random.lognormvariate(0, self._noise)
            time *= self._bias.setdefault(turn[:2], random.lognormvariate(0, self._placement))
            time *= (1 if found else self._first_penalty) * (1 + 2 * max(1 - self.now / (self._ramp or 1e-9), 0))
            self.now += time * (turn.batch + turn.lead_in) / 1e9
            found.append(time + 1500 / turn.batch)
        self.longest_submit = max(self.longest_submit, self.now - began)
        return found

    def measure(self, seconds=1.5, **rules):
        return measure(self, Rules(len(self._times), seconds, 0.01, **rules), 0.01, lambda: self.now)


@pytest.fixture(autouse=True)
def _repeatable():
    random.seed(1)


def verdicts(times, runs=20, **faults):
    return Counter(Gpu(times, **faults).measure().against(0, 0.01)[1].verdict for _ in range(runs))


@pytest.mark.parametrize(("times", "verdict"), [((100, 100), "same"), ((100, 102), "slower"), ((102, 100), "faster")])
def test_neither_going_first_nor_a_rising_clock_changes_the_verdict(times, verdict):
    assert verdicts([time * 5000 for time in times], first_penalty=1.5, ramp=0.2) == {verdict: 20}


@pytest.mark.parametrize("faults", [{"noise": 0.3}, {"placement": 0.02}], ids=str)
def test_noise_and_placement_give_no_wrong_verdict(faults):
    assert verdicts([3e6, 3e6], **faults).keys() <= {"unclear", "same"}


def test_the_warm_up_outlasts_the_rise_of_the_clock():
    found = Gpu([500_000], ramp=0.2).measure()
    assert (found.settled, found.stopped) == (True, "tight")
    assert found.warm_up_seconds > 0.19
    assert found.times.max() < 510_000


def test_slow_kernels_get_a_submit_each_so_that_no_driver_resets_the_gpu():
    gpu = Gpu([4e8, 4e8])
    gpu.now = 1.0  # past the rise of its clock
    assert gpu.measure(seconds=10).placements.max() > 0
    assert gpu.longest_submit < 0.41


def test_a_quiet_gpu_stops_early_and_a_noisy_one_on_time():
    quiet, noisy = (Gpu([500_000] * 2, noise=noise).measure() for noise in (0.001, 0.3))
    assert (quiet.stopped, noisy.stopped) == ("tight", "time")
    assert quiet.seconds < 0.3
    assert noisy.seconds == pytest.approx(1.5, abs=0.05)


def test_it_stops_when_only_placement_is_left_in_the_interval():
    found = Gpu([200_000] * 2, placement=0.03).measure(seconds=10)
    assert (found.stopped, found.against(0, 0.01)[1].verdict) == ("tight", "unclear")
    assert found.seconds < 2


def test_short_kernels_are_batched_so_that_the_timer_costs_little():
    found = Gpu([2000, 2100, 40_000]).measure()
    assert found.batches[0] == found.batches[1] > 90 > found.batches[2]
    assert found.against(0, 0.01)[1].ratio == pytest.approx(1.05, abs=0.003)


def test_a_slow_shader_gets_enough_rounds_unless_the_time_was_given():
    assert Gpu([4e8, 8e8]).measure().against(0, 0.01)[1].verdict == "slower"
    assert Gpu([4e8, 8e8]).measure(strict_time=True).against(0, 0.01)[1].verdict == "unclear"
