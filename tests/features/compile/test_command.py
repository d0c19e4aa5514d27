"""`vkpulse compile`, as a user runs it."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from cli.shell import ONE_DISPATCH, error_line
from support.slow_shaders import SHADERS
from vkpulse.children.running import Outcome
from vkpulse.features.compile.results import Comparison, Trial
from vkpulse.features.compile.tools import count_instructions

SMALL = SHADERS / "pressure.comp"


def investigate(shell, *arguments, status=0, **options):
    result = shell.vkpulse("compile", "--json", *arguments, **options)
    assert result.returncode == status, result.stderr
    found = json.loads(result.stdout)
    return found | {"named": {stage["name"]: stage for stage in found["stages"]}}


def path_with(shell, *programs, **scripts):
    """A PATH with only these programs, and with stand-ins that inject a fault."""
    (folder := shell.folder / "bin").mkdir()
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    for name, script in scripts.items():
        (path := folder / name.replace("_", "-")).write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return {"PATH": str(folder)}


def test_an_ordinary_shader_has_every_stage_and_pass_and_no_finding(shell):
    found = investigate(shell, SMALL)
    names = ["front end", "driver", "spirv-opt -O", "driver after -O", "spirv-opt -Os", "driver after -Os"]
    assert [(stage["name"], stage["timed_out"], stage["ending"]) for stage in found["stages"]] == [
        (name, False, "done") for name in names
    ]
    assert all(stage["ns"] > 0 and stage["peak_memory"] > 1e6 for stage in found["stages"] + found["passes"])
    assert "inline-entry-points-exhaustive" in [each["name"] for each in found["passes"]]
    assert (found["findings"], found["statistics"], found["complete"]) == ([], {}, True)
    assert not any(shell.temporary.iterdir())

    subprocess.run(["glslc", "--target-env=vulkan1.1", SMALL, "-o", "a.spv"], cwd=shell.folder, check=True)
    optimised = subprocess.run(
        ["spirv-opt", "-O", "a.spv", "-o", "-"], cwd=shell.folder, capture_output=True, check=True
    )
    counts = {found["passes"][-1]["instructions"], found["named"]["spirv-opt -O"]["instructions"]}
    assert counts == {count_instructions(optimised.stdout)}


@pytest.mark.quiet
def test_confirm_measures_the_saving_when_the_driver_never_finishes(shell):
    path = path_with(shell, "glslc")
    result = shell.vkpulse("compile", SHADERS / "waves.vert", "-DWAVES=1000", "--confirm", "--timeout", "5", env=path)
    assert result.returncode == 0, result.stderr
    text = " ".join(result.stdout.split())
    assert re.search(r"1\. swell, \S+waves.vert:14 .* The slowest stage is the driver: over 5 s", text)
    assert re.search(r"Without unrolling the loop at line 14: [\d.]+ m?s instead of over 5 s\.", text)
    assert "spirv-opt is not on PATH. Install it (Debian: apt-get install spirv-tools)" in text


@pytest.mark.parametrize(
    ("before", "after", "confirms"),
    [
        (("done", 10), ("done", 5), True),
        (("done", 10), ("done", 6), False),
        (("timed_out", 10), ("done", 6), None),
        (("timed_out", 10), ("timed_out", 1), None),
        (("done", 10), ("crashed", 1), None),
    ],
)
def test_a_trial_confirms_only_what_it_can_tell(before, after, confirms):
    comparison = Comparison("driver", *(Outcome(ending, ns, ns) for ending, ns in (before, after)))
    assert Trial((0,), [comparison]).confirms is confirms


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_findings_come_before_the_slow_stage_and_an_interrupt_keeps_what_is_known(shell, number):
    with shell.start_vkpulse("compile", SHADERS / "filter.comp", "--spec", "RADIUS=30", "--timeout", "600") as process:
        assert any(line.startswith("1. bilateral") for line in process.stdout)
        process.send_signal(number)
        assert "It was interrupted" in process.stdout.read()
        assert process.wait() == 128 + number
    assert not any(shell.temporary.iterdir())


@pytest.mark.quiet
def test_perf_names_the_drivers_library(shell):
    probe = ["perf", "record", "-e", "cpu-clock:u", "-o", os.devnull, "true"]
    if not shutil.which("perf") or shell.run(*probe).returncode:
        pytest.skip("perf does not work here")
    found = investigate(
        shell, SHADERS / "waves.vert", "-DWAVES=1000", "--timeout", "5", env=path_with(shell, "glslc", "perf")
    )
    assert found["named"]["driver"]["timed_out"]
    assert re.search("LLVM|lvp", found["hottest"][0]["library"])


def test_stages_that_crash_or_outgrow_their_memory_are_results(shell):
    path = path_with(shell, "glslc", spirv_opt="kill -SEGV $$")
    found = investigate(shell, SHADERS / "filter.comp", "--spec", "0=30", "--memory", "120MB", env=path, status=1)
    assert [stage["ending"] for stage in found["stages"]] == ["done", "out_of_memory", "crashed", "crashed"]
    assert found["findings"][0]["function"] == "bilateral"


def test_a_front_end_that_hangs_is_a_result(shell):
    # It hangs only without debug information, as an optimising front end may.
    script = f'case " $* " in *" -g "*) exec {shutil.which("glslc")} "$@";; esac; sleep 600'
    path = path_with(shell, "sleep", glslc=script)
    found = investigate(shell, SMALL, "--timeout", "0.2", env=path)
    assert [(stage["name"], stage["timed_out"]) for stage in found["stages"]] == [("front end", True)]


def test_amd_and_isa_give_registers_and_assembly(shell):
    found = investigate(shell, SMALL, "--amd", "navi21", "--isa", "--spec", "LIVE=20", env=path_with(shell, "glslc"))
    assert "NAVI21" in found["named"]["driver"]["tool"]
    assert 80 < found["statistics"]["VGPRs"] <= 96
    assert "s_endpgm" in found["executables"][0]["assembly"]


def test_without_a_driver_the_other_stages_are_still_timed(shell):
    env = path_with(shell, "glslc") | {"VK_ICD_FILENAMES": "/no/driver.json"}
    found = investigate(shell, SMALL, env=env)
    assert list(found["named"]) == ["front end"]
    assert "no Vulkan driver has a device" in found["notes"][0]


@pytest.mark.parametrize(("radius", "rounds"), [("20", 41), ("020", 41), ("0x14", 41), ("20u", 41), ("1k", 2049)])
def test_a_specialization_value_is_written_as_for_bench(shell, radius, rounds):
    found = investigate(shell, SHADERS / "filter.comp", "--predict-only", "--spec", f"RADIUS={radius}")
    assert f"unrolls {rounds:,} times" in found["findings"][0]["cause"]


def test_includes_defines_and_own_flags_reach_the_compiler_and_findings_name_the_included_file(shell):
    (shell.folder / "lib").mkdir()
    (shell.folder / "lib/sum.glsl").write_text(
        "float sum() {\n  float s = 0;\n  [[unroll]] for (int i = 0; i < A * B; ++i) s += sin(v[i]);\n  return s;\n}\n"
    )
    (shell.folder / "top.comp").write_text(
        "#version 450\n#extension GL_EXT_control_flow_attributes : require\n"
        'layout(binding = 0) buffer Data { float v[]; };\n#include "sum.glsl"\nvoid main() { v[0] = sum(); }\n'
    )
    found = investigate(shell, "top.comp", "--predict-only", "-I", "lib", "-DA=50", "--", "-O", "-DB=60")
    (finding,) = found["findings"]
    assert (finding["function"], finding["file"], finding["line"]) == ("sum", "lib/sum.glsl", 3)
    assert "3,000 times" in finding["cause"]


def test_a_kernel_comes_from_a_trace(shell):
    assert shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH).returncode == 0
    found = investigate(shell, "t.vkp", "--kernel", "pro*", env=path_with(shell))
    assert (found["shader"], found["named"]["driver"]["ending"]) == ("probe", "done")
    assert investigate(shell, "t.vkp", "--predict-only")["shader"] == "probe"
    assert "The nearest are: probe" in error_line(shell.vkpulse("compile", "t.vkp", "--kernel", "probes"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.comp"], 1, "cannot read missing.comp"),
        (["typo.comp"], 1, "typo.comp:2: error: 'oops' : undeclared identifier"),
        (["cut.spv"], 1, "damaged"),
        (["cut.spv", "--stage", "vertex"], 2, "as a compute shader"),
        ([SMALL, "--spec", "SIZE=1"], 2, "It has: 0 LIVE, 1 TILE"),
        ([SMALL, "--entry", "start"], 2, "no entry point 'start'"),
        ([SMALL, "--compiler", "dxc"], 2, "which dxc cannot compile"),
        ([SMALL, "--device", "voodoo"], 1, "no device matches 'voodoo'. Pick one of: 0 (llvmpipe"),
        ([SMALL, "--spec", "LIVE=1.5"], 2, "Give an integer"),
        ([SMALL, "--timeout", "nan"], 2, "out of range"),
        ([SMALL, "--memory", "lots"], 2, "like 500MB"),
        ([SMALL, SMALL], 2, "one shader too many"),
        ([SMALL, "--amd", "voodoo2"], 1, "cannot compile for 'voodoo2'"),
    ],
)
def test_bad_input_gets_one_line(shell, arguments, status, message):
    (shell.folder / "typo.comp").write_text("#version 450\nvoid main() { oops; }\n")
    subprocess.run(["glslc", SMALL, "-o", "cut.spv"], cwd=shell.folder, check=True)
    os.truncate(shell.folder / "cut.spv", 2000)
    assert message in error_line(shell.vkpulse("compile", *arguments), status)


def test_a_missing_compiler_is_named_with_its_install_command(shell):
    assert "apt-get install glslang-tools" in error_line(shell.vkpulse("compile", SMALL, env=path_with(shell)))
