"""The report finds what a scenario planted. The plants are gross, so that a busy machine cannot hide them."""

import pytest

from support.running import Profile, Runner

PLANTED_GAP_NS = 200_000_000


def shortest(profile: Profile, kernel: str) -> int:
    """Waiting for a core only ever adds time, and can add the same to most executions."""
    return min(span.end_ns - span.start_ns for span in profile.spans if span.name == kernel)


@pytest.mark.quiet
@pytest.mark.parametrize("scenario", ["planted 20 5000", "planted 20 5000 after-pass"])
def test_kernels_rank_by_their_planted_cost(runner: Runner, timing: str, scenario: str) -> None:
    """A dispatch takes a millisecond or more. One that ran before its first timestamp would read as 20 µs."""
    profile = runner.profile(scenario, timing)
    assert shortest(profile, "six") < 50 * shortest(profile, "one")
    assert shortest(profile, "six") > 2 * shortest(profile, "one")
    assert shortest(profile, "one") < shortest(profile, "three") < shortest(profile, "six")


@pytest.mark.quiet
@pytest.mark.parametrize("timing", ["each", "auto"])
def test_overlapping_pair_is_told_apart_by_times_alone(runner: Runner, timing: str) -> None:
    profile = runner.profile("overlapping-pair", timing)
    assert profile.counts == {"light": 20, "heavy": 20}
    assert shortest(profile, "heavy") > 3 * shortest(profile, "light")


def test_overlapping_pair_shares_one_span_between_barriers(runner: Runner) -> None:
    profile = runner.profile("overlapping-pair", "barriers")
    assert profile.counts == {"light": 20, "heavy": 20}
    assert sum(kernel["share"] for kernel in profile.kernels.values()) == pytest.approx(1, abs=1e-3)
    assert sum(kernel["total_ns"] for kernel in profile.kernels.values()) <= profile.report["devices"][0]["busy_ns"] + 2


def test_kernel_splits_into_shapes_by_grid(runner: Runner, timing: str) -> None:
    shapes = runner.profile("shapes-by-grid", timing).kernels["sized"]["shapes"]
    assert sorted((shape["groups"], shape["count"]) for shape in shapes) == [
        ([1, 1, 1], 10),
        ([8, 1, 1], 20),
        ([64, 1, 1], 30),
    ]


@pytest.mark.quiet
def test_kernel_splits_by_the_push_constant_that_sets_its_cost_and_not_by_a_counter(
    runner: Runner, timing: str
) -> None:
    shapes = runner.profile("shapes-by-push-constant", timing).kernels["pushed"]["shapes"]
    assert [shape["count"] for shape in sorted(shapes, key=lambda shape: shape["median_ns"])] == [60, 30]


@pytest.mark.quiet
@pytest.mark.parametrize("cause", ["cpu", "semaphore"])
def test_longest_bubble_has_the_planted_cause(runner: Runner, cause: str, timing: str) -> None:
    longest = runner.profile(f"bubble {cause}", timing).report["bubbles"][0]
    assert longest["cause"] == cause
    assert longest["duration_ns"] > 0.99 * PLANTED_GAP_NS
