"""A real Qt Quick scene with planted faults, as docs/guides/qt.md describes them."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.running import Profile, vkpulse


@pytest.fixture
def scene(system_runner, tmp_path):
    if not (find_spec("PySide6") and shutil.which("xvfb-run")):
        pytest.skip("PySide6 or xvfb-run is not installed; tools/test installs them where there is a wheel")

    def profile(fault, frames, option="--geometry", *more):
        command = ("xvfb-run", "-a", sys.executable, Path(__file__).with_name("qt_scene.py"), fault, str(frames))
        trace = tmp_path / f"{fault}.vkp"
        outcome = vkpulse("run", option, *more, "-o", trace, "--", *command, environment=system_runner.environment())
        assert outcome.status == 0, outcome.output
        return Profile(outcome.status, outcome.output, trace).report

    return profile


@pytest.mark.quiet
def test_painted_item_is_limited_by_the_cpu_and_uploads(scene):
    frames = scene("painted", 20)["frames"]
    assert (frames["bound"], frames["paced"]) == ("cpu", False)
    assert frames["upload_bytes"]["median"] // 1024**2 == 4
    assert frames["offscreen_passes"]["worst"] == 0
    assert frames["threads"][0]["marks_frames"]
    assert "QQuickPaintedItem" in " ".join(frames["advice"])


@pytest.mark.quiet
def test_layers_are_offscreen_passes(scene, system_runner):
    layered, plain = scene("layers", 15), scene("plain", 15)
    assert [report["frames"]["offscreen_passes"]["median"] for report in (layered, plain)] == [6, 0]
    fragments = [report["geometry"]["frame"]["fragments_per_pixel"] for report in (layered, plain)]
    assert fragments[0] > 10 * fragments[1] > 0
    if system_runner.is_lavapipe:
        assert layered["frames"]["bound"] == "gpu"
        assert "layer.enabled" in " ".join(layered["frames"]["advice"])


@pytest.mark.quiet
def test_script_holds_up_the_main_thread(scene):
    frames = scene("script", 20)["frames"]
    assert (frames["bound"], frames["paced"], frames["threads"][0]["is_main"]) == ("cpu", False, True)


@pytest.mark.quiet
def test_costly_effect_is_named_in_the_first_sentence(scene, system_runner):
    report = scene("effect", 15, "--draws")
    items = {kernel["id"]: kernel["drawn"]["item"] for kernel in report["kernels"] if kernel["drawn"]}
    assert set(items.values()) == {"rectangle", "image", "text", "shader effect"}
    if system_runner.is_lavapipe:
        assert "Qt Quick shader effect" in report["frames"]["finding"].partition(". ")[0]
        assert items[report["frames"]["pipeline"]] == "shader effect"


def test_its_name_chooses_the_effect_for_lines_beside_draws(scene):
    report = scene("effect", 3, "--draws", "--lines", "Qt Quick shader effect", "--nth", "1")
    (effect,) = (kernel for kernel in report["kernels"] if kernel["functions"])
    assert (effect["name"], effect["count"] > 0) == ("Qt Quick shader effect", True)
    assert [loop["iterations"] for loop in effect["loops"]] == [400 * 200 * 120]


@pytest.mark.quiet
def test_costly_layers_are_named_as_layers(scene, system_runner):
    report = scene("layers", 10, "--draws")
    assert "layer" in {kernel["drawn"]["item"] for kernel in report["kernels"] if kernel["drawn"]}
    if system_runner.is_lavapipe:
        assert " layer" in report["frames"]["finding"]


def test_each_clip_is_a_draw(scene):
    assert scene("clips", 6)["frames"]["draws"]["median"] == 300


@pytest.mark.quiet
def test_blinking_cursor_is_idle(scene):
    assert scene("blinking", 6)["frames"]["idle"]
