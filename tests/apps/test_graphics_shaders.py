"""`--lines` and `--replace` on the shaders of vkcube and Qt Quick, with validation below."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.checks import assert_unharmed
from support.running import Profile, run, vkpulse


@pytest.fixture
def profiled(system_runner):
    if not shutil.which("xvfb-run"):
        pytest.skip("xvfb-run is not installed; tools/test installs it")

    def profile(command, *options):
        trace, environment = system_runner.new_trace(), system_runner.environment(validate=True)
        outcome = vkpulse("run", "-o", trace, *options, "--", "xvfb-run", "-a", *command, environment=environment)
        return Profile(outcome.status, outcome.output, trace)

    return profile


def pipelines(profile):
    return [kernel for kernel in profile.report["kernels"] if kernel["kind"] == "draw"]


def decompiled(profile, kernel, path):
    exported = vkpulse("export", profile.trace, "--kernel", kernel["id"], "-o", path)
    assert exported.status == 0, exported.output
    return path


def test_vkcube(profiled, tmp_path):
    if not shutil.which("vkcube"):
        pytest.skip("vkcube is not installed; tools/test installs it")
    cube = "vkcube", "--c", "6", "--width", "64", "--height", "64"
    probed = profiled(cube, "--lines", "*", "--stage", "vertex")
    assert (probed.status, probed.complaints) == (0, set()), probed.output
    (kernel,) = pipelines(probed)
    assert (kernel["probes"]["invocations"], kernel["probes"]["render_area"]) == (36, [64, 64])
    assert f"--replace {kernel['id'][:8]}=edited.vert" in probed.output
    code = tmp_path / "cube.spv"
    assert vkpulse("export", probed.trace, "--kernel", kernel["id"], "--stage", "vertex", "-o", code).status == 0
    assert b"gl_Position" in code.read_bytes()

    edit = decompiled(probed, kernel, tmp_path / "same.frag")
    replaced = profiled(cube, "--replace", f"{kernel['id']}={edit}")
    assert (replaced.status, replaced.complaints) == (0, set()), replaced.output
    assert [each["check"] for each in replaced.report["replacements"]] == ["passed"]

    edit.write_text(edited := f"{edit.read_text()}// an edit")
    again = vkpulse("export", probed.trace, "--kernel", kernel["id"], "-o", edit)
    assert (again.status, "may hold your edits" in again.output, edit.read_text()) == (1, True, edited)


def test_qt_quick(profiled, system_runner, tmp_path):
    if not find_spec("PySide6"):
        pytest.skip("PySide6 is not installed; tools/test installs it where it has a wheel")
    scene = sys.executable, Path(__file__).with_name("qt_program.py")
    bare = run(["xvfb-run", "-a", *scene], system_runner.environment(validate=True))
    assert_unharmed(probed := profiled(scene, "--lines", "*"), bare)
    assert [kernel["untouched_because"] for kernel in pipelines(probed) if kernel["untouched_because"]] == []
    background = max(pipelines(probed), key=lambda kernel: kernel["probes"]["invocations"])
    assert background["probes"]["invocations"] >= 96 * 96

    edit = decompiled(probed, background, tmp_path / "moved.vert")
    start, _, end = edit.read_text().rpartition("}")
    edit.write_text(f"{start}gl_Position.x += 0.1; }}{end}")
    replaced = profiled(scene, "--replace", f"{background['id']}={edit}", "--apply")
    assert (replaced.status, replaced.checksums) == (1, bare.checksums), replaced.output
    assert replaced.complaints <= bare.complaints
    assert {(each["verdict"], each["applied"]) for each in replaced.report["replacements"]} == {("wrong", 0)}
