"""Runs too long for `auto` to time in full."""

from collections import Counter

import pytest

from support.checks import assert_unharmed
from support.running import Runner
from target.live import Processes, executed, until
from vkpulse.target.feed import Feed
from vkpulse.trace import open_trace

LONG_RUNS = {
    "reuse 4000": {"first": 4000, "second": 4000},
    "rerecord begin one-time 4000": {"even": 2000, "odd": 2000},
    "rerecord allocate flagless 4000": {"even": 2000, "odd": 2000},
    "uploads-then-reuse 4000": {"fill buffer": 100, "steady": 4000},
    "rare-and-late": {"common": 15000, "rare": 3, "late": 1},
    "periodic": {f"phase{phase}": 3750 for phase in range(4)},
}


# The budget grows with wall time. With this one, even a run that the machine holds up earns next to nothing.
TINY_BUDGET = {"VKPULSE_BUDGET": "0.02"}


def await_late_samples(runner: Runner, scenario: str, budget: float, kernels: set[str]) -> None:
    """Returns once each kernel has been timed after the opening credit, which 8,000 dispatches more than use up.

    Samples come by chance, so no fixed stretch of the run is sure to have some.
    """
    with Processes(runner) as processes, Feed(processes.endpoint) as feed:
        processes.start(runner.command(f"{scenario} 2000000000"), VKPULSE_BUDGET=budget)
        until(lambda: feed.generation and sum(executed(feed).values()) > 8000, feed)
        since, seen = feed.now, set()

        def all_were_timed() -> bool:
            trace = feed.recent(2)
            sites = trace.executions.site[trace.batches.submitted[trace.executions.batch] > since]
            seen.update(trace.kernels[kernel].name for kernel in set(trace.sites.kernel[sites]))
            return seen >= kernels

        until(all_were_timed, feed)


@pytest.mark.parametrize("scenario", LONG_RUNS)
def test_long_run_is_counted_exactly_and_every_kernel_is_sampled(runner: Runner, scenario: str) -> None:
    profile = runner.profile(scenario, "auto")
    assert_unharmed(profile, runner.bare(scenario))
    assert profile.counts == LONG_RUNS[scenario]
    assert all(kernel["timed"] > 0 for kernel in profile.kernels.values())
    assert sum(kernel["timed"] for kernel in profile.kernels.values()) < sum(profile.counts.values())


@pytest.mark.parametrize("scenario", ["reuse 4000", "rerecord allocate flagless 4000"])
def test_switching_between_timed_and_untimed_submits_is_valid(runner: Runner, scenario: str) -> None:
    assert_unharmed(runner.profile(scenario, "auto", validate=True), runner.bare(scenario, validate=True))


@pytest.mark.parametrize("timing", ["each", "barriers"])
def test_other_modes_time_all_of_a_long_run(runner: Runner, timing: str) -> None:
    kernels = runner.profile("rare-and-late", timing).kernels
    assert {name: kernel["timed"] for name, kernel in kernels.items()} == LONG_RUNS["rare-and-late"]


def test_sampling_does_not_lock_on_to_a_period(system_runner: Runner) -> None:
    await_late_samples(system_runner, "periodic", 5, set(LONG_RUNS["periodic"]))


@pytest.mark.parametrize(("scenario", "kernel"), [("reuse", "first"), ("uploads-then-reuse", "steady")])
def test_reused_buffer_is_mostly_untimed_but_still_sampled(system_runner: Runner, scenario: str, kernel: str) -> None:
    timed = system_runner.profile(f"{scenario} 6000", "auto", variables=TINY_BUDGET).kernels[kernel]["timed"]
    assert timed < 2000
    await_late_samples(system_runner, scenario, 5, {kernel})


def test_sampling_goes_on_when_counting_alone_takes_the_budget(system_runner: Runner) -> None:
    await_late_samples(system_runner, "reuse", 0.5, {"first"})


@pytest.mark.parametrize("how", ["begin", "reset-pool", "allocate"])
def test_flagless_buffers_that_run_once_stop_being_recorded_twice(system_runner: Runner, how: str) -> None:
    """Only samples still get a shadow, and about 900 of them are the opening credit's."""
    calls = system_runner.profile(
        f"rerecord {how} flagless 4000", "auto", faults=["count"], variables=TINY_BUDGET
    ).calls
    assert 4000 <= calls["vkCmdDispatch"] < 5500


def test_buffers_that_run_a_few_times_stop_getting_two_shadows(system_runner: Runner) -> None:
    """About 50 of the 400 recordings get both, until the opening credit is spent."""
    scenario = "rerecord begin flagless 400 20 3"
    profile = system_runner.profile(scenario, "auto", faults=["count"], variables=TINY_BUDGET)
    assert profile.checksums == system_runner.bare(scenario).checksums
    assert profile.counts == {"even": 12000, "odd": 12000}
    assert 8000 <= profile.calls["vkCmdDispatch"] < 12000


def test_one_time_buffers_are_never_recorded_twice(system_runner: Runner, timing: str) -> None:
    assert system_runner.profile("rerecord begin one-time", timing, faults=["count"]).calls["vkCmdDispatch"] == 40


def test_new_buffers_like_the_last_get_their_queries_in_one_piece(system_runner: Runner) -> None:
    calls = system_runner.profile("rerecord allocate one-time 20 50", "each", faults=["count"]).calls
    assert calls["vkCmdResetQueryPool"] == 20 + 2 * 2, "only the first two recordings have to grow, by two blocks"


def test_small_buffers_do_not_get_the_queries_of_large_ones(system_runner: Runner) -> None:
    # A pool has 4,096 queries. The large buffer needs about 1,000 of them, and the 200 small ones 4 each.
    assert system_runner.profile("mixed-sizes", "each", faults=["count"]).calls["vkCreateQueryPool"] == 1


def test_untimed_dispatches_are_counted_under_their_own_arguments(system_runner: Runner) -> None:
    def rounded(word: int) -> int:
        dropped = max(word.bit_length() - 3, 0)
        return word >> dropped << dropped

    trace = open_trace(system_runner.profile("drifting", "auto").trace)
    layouts, found = trace.layouts, Counter()
    for layout in trace.batches.layout:
        for tally in range(layouts.first_tally[layout], layouts.first_tally[layout] + layouts.tallies[layout]):
            variant = trace.sites.variant[layouts.tally_site[tally]]
            groups, *_, counter, rounds = trace.variants.words[variant]
            kernel = trace.kernels[trace.variants.kernel[variant]].name
            found[kernel, groups, rounded(counter), rounds] += int(layouts.tally_count[tally])
    assert len(trace.executions.batch) < 60 * 200
    assert found == Counter(
        (("even", "odd")[index // 45 % 2], 1 + index // 17 % 2, rounded(5 * index + submit % 5), index // 11 % 3)
        for submit in range(60)
        for index in range(200)
    )


def test_late_grid_of_a_known_kernel_is_timed(system_runner: Runner) -> None:
    shapes = system_runner.profile("surprise grid", "auto").kernels["common"]["shapes"]
    [large] = [shape for shape in shapes if shape["groups"] == [64, 1, 1]]
    assert (large["count"], large["median_ns"] is not None) == (1, True)


def test_late_kernel_in_a_reusable_secondary_is_timed(system_runner: Runner) -> None:
    profile = system_runner.profile("surprise secondary", "auto", validate=True)
    assert_unharmed(profile, system_runner.bare("surprise secondary", validate=True))
    assert profile.kernels["late"]["timed"] == 1


@pytest.mark.quiet
def test_buffer_kept_against_the_forecast_is_sampled_within_the_budget(system_runner: Runner) -> None:
    late = system_runner.profile("surprise kept", "auto").kernels["late"]
    assert late["count"] == 2000
    assert 0 < late["timed"] < 1000
