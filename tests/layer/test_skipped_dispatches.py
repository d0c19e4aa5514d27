"""Dispatches that conditional rendering skips, or whose indirect grid is empty."""

import pytest

from support.checks import assert_unharmed, has_untimed_secondaries
from support.running import Profile, Runner


def profile_unharmed(runner: Runner, scenario: str, timing: str, *faults: str) -> Profile:
    profile = runner.profile(scenario, timing, validate=True, faults=faults)
    assert_unharmed(profile, runner.bare(scenario, validate=True, faults=faults))
    if has_untimed_secondaries(runner, profile):
        assert profile.kernels["rare"]["maybe_skipped"] == profile.kernels["rare"]["count"]
        return runner.profile(scenario, timing, faults=faults)
    return profile


def require_a_driver_that_tells(runner: Runner, how: str) -> None:
    if how != "indirect" and not runner.is_lavapipe:
        pytest.skip("not every GPU's statistics leave out the dispatches that a condition skips")


def counts(kernel: dict) -> tuple[int, int, int]:
    return kernel["count"], kernel["skipped"], kernel["maybe_skipped"]


@pytest.mark.parametrize("how", ["reused", "one-time", "inverted", "secondary", "inherited", "indirect"])
def test_only_dispatches_that_ran_are_counted_and_timed(runner: Runner, how: str, timing: str) -> None:
    require_a_driver_that_tells(runner, how)
    profile = profile_unharmed(runner, f"skipping {how} 30", timing)
    rare = profile.kernels["rare"]
    assert (counts(rare), counts(profile.kernels["plain"])) == ((3, 27, 0), (30, 0, 0))
    first, *later = (span.end_ns - span.start_ns for span in profile.spans if span.name == "rare")
    assert len(later) == 2
    assert (rare["first_ns"], rare["worst_ns"]) == (first, max(later))
    assert rare["median_ns"] >= min(later)
    assert any("skipped 27 of the 30 dispatches of rare" in warning for warning in profile.report["warnings"])


@pytest.mark.parametrize("how", ["reused", "secondary"])
@pytest.mark.parametrize("timing", ["each", "barriers"])
def test_each_of_many_dispatches_in_one_buffer_has_its_own_outcome(runner: Runner, how: str, timing: str) -> None:
    require_a_driver_that_tells(runner, how)
    assert counts(profile_unharmed(runner, f"skipping {how} 10 12", timing).kernels["rare"]) == (12, 108, 0)


def test_dispatch_that_overlaps_is_known_only_when_it_is_timed_alone(runner: Runner, timing: str) -> None:
    require_a_driver_that_tells(runner, "overlapping")
    rare = profile_unharmed(runner, "skipping overlapping 30", timing).kernels["rare"]
    assert counts(rare) == ((30, 0, 30) if timing == "barriers" else (3, 27, 0))


@pytest.mark.parametrize(("how", "fault"), [("queried", "count"), ("reused", "no-statistics"), ("reused", "nvidia")])
def test_conditional_dispatch_gets_no_typical_time_where_no_query_can_tell(
    system_runner: Runner, how: str, fault: str, timing: str
) -> None:
    profile = profile_unharmed(system_runner, f"skipping {how} 30", timing, fault)
    rare = profile.kernels["rare"]
    assert counts(rare) == (30, 0, 30)
    assert (rare["first_ns"], rare["median_ns"], rare["worst_ns"]) == (None, None, None)
    assert rare["total_ns"] > 0
    assert any("count is an upper bound" in warning for warning in profile.report["warnings"])


@pytest.mark.parametrize("how", ["reused", "one-time", "indirect"])
def test_untimed_submits_make_the_count_an_upper_bound(system_runner: Runner, how: str) -> None:
    require_a_driver_that_tells(system_runner, how)
    profile = system_runner.profile(f"skipping {how} 9 1500", "auto")
    rare = profile.kernels["rare"]
    assert rare["skipped"] > 0
    assert rare["count"] == rare["maybe_skipped"] == 9 * 1500 - rare["skipped"] > 0
    assert rare["median_ns"] is None
