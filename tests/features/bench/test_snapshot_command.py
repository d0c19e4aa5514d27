"""`bench` and `export` with a snapshot as a user runs them, and variants that take the driver down."""

import json
import shutil
import sys

import numpy as np
import pytest

from cli.shell import Shell, error_line
from support.snapshots import FORMAT_1, SnapshotBuilder
from vkpulse.errors import VkpulseError
from vkpulse.export.snapshot import export_snapshot
from vkpulse.gpu.snapshot import open_snapshot

# Strikes where the child runs a variant of that name.
FAULT = """import os, sys, time
if "child.serve" in sys.orig_argv[-1]:
    import vulkan
    wait, timed = vulkan.vkWaitForFences, []
    def faulty(*arguments):
        step = sys.modules["vkpulse.gpu.child"].current
        subject = step.subject if step.name == "running" else ""
        if subject == "one of the variants" and not os.path.exists("struck"):
            open("struck", "w").close()
            os.kill(os.getpid(), 11)
        if subject == "hangs.comp":
            time.sleep(1000)
        if subject == "loses.comp":
            raise vulkan.VkErrorDeviceLost
        if subject in ("crashes.comp", "probed.comp, to see where it writes"):
            os.kill(os.getpid(), 11)
        return wait(*arguments)
    vulkan.vkWaitForFences = faulty
"""
COPY = """layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() { y[ID] = x[ID]; }"""


@pytest.fixture
def shell(tmp_path):
    shutil.copy(FORMAT_1, tmp_path / "k.vksnap")
    return Shell(tmp_path)


def test_the_exported_glsl_is_right_and_a_wrong_edit_of_it_sets_the_status(shell):
    assert shell.vkpulse("export", "k.vksnap", "-o", "work/k/").returncode == 0
    folder = shell.folder / "work" / "k"
    assert np.load(folder / "binding_1.after.npy")[:2].tolist() == [102, 204]
    assert np.load(folder / "binding_2_level_1.before.npy").tolist() == [[5]]
    text = (folder / "kernel.comp").read_text()
    assert "const int BIAS = -3;" in text
    assert "// push constant scale = 2.0\n" in text
    (shell.folder / "edit.comp").write_text(text.replace("% 4u", "% 2u"))

    result = shell.vkpulse("bench", "k.vksnap", "work/k/kernel.comp", "edit.comp", "--time", "0.01", "--json")
    found = json.loads(result.stdout)
    assert [(each["name"], each["outputs_match"]) for each in found["variants"]] == [
        ("scale", True),
        ("kernel.comp", True),
        ("edit.comp", False),
    ]
    assert (result.returncode, found["variants"][2]["verdict"], found["self_check"]["matches"]) == (1, "wrong", True)
    assert "32 of 64 values in binding 1 (y), first y[2]: 106.0 against 306.0" in result.stderr
    result = shell.vkpulse("bench", "k.vksnap", "work/k/kernel.comp", "--time", "0.01")
    assert (result.returncode, result.stdout.split(". ")[0]) == (0, "kernel.comp is right on this snapshot")
    assert max(map(len, result.stdout.splitlines())) <= 80

    (folder / "kernel.comp").write_text(text + "// mine")
    assert "may hold your edits" in error_line(shell.vkpulse("export", "k.vksnap", "-o", "work/k"))


def test_without_spirv_cross_the_arrays_are_still_exported(shell):
    line = error_line(shell.vkpulse("export", "k.vksnap", "-o", "k", env={"PATH": str(shell.folder)}))
    assert "but no GLSL: spirv-cross is not on PATH" in line
    assert (shell.folder / "k" / "binding_0.before.npy").exists()


def test_misuse_is_explained(compare, tmp_path):
    with pytest.raises(VkpulseError, match="a snapshot supplies every input"):
        compare(FORMAT_1, values={"scale": 3})
    with pytest.raises(VkpulseError, match="a snapshot is the baseline"):
        compare(tmp_path / "a.comp", FORMAT_1)


def test_a_script_opens_changes_and_benches_a_snapshot(shell):
    script = """import vkpulse
snapshot = vkpulse.open_snapshot("k.vksnap")
result = vkpulse.bench(snapshot.changed({"x": 10}, {"scale": 3}), seconds=0.01)
print(result.best.outputs["y"][1], result.self_check.matches, result.passed)"""
    assert shell.run(sys.executable, "-c", script).stdout.split() == ["232.0", "None", "True"]


def verdicts(shell, write, *shaders, timeout=100):
    (shell.folder / "sitecustomize.py").write_text(FAULT)
    for name in shaders[shaders[0].endswith(".vksnap") :]:
        write(name, COPY)
    options = ("--groups", "1", "--time", "0.01", "--timeout", str(timeout), "--json")
    result = shell.vkpulse("bench", *shaders, *options, env={"PYTHONPATH": str(shell.folder)})
    assert result.returncode == 1, result.stderr
    return {each["name"]: each for each in json.loads(result.stdout)["variants"]}


def test_variants_that_crash_or_lose_the_device_do_not_end_the_others(shell, write):
    found = verdicts(shell, write, "crashes.comp", "a.comp", "loses.comp", "b.comp")
    assert [each["verdict"] for each in found.values()][:3] == ["failed", "baseline", "failed"]
    assert "Segmentation fault" in found["crashes.comp"]["reason"]
    assert "the device was lost while running loses.comp" in found["loses.comp"]["reason"]
    assert (found["loses.comp"]["median_ns"], found["b.comp"]["outputs_match"]) == (None, True)
    assert (shell.folder / "struck").exists()


@pytest.mark.quiet
def test_an_edit_that_hangs_does_not_end_the_others(shell, write):
    x = np.arange(64, dtype="f4")
    SnapshotBuilder().buffer(x).buffer(0 * x, x).save(shell.folder / "k.vksnap", COPY)
    (shell.folder / "struck").touch()
    found = verdicts(shell, write, "k.vksnap", "hangs.comp", "probed.comp", "a.comp", timeout=3)
    assert [each["outputs_match"] for each in found.values()] == [True, None, None, True]
    assert "gave up on running hangs.comp after 3 s" in found["hangs.comp"]["reason"]
    assert "could not be checked where probed.comp writes" in found["probed.comp"]["reason"]


def test_what_spirv_cross_writes_wrongly_is_mended(compare, tmp_path):
    """Both come from llama.cpp's kernels: a shift of a byte, and the copy of an array that a constant sizes."""
    source = """#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(constant_id = 0) const uint N = 2;
        layout(binding = 0) readonly buffer X { uint8_t x[]; };
        layout(binding = 1) writeonly buffer Y { uint y[]; };
        void add(inout uint sums[N][2], uint i) { sums[i][ID % 2] += uint(x[ID] >> i); }
        void main() {
            uint sums[N][2];
            for (uint i = 0; i < N; i++) sums[i][0] = sums[i][1] = 0;
            for (uint i = 0; i < N; i++) add(sums, i);
            y[ID] = sums[N - 1][ID % 2];
        }"""
    x = np.arange(64, dtype="u1")
    builder = SnapshotBuilder().buffer(x).buffer(np.zeros(64, "u4"), x >> 2)
    snapshot = open_snapshot(builder.save(tmp_path / "k.vksnap", source, specialization={0: b"\3\0\0\0"}))
    result = compare(snapshot, export_snapshot(snapshot, tmp_path / "k"), seconds=0.001)
    assert [each.outputs_match for each in result.variants] == [True, True]
