"""Validation is where the other tests expect it, and finds what it should."""

import re

import pytest

from support.drivers import FAULT_LAYER, VALIDATION_LAYER
from support.running import Runner

WRITE_AFTER_READ = "SYNC-HAZARD-WRITE-AFTER-READ"


@pytest.fixture(autouse=True)
def _needs_validation(runner: Runner) -> None:
    if not runner.driver.has_validation:
        pytest.skip("the Khronos validation layer is not installed")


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
