"""A real GPU's driver, which compiles and takes queries on the drm-shim but runs nothing."""

import json
import subprocess
from pathlib import Path

import pytest

from support.programs import ROOT
from support.radv import shimmed_radv


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    radv = shimmed_radv(tmp_path_factory.mktemp("radv"))
    command = [radv.python(), Path(__file__).with_name("on_radv.py"), radv.folder]
    environment = radv.environment("navi21") | {"PYTHONPATH": str(ROOT / "tests")}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


def test_planted_spills_and_low_occupancy_are_suspected_and_their_cures_are_not(found):
    assert found["subgroups"] == [32, 64]
    assert found["findings"] == {"spills": [["spills"], []], "occupancy": [["occupancy"], []]}


def test_the_compiler_keeps_the_arithmetic_of_the_roofs(found):
    """One round of the loop of fp32, fp16, fp64, integers and special functions."""
    rounds = (128, 128, 32, 64, 64)
    assert [kept >= wanted for kept, wanted in zip(found["instructions"], rounds, strict=True)] == [True] * 5


def test_counters_take_the_lock_and_every_pass(found):
    assert found["passes"] == [0, 1]
    assert [found["units"][name] for name in ("VRAM read size", "GPU active cycles")] == ["bytes", "cycles"]
