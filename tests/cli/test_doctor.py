import re

import pytest

from vkpulse.features.doctor.installation import Verdict, check_device
from vkpulse.gpu.description import DeviceFacts


def doctor(shell, status=0, **variables):
    """The checks by verdict and subject, with their lines joined."""
    result = shell.vkpulse("doctor", env=variables)
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    checks = [line.split(maxsplit=2) for line in re.sub(r"\n +", " ", result.stdout).splitlines()]
    return {(verdict, subject): text for verdict, subject, text in checks}


@pytest.mark.usefixtures("any_loader")
def test_healthy_machine(shell):
    checks = doctor(shell)
    optional = ("renderdoc", "rgp", "32-bit")
    subjects = [subject for verdict, subject in checks if verdict == "ok" and subject not in optional]
    assert subjects == ["loader", "device", "timestamps", "calibration", "layer", "profiling", "manifests", "streaming"]
    assert "timed a test dispatch" in checks["ok", "profiling"]
    assert "Not installed" in checks["ok", "manifests"]
    assert not list(shell.temporary.iterdir())


def test_missing_driver_has_a_remedy(shell):
    assert "mesa-vulkan-drivers" in doctor(shell, 1, VK_ICD_FILENAMES="absent.json")["FAIL", "driver"]


def test_missing_loader_has_a_remedy(shell):
    for name in ("libvulkan.so.1", "libvulkan.so"):
        (shell.folder / name).write_text("not a library")
    assert "libvulkan1" in doctor(shell, 1, LD_LIBRARY_PATH=str(shell.folder))["FAIL", "loader"]


def test_missing_shader_tools_are_notes(shell):
    checks = doctor(shell, PATH=str(shell.folder))
    assert "glslang-tools" in checks["note", "compiler"]
    assert "spirv-tools" in checks["note", "optimiser"]


def test_manifests_current_then_stale(shell):
    shell.vkpulse("install")
    assert "Installed in" in doctor(shell)["ok", "manifests"]
    for manifest in shell.folder.rglob("VkLayer_vkpulse.json"):
        manifest.write_text(manifest.read_text().replace("libVkLayer", "gone/libVkLayer"))
    assert "vkpulse install" in doctor(shell)["note", "manifests"]


@pytest.mark.parametrize(("bits", "period"), [([0, 0], 1.0), ([64], 0.0), ([64], float("inf"))])
def test_device_without_usable_timestamps(bits, period):
    *_, last = check_device(DeviceFacts("board", "integrated", "1.1.0", period, bits, False))
    assert (last.verdict, last.subject) == (Verdict.NOTE, "timestamps")


def test_device_with_partial_timestamps_and_no_calibration():
    _, timestamps, calibration = check_device(DeviceFacts("card", "discrete", "1.3.0", 1.0, [64, 32, 0], False))
    assert "32 bits, on 2 of 3" in timestamps.finding
    assert calibration.verdict is Verdict.NOTE
