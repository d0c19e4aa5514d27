"""The scenarios are valid by themselves, so any complaint under the layer is about the layer."""

import re

import pytest

from support.cases import CASES, Case
from support.drivers import FAULT_LAYER, VALIDATION_LAYER
from support.running import Runner

WRITE_AFTER_READ = "SYNC-HAZARD-WRITE-AFTER-READ"


@pytest.fixture(autouse=True)
def _needs_validation(runner: Runner) -> None:
    if not runner.driver.has_validation:
        pytest.skip("the Khronos validation layer is not installed")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scenario_is_valid_without_the_layer(runner: Runner, case: Case) -> None:
    bare = runner.bare(case.scenario, validate=True, faults=case.faults_for(runner))
    assert (bare.status, len(bare.checksums)) == (0, 1), bare.output
    # Validation takes atomic additions from two queues for a race.
    excused = {"SYNC-HAZARD-WRITE-RACING-WRITE"} if case.scenario == "pending-on-two-queues" else set()
    assert bare.complaints <= excused, bare.output


def test_synchronization_validation_finds_a_planted_hazard(runner: Runner) -> None:
    assert runner.bare("hazard", validate=True).complaints == {WRITE_AFTER_READ}


def test_validation_sees_what_the_layer_adds(runner: Runner) -> None:
    # The execution barrier that `each` puts between two commands happens to cure this hazard.
    assert runner.profile("hazard", "each", validate=True).complaints == set()


def test_loader_puts_the_layer_above_validation_and_faults_below(runner: Runner) -> None:
    profile = runner.profile("single", "each", validate=True, faults=["count"], variables={"VK_LOADER_DEBUG": "layer"})
    call_stack = profile.output.partition("vkCreateDevice layer callstack")[2].partition("<Device>")[0]
    layers = re.findall(r"\bVK_LAYER_(?:VKPULSE|KHRONOS)_\w+", call_stack)
    assert layers == ["VK_LAYER_VKPULSE_profiler", VALIDATION_LAYER, FAULT_LAYER]
