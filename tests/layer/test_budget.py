"""The layer's budget code against modelled devices, in simulated time, so that no result depends on the machine."""

import json
import subprocess

import pytest

from support.running import Runner


@pytest.fixture
def simulate(system_runner: Runner):
    def runs(settings: str) -> list[dict[str, float]]:
        command = [system_runner.programs.budget_model, *settings.split()]
        return [json.loads(subprocess.check_output([*command, f"seed={seed}"])) for seed in range(3)]

    return runs


@pytest.mark.parametrize(
    "device",
    [
        "",
        "dispatches=500 kernel=2600",
        "stamp=80000 run=2e10",
        "submit_stamp=80000 run=3e10",
        "batch=200000 run=1e10",
        "batch=15000 stamp=1000 run=1e10",
    ],
)
def test_budget_is_kept_and_the_stated_cost_is_near_the_true_one(simulate, device):
    for run in simulate(device):
        assert 0.005 < run["cost"] < 0.01
        assert 0.8 < run["stated"] / run["cost"] < 1.25


def test_sample_from_before_its_price_was_known_is_stated_in_full(simulate):
    assert all(0.95 < run["stated"] / run["cost"] < 1.05 for run in simulate("submit_stamp=80000"))


def test_pipeline_without_a_sample_hastens_the_samples_within_the_budget(simulate):
    slow_frames = "dispatches=500 kernel=2e6 run=4e10"
    assert all(run["each"] < 10 for run in simulate(slow_frames))
    assert all(run["each"] > 14 for run in simulate(f"{slow_frames} hastened=1"))
    assert all(run["cost"] < 0.01 for run in simulate("hastened=1 run=1e10"))


def test_price_that_only_the_programs_waits_show_is_learned(simulate):
    """At the price that it starts from, every submit would be timed, at a cost of 30%."""
    assert all(run["cost"] < 0.011 for run in simulate("waiting_stamp=80000 kernel=160000 noise=0.001 run=2e11"))


@pytest.mark.parametrize("noise", ["noise=0.3", "noise=1", "noise=0.1 stalls=0.02", "stalls=0.05"])
def test_noise_and_stalls_neither_stop_sampling_nor_break_the_budget(simulate, noise):
    for run in simulate(f"{noise} run=1e10"):
        assert 0.005 < run["cost"] < 0.01
        assert 0.8 < run["stated"] / run["cost"] < 1.4


def test_pause_earns_nothing_for_the_work_after_it(simulate):
    short_run = "dispatches=500 kernel=2600 run=3e8"
    for steady, paused in zip(simulate(short_run), simulate(f"{short_run} pause=6e10"), strict=True):
        assert paused["cost"] < min(steady["cost"] + 0.005, 0.022)


def test_program_that_spends_the_opening_credit_slowly_is_timed_in_full(simulate):
    assert all(run["timed"] == run["submits"] == 300 for run in simulate("dispatches=1 kernel=1e7 noise=0 run=3.005e9"))


def test_long_submits_are_timed_whole_more_often_than_short_ones(simulate):
    """By chance alone they would get 1 in 500."""
    assert all(run["whole_long"] > run["whole"] / 200 for run in simulate("dispatches=1 long_every=500 run=2e10"))


def test_layer_takes_fewer_timestamps_where_they_are_slow(system_runner: Runner) -> None:
    """At the usual price, the opening credit alone buys over 1,500."""
    scenario = "rerecord begin one-time 200 20"
    profile = system_runner.profile(scenario, "auto", faults=["slow-timestamps"], variables={"VKPULSE_BUDGET": "0.001"})
    assert sum(profile.counts.values()) == 4000
    assert all(kernel["timed"] > 0 for kernel in profile.kernels.values())
    assert profile.calls["slow-timestamps"] < 400


def test_few_dispatches_are_timed_in_full_however_slow_timestamps_are(system_runner: Runner) -> None:
    profile = system_runner.profile("rerecord begin one-time 12", "auto", faults=["slow-timestamps"])
    assert [kernel["timed"] for kernel in profile.kernels.values()] == [6, 6]


def test_large_command_buffers_are_timed_in_part_on_a_board_with_slow_timestamps(system_runner: Runner) -> None:
    """In full, each would take 1,000 timestamps, and the first before any has been measured."""
    profile = system_runner.profile("rerecord begin one-time 4 500", "auto", faults=["slow-timestamps"])
    assert sum(profile.counts.values()) == 2000
    assert all(kernel["timed"] >= 16 for kernel in profile.kernels.values())
    assert profile.calls["slow-timestamps"] < 500
