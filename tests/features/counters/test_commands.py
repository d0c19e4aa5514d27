"""`explain`, `run`, `top` and `doctor` under the mimic, whose levels are in device.cpp."""

import json
import tempfile

import pytest

import vkpulse
from cli.shell import ONE_DISPATCH, ONE_DISPATCH_LINE, Shell, error_line
from features.counters.mimic import mimicking_variables
from live.test_top import top
from support.programs import build_programs

ADDING = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { float data[]; };
void main() { data[gl_GlobalInvocationID.x] += 1; }
"""
MEAN = {
    "read_bytes_per_second": 1e9,
    "written_bytes_per_second": 0.25e9,
    "dram": 0.6,
    "issue": 0.3,
    "warp_slots": 0,
    "tensor": 0.05,
}


@pytest.fixture(scope="module")
def mimic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimic")
    return mimicking_variables(folder) | {"XDG_CACHE_HOME": str(folder)}


@pytest.fixture
def shell(tmp_path, mimic):
    shell = Shell(tmp_path)
    shell.environment |= mimic
    return shell


def explained(shell, **variables):
    (shell.folder / "adding.comp").write_text(ADDING)
    result = shell.vkpulse("explain", "adding.comp", "--groups", "16", "--json", env=variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_explain_gives_the_counters_of_one_dispatch(shell):
    """The first pass is all that a busy machine is sure to have time for. Its first attempt loses samples."""
    found = explained(shell, MIMIC_FAULT="overflow")
    expected = {"DRAM read": 100_000, "DRAM written": 25_000, "L1 sectors": 4000, "L1 hit rate": 75}
    assert found["counters"].items() >= expected.items()
    assert (found["counters"]["L2 sectors"], found["counter_units"]["L2 hit rate"]) == (3000, "%")
    assert found["counter_units"]["DRAM read"] == "bytes"
    assert found["notes"][-1].startswith("This GPU cannot sample why warps wait")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("other-work", "other work is using the GPU"), ("crash", "CUPTI crashed (status -6).")],
)
def test_explain_stands_without_them(shell, fault, cause):
    found = explained(shell, MIMIC_FAULT=fault)
    assert (found["counters"], found["bytes_requested"]) == (None, 8192)
    assert found["notes"][-1].startswith(f"No hardware counters: {cause}")


@pytest.mark.parametrize(
    ("chip", "fault", "lacking"),
    [("GH100", "overflow", {}), ("TU104", "failing-later", {"dram": None, "tensor": None})],
)
def test_run_puts_them_into_the_report_and_the_trace(shell, chip, fault, lacking):
    program = [build_programs().scenarios, "frames", "timer", "queue", "8"]
    variables = {"MIMIC_CHIP": chip, "MIMIC_FAULT": fault}
    result = shell.vkpulse("run", "--counters", "-o", "t.vkp", "--", *program, env=variables)
    assert (result.returncode, "vkpulse: " in result.stderr) == (0, False), result.stderr
    assert ["mean", "1.00", "GB/s", "250", "MB/s"] in [line.split()[:5] for line in result.stderr.splitlines()]
    report = shell.report("t.vkp")
    assert report["complete"]
    assert report["devices"][0]["counters"]["mean"] == MEAN | lacking


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"MIMIC_FAULT": "denied"}, "NVreg_RestrictProfilingToAdminUsers=0"),
        ({"MIMIC_FAULT": "old-driver"}, "Install the driver 580 or newer."),
        ({"MIMIC_FAULT": "crash"}, "CUPTI crashed"),
        ({"MIMIC_FAULT": "other-gpu"}, "Name its GPU in CUDA_VISIBLE_DEVICES."),
    ],
)
def test_run_goes_on_without_them(shell, variables, remedy):
    result = shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH, env=variables | {"VKPULSE_COUNTERS": "1"})
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("vkpulse: "))
    assert line.startswith("vkpulse: no hardware counters: ")
    assert remedy in line
    assert (result.returncode, shell.dispatches("t.vkp")) == (0, 1)


def test_run_says_so_if_the_work_begins_after_its_command_has_ended(shell):
    script = f"(until grep -q waiting said; do sleep 0.1; done; {ONE_DISPATCH_LINE}) &"
    shell.run("sh", "-c", '"$@" 2>said', "sh", *shell.vkpulse_command, "run", "--counters", "--", "sh", "-c", script)
    assert "the hardware counters end with the command" in (shell.folder / "said").read_text()


def test_a_script_gets_them(mimic):
    """The program is one for Vulkan 1.0, whose device has no UUID."""
    found = vkpulse.sample_counters(ONE_DISPATCH, environment=mimic)
    assert (found.status, found.counters.mean.dram) == (0, 0.6)


def test_doctor_tries_them_and_names_a_missing_package(shell):
    assert "can sample a GH100." in " ".join(shell.vkpulse("doctor").stdout.split())
    (shell.folder / "nvidia.py").touch()
    said = " ".join(shell.vkpulse("doctor", env={"PYTHONPATH": str(shell.folder)}).stdout.split())
    assert "-m pip install 'nvidia-cuda-cupti==13.0.*'" in said


def test_they_are_refused_beside_probes(shell):
    result = shell.vkpulse("run", "--counters", "--lines", "k", "--", "true")
    assert "--counters needs a run of its own" in error_line(result, 2)


def test_top_shows_them_while_the_program_runs(shell):
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:  # a socket's path must be short
        script = f"{ONE_DISPATCH_LINE}; exec sleep 600"
        with top(shell, "--counters", "--", "sh", "-c", script, XDG_RUNTIME_DIR=runtime) as terminal:
            terminal.wait_for("Counters")
            terminal.press("\x1b[Z")
            terminal.wait_for(r"DRAM use .* 60%")
