"""Third-party programs under `vkpulse run`: exact counts, every execution timed, and the same output."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from cli.shell import Shell
from support.screen import check_screen


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def python_program(package):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed; tools/test installs it where it has a wheel")
    return sys.executable, Path(__file__).with_name(f"{package}_program.py")


def profile(shell, *command):
    bare = shell.run(*command)
    assert bare.returncode == 0, bare.stderr
    profiled = shell.vkpulse("run", "--timing", "each", "-o", "t.vkp", "--", *command)
    assert (profiled.returncode, profiled.stdout) == (0, bare.stdout), profiled.stderr
    check_screen(shell.vkpulse("report", "t.vkp").stdout)
    report = shell.report("t.vkp")
    assert report["complete"]
    assert [kernel["name"] for kernel in report["kernels"] if kernel["timed"] != kernel["count"]] == []
    return report


def counts(report, kind):
    return [(kernel["name"], kernel["count"]) for kernel in report["kernels"] if kernel["kind"] == kind]


def totals(report):
    dispatches, passes = (sum(count for _, count in counts(report, kind)) for kind in ("dispatch", "pass"))
    return {"dispatches": dispatches, "passes": passes, "draws": report["draws"], "submits": report["submits"]}


def test_wgpu(shell):
    report = profile(shell, *python_program("wgpu"))
    assert totals(report) == {"dispatches": 9, "passes": 1, "draws": 1, "submits": 3}
    assert dict(counts(report, "dispatch")) == {"stir": 8, "choose_grid": 1}


def test_wgpus_own_bound_on_a_loop_adds_no_iteration(shell):
    probed = shell.vkpulse("run", "--lines", "stir", "-o", "t.vkp", "--", *python_program("wgpu"))
    assert probed.returncode == 0, probed.stderr
    (kernel,) = shell.report("t.vkp", "--kernel", "stir")["kernels"]
    assert [loop["iterations"] / loop["entries"] for loop in kernel["loops"]] == [50]
    assert "InstanceFlags::DEBUG" in " ".join(kernel["probes"]["notes"])


def test_ncnn(shell):
    report = profile(shell, *python_program("ncnn"))
    assert totals(report) == {"dispatches": 39, "passes": 0, "draws": 0, "submits": 5}
    names = " ".join(name for name, _ in counts(report, "dispatch"))
    assert [
        word for word in ("convolution_3x3", "pooling", "dot_product(weight, bias)", "max_reduce") if word not in names
    ] == []
    assert len(shell.report("t.vkp", "--kernel", "weight+dilation")["kernels"]) == 2


def test_an_unedited_ncnn_shader_replaces_itself_after_export_and_spirv_cross(shell):
    ncnn = python_program("ncnn")
    recorded = shell.vkpulse("run", "-o", "t.vkp", "--", *ncnn)
    assert shell.vkpulse("export", "t.vkp", "--kernel", "pooling", "-o", "pooling.spv").returncode == 0
    assert shell.run("spirv-cross", "-V", "pooling.spv", "--output", "edited.comp").returncode == 0
    replaced = shell.vkpulse("run", "--replace", "pooling=edited.comp", "-o", "r.vkp", "--", *ncnn)
    assert (replaced.returncode, replaced.stdout.split()[0]) == (0, recorded.stdout.split()[0]), replaced.stderr
    assert "the original's default" not in replaced.stderr
    assert shell.report("r.vkp")["replacements"]


def test_vkcube(shell):
    if not (shutil.which("vkcube") and shutil.which("xvfb-run")):
        pytest.skip("vkcube or xvfb-run is not installed; tools/test installs them")
    report = profile(shell, "xvfb-run", "--auto-servernum", "vkcube", "--c", "30")
    assert totals(report) == {"dispatches": 0, "passes": 30, "draws": 30, "submits": 31}
