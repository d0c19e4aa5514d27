"""From a program to a tuning file, and back into the program."""

import json
import re
import sys
from pathlib import Path

import pytest

from cli.shell import Shell, error_line
from support.screen import check_screen
from support.snapshots import compiled, glsl
from support.tuning_shaders import CHAINS, NOTHING_TO_WIN
from vkpulse.gpu.tuning import read_tuning

PROGRAM = [sys.executable, str(Path(__file__).with_name("chains_program.py")), "k.spv"]


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "k.spv").write_bytes(compiled(f"layout(local_size_x = 1) in;\n{CHAINS}"))
    shell = Shell(tmp_path)
    shell.environment["LP_NUM_THREADS"] = "1"
    return shell


@pytest.mark.quiet
def test_a_programs_winner_is_applied_and_gives_the_same_outputs(shell):
    options = ["--spec", "STEPS=8", "--workgroup", "32", "--floor", "30", "-o", "k.vktune", "--json"]
    tuned = shell.vkpulse("tune", *options, "--", *PROGRAM)
    assert tuned.returncode == 0, tuned.stderr
    result = json.loads(tuned.stdout)
    [kernel] = result["kernels"]
    assert (result["schema"], kernel["name"], kernel["tried"], kernel["rejected"]) == (1, "chains", 1, 0)
    assert (len(kernel["searched_on"]), len(kernel["unseen"])) == (2, 2)
    best = kernel["best"]
    assert (best["constants"], best["workgroup_size"], best["verdict"]) == ({"STEPS": 8}, [32, 1, 1], "faster"), kernel
    saved = sum(each["share"] * (1 - each["ratio"]) for each in best["shapes"])
    assert 0.5 < result["program"]["gain"] == pytest.approx(saved)
    [winner] = read_tuning(shell.folder / "k.vktune").winners
    assert sorted((each.groups[0], each.tuned_groups[0]) for each in winner.shapes) == [(128, 4), (256, 8)]

    applied = shell.vkpulse("run", "--tuned", "k.vktune", "--", *PROGRAM)
    assert (applied.returncode, applied.stdout) == (0, shell.run(*PROGRAM).stdout), applied.stderr
    assert "chains" in applied.stderr
    assert not list(shell.temporary.iterdir())


@pytest.mark.quiet
def test_given_nothing_it_proposes_settings_and_says_what_to_put_in_the_source(shell):
    (shell.folder / "k.comp").write_text(glsl(f"layout(local_size_x = 1) in;\n{CHAINS}".replace("1024", "50000")))
    options = ["--buffer", "0=32:zeros", "--floor", "30", "-o", "k.vktune"]
    tuned = shell.vkpulse("tune", "k.comp", *options)
    assert tuned.returncode == 0, tuned.stderr
    check_screen(tuned.stdout)
    assert re.match(r"k.comp can take [\d.]+% less time", tuned.stdout)
    assert re.search(r"workgroup size [48], was 1\n", tuned.stdout)
    assert "The space has 4: workgroup_x 1/2/4/8." in " ".join(tuned.stdout.split())
    assert tuned.stdout.endswith("Next: vkpulse run --tuned k.vktune -- APP\n")


def test_a_search_without_a_winner_keeps_an_earlier_tuning(shell):
    (shell.folder / "k.comp").write_text(glsl(NOTHING_TO_WIN))
    options = ["tune", "k.comp", "--spec", "UNUSED=1,2", "--floor", "90", "--time", "1", "-o", "k.vktune"]
    assert shell.vkpulse(*options).returncode == 0
    written = (shell.folder / "k.vktune").stat().st_ino
    assert "k.vktune is kept as it was" in shell.vkpulse(*options).stderr
    assert (shell.folder / "k.vktune").stat().st_ino == written


def test_another_kind_of_file_is_kept_and_no_program_runs(shell):
    assert "k.spv" in error_line(shell.vkpulse("tune", "-o", "k.spv", "--", "touch", "ran"))
    assert not (shell.folder / "ran").exists()
