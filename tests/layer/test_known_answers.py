"""Every short scenario, in every timing mode and on every driver, with validation below the layer."""

import pytest

from support.cases import CASES, Case
from support.checks import assert_counted_exactly, assert_known_answer, assert_unharmed, has_untimed_secondaries
from support.running import Runner


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scenario_is_valid_without_the_layer(runner: Runner, case: Case) -> None:
    """So any complaint under the layer is about the layer."""
    if not runner.driver.has_validation:
        pytest.skip("the Khronos validation layer is not installed")
    bare = runner.bare(case.scenario, validate=True, faults=case.faults_for(runner))
    assert (bare.status, len(bare.checksums)) == (0, 1), bare.output
    # Validation takes atomic additions from two queues for a race.
    excused = {"SYNC-HAZARD-WRITE-RACING-WRITE"} if case.scenario == "pending-on-two-queues" else set()
    assert bare.complaints <= excused, bare.output


@pytest.mark.parametrize("case", CASES, ids=str)
def test_program_is_unharmed_and_its_work_is_counted_and_timed(runner: Runner, case: Case, timing: str) -> None:
    bare = runner.bare(case.scenario, validate=True, faults=case.faults_for(runner))
    profile = runner.profile(case.scenario, timing, validate=True, faults=case.faults_for(runner))
    assert_unharmed(profile, bare)
    if has_untimed_secondaries(runner, profile):
        assert_counted_exactly(profile, case)
        profile = runner.profile(case.scenario, timing, faults=case.faults_for(runner))
    assert_known_answer(profile, case, timing)


def test_only_old_validation_keeps_timestamps_out_of_simultaneous_secondaries(runner: Runner) -> None:
    profile = runner.profile("secondary-repeated", "each", validate=True)
    assert has_untimed_secondaries(runner, profile) == runner.driver.has_old_validation


def test_rays_and_dispatches_are_told_apart(runner: Runner) -> None:
    kernels = runner.profile("ray-tracing", "each").kernels
    assert {name: kernel["kind"] for name, kernel in kernels.items()} == {"rays": "trace_rays", "compute": "dispatch"}


def test_kernel_id_is_the_same_in_another_program(runner: Runner) -> None:
    one, other = (runner.profile(scenario, "auto").kernels for scenario in ("reuse", "batches"))
    assert one["first"]["id"] == other["first"]["id"] != other["second"]["id"]
