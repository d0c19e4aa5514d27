"""Programs with a planted bottleneck, on real drivers."""

import shutil

import pytest

from support.running import Profile, vkpulse
from target.live import Processes, finish, report_of, saved, until
from vkpulse.target.feed import Feed

MS = 1_000_000
BY_LABEL = {"VKPULSE_FRAME_LABEL": "frame *"}


def frames_of(runner, scenario, timing="auto", faults=()):
    profile = runner.profile(f"frames {scenario}", timing, faults=faults, variables=BY_LABEL)
    assert profile.status == 0, profile.output
    return profile.report["frames"]


@pytest.mark.quiet
@pytest.mark.parametrize("faults", [(), ("no-timestamps", "no-calibration")], ids=["timestamps", "none"])
@pytest.mark.parametrize(("planted", "bound"), [("cpu", "cpu"), ("gpu", "gpu"), ("polled-gpu", "gpu")])
def test_verdict(system_runner, planted, bound, faults):
    frames = frames_of(system_runner, f"{planted} insert 12", faults=faults)
    assert (frames["count"], frames["bound"], frames["paced"]) == (12, bound, False)
    assert frames["basis"] == ("submits" if faults else "timestamps")
    assert any("Without GPU timestamps" in sentence for sentence in frames["advice"]) == bool(faults)


@pytest.mark.parametrize(
    ("mark", "source"),
    [("begin", "label"), ("insert", "label"), ("queue", "label"), ("usual", "label"), ("boundary", "boundary")],
)
def test_each_kind_of_mark(runner, mark, source):
    scenario, labelled = f"frames cpu {mark} 5", mark not in ("usual", "boundary")
    profile = runner.profile(scenario, "each", validate=labelled, variables=BY_LABEL if labelled else {})
    frames = profile.report["frames"]
    assert (profile.status, profile.complaints) == (0, set()), profile.output
    assert (frames["count"], frames["source"], frames["upload_bytes"]["worst"]) == (5, source, 256)
    assert frames["thread_cpu_ns"]["median"] >= 20 * MS
    assert frames["offscreen_passes"] is None


def test_labels_mark_nothing_unless_asked(system_runner):
    assert system_runner.profile("frames cpu begin 3", "auto").report["frames"] is None


@pytest.mark.quiet
def test_idle_program_is_not_slow(system_runner):
    frames = frames_of(system_runner, "idle insert 4")
    assert (frames["idle"], frames["bound"]) == (True, None)


@pytest.mark.quiet
def test_worst_frame_shows_its_compile_and_upload(system_runner):
    worst = frames_of(system_runner, "hitch queue 12", "barriers")["worst"]
    hitch = next(frame for frame in worst if frame["number"] == 6)
    differences = {difference["what"]: difference["value"] for difference in hitch["differences"]}
    assert differences["upload_bytes"] == 4_000_000
    assert differences.keys() >= {"compiling_ns", "cpu_ns"}


@pytest.mark.quiet
def test_work_on_another_thread_is_found(system_runner):
    frames = frames_of(system_runner, "thread insert 25")
    assert (frames["bound"], frames["paced"], frames["threads"][0]["name"]) == ("cpu", False, "layout")
    assert frames["cpu_ns"]["median"] > 10 * MS > frames["thread_cpu_ns"]["median"]


@pytest.mark.quiet
def test_run_takes_the_label(system_runner):
    command = system_runner.command("frames cpu begin 5")
    outcome = vkpulse("run", "--frame-label", "frame*", "--", *command, environment=system_runner.environment())
    assert "fps, limited by the CPU" in outcome.output


@pytest.mark.quiet
def test_late_controller_and_recorder_get_frames_threads_and_memory(system_runner):
    with Processes(system_runner) as processes:
        processes.start(system_runner.command("frames cpu insert 100000"), **BY_LABEL)
        with Feed(processes.endpoint) as feed:
            until(lambda: (held := feed.recent(60).frames) and len(held.marks.time) > 10 and held.threads.name, feed)
            watched = saved(feed, processes.folder)
        finish(
            processes.vkpulse(
                "record", "--connect", processes.endpoint, "-o", processes.folder / "t.vkp", "--duration", 2
            )
        )
        for report in watched, report_of(processes.folder / "t.vkp"):
            assert (report["frames"]["bound"], report["frames"]["threads"][0]["is_main"]) == ("cpu", True)
            assert sum(heap["used_bytes"] for heap in report["devices"][0]["memory"]) >= 8_000_000


@pytest.mark.quiet
def test_window_that_waits_for_a_display(system_runner, tmp_path):
    if not (shutil.which("vkcube") and shutil.which("xvfb-run")):
        pytest.skip("vkcube or xvfb-run is not installed; tools/test installs them")
    cube = ("vkcube", "--c", "60", "--width", "32", "--height", "32")
    environment = system_runner.environment(faults=["vsync"])
    outcome = vkpulse(
        "run", "--geometry", "-o", tmp_path / "t.vkp", "--", "xvfb-run", "-a", *cube, environment=environment
    )
    report = Profile(outcome.status, outcome.output, tmp_path / "t.vkp").report
    frames, drawn = report["frames"], report["geometry"]["frame"]
    assert (frames["count"], frames["bound"], frames["extent"]) == (60, "display", [32, 32])
    assert frames["offscreen_passes"]["worst"] == 0
    assert (drawn["draws"], drawn["vertices"], drawn["primitives"], drawn["bytes_per_vertex"]) == (1, 36, 12, None)
