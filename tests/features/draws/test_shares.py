"""How passes divide, on a simulated GPU where the truth is known; and where the parts appear."""

import csv
import random
from dataclasses import replace

import msgspec
import pytest

from features.draws.scene import MS, PLANTED, US, Scene
from support.screen import check_screen
from support.synthetic import ORIGIN, report_of, screen_of, text_of
from vkpulse.errors import VkpulseError
from vkpulse.export import export
from vkpulse.features.diff.findings import compare_runs
from vkpulse.features.diff.runs import run_of
from vkpulse.features.profile.analysis import analyse
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.live.analysis.figures import browse
from vkpulse.trace import open_trace
from vkpulse.trace.tables import PRESENT

LITTLE = 2_000_000
SHARES = {"sky": 0.08, "trees": 0.24, "water": 0.48, "scene": 0.2}


def column(report, key):
    return {name: kernel[key] for name, kernel in report["named"].items()}


@pytest.mark.parametrize("every", [1, 10])
def test_shares_add_up_and_the_pass_keeps_the_rest(every):
    report = report_of(Scene().frames(100, every=every))
    assert column(report, "share") == pytest.approx(SHARES)
    assert column(report, "count") == {"sky": 1000, "trees": 1000, "water": 1000, "scene": 100}
    assert column(report, "median_ns") == {"sky": 10 * US, "trees": 30 * US, "water": 60 * US, "scene": 250 * US}
    water, scene = report["named"]["water"], report["named"]["scene"]
    assert (water["timed"], water["estimated"], water["drawn"]["method"]) == (1000 // every, every > 1, "timestamps")
    assert sum(column(report, "total_ns").values()) == pytest.approx(scene["whole_pass"]["total_ns"], abs=2)
    assert (water["drawn"]["overdraw"], water["drawn"]["passes"]) == (6, [scene["id"]])
    assert report["warnings"] == []


def test_samples_stand_for_the_frames_around_them():
    """Start-up is timed in full, and is unlike the rest."""
    scene = (
        Scene(rest=0, queries=0).frames(100, {"sky": MS, "water": 0}).frames(900, {"sky": 0, "water": MS}, every=100)
    )
    assert report_of(scene)["named"]["water"]["share"] == pytest.approx(0.9)
    late = report_of(scene, start="5s")
    assert (late["named"]["water"]["share"], late["named"]["water"]["count"]) == (1, 5000)


def test_intervals_hold_the_truth():
    held = 0
    for seed in range(40):
        scene, chance = Scene(rest=0, queries=0), random.Random(seed)
        waters = [round(chance.uniform(0.2, 0.8) * MS) for _ in range(120)]
        for index, water in enumerate(waters):
            scene.frame({"sky": MS - water, "water": water}, sampled=index % 10 == 0)
        low, high = report_of(scene)["named"]["water"]["share_interval"]
        held += low <= sum(waters) / (120 * MS) <= high < low + 0.4
    assert held >= 34


def test_scenes_in_which_a_pipeline_does_not_draw_leave_its_interval_narrow():
    scene = Scene(rest=0, queries=0).frames(100, {"menu": MS}, every=10).frames(100, every=10)
    water = report_of(scene)["named"]["water"]
    assert water["share_interval"] == pytest.approx([0.3, 0.3], abs=0.01)


def test_first_draws_of_a_pipeline_are_warm_up():
    scene = Scene().frames(1, PLANTED | {"sky": 500 * MS})
    scene.now += 600 * MS
    report = report_of(scene.frames(50, every=5))
    assert column(report, "steady_share") == pytest.approx(SHARES)
    sky = report["named"]["sky"]
    assert (sky["first_ns"], sky["worst_ns"]) == (50 * MS, 10 * US)
    assert sky["total_ns"] == pytest.approx(505 * MS, rel=0.001)


def test_time_of_a_pipeline_without_a_sample_is_not_given_to_others():
    scene = Scene(rest=0, queries=0).frames(10, {"sky": MS})
    scene.frame({"sky": MS, "flash": 9 * MS}, sampled=False)
    report = report_of(scene)
    assert column(report, "total_ns") == {"sky": 10 * MS, "scene": 10 * MS, "flash": None}
    assert ["1 pipeline" in warning for warning in report["warnings"]] == [True]


@pytest.mark.parametrize(("flash", "advice"), [(0, "load, clear, resolve"), (50 * MS, "No sample caught")])
def test_draws_without_a_sample_are_not_called_loading_and_storing(flash, advice):
    scene = Scene(rest=MS, queries=0).frames(10, {"sky": 100 * US})
    scene.frame({"flash": flash}, sampled=False)
    assert report_of(scene)["named"]["scene"]["whole_pass"]["undivided_ns"] == MS + flash
    assert advice in " ".join(screen_of(scene).split())


def test_verdict_on_frames_names_the_pipeline_that_leads_the_table():
    """The last scene is new, so all before it looks like start-up."""
    scene = Scene(rest=0, queries=0)
    for name, count in (("sky", 100), ("water", 30)):
        scene.use_pass(f"{name} pass")
        for _ in range(count):
            scene.frame({name: 9900 * US})
            scene.add("Frame", time=ORIGIN + scene.now - 20, device=1, source=PRESENT, width=40, height=25)
    assert "most of all by sky" in " ".join(screen_of(scene).split())


def test_pass_without_a_sample_leaves_the_counts_from_the_others():
    scene = Scene().frames(10)
    scene.use_pass("preview")
    scene.frame({"water": MS}, sampled=False)
    drawn = report_of(scene)["named"]["water"]["drawn"]
    assert [drawn[key] for key in ("pass_executions", "fragments", "overdraw")] == [11, 6000, 6]
    assert drawn["limited_by"] == "fragments"


def test_runs_too_short_for_timestamps_are_estimated():
    report = report_of(Scene(queries=50 * US).frames(10, runs=10))
    water = report["named"]["water"]
    assert (water["drawn"]["method"], water["estimated"], water["median_ns"]) == ("statistics", True, None)
    assert ["change pipeline too often" in warning for warning in report["warnings"]] == [True]


def test_many_vertices_are_named_as_the_cost():
    scene = Scene().frames(10, {"terrain": MS}, vertices=1_000_000)
    assert report_of(scene)["named"]["terrain"]["drawn"]["limited_by"] == "vertices"
    assert "Give terrain fewer vertices" in screen_of(scene)


def test_run_over_several_labels_is_divided_by_their_draws():
    scene = Scene(queries=0).frames(10, labels=("left", "right"))
    labels = report_of(scene)["device"]["labels"]
    assert {(each["name"], each["count"], each["total_ns"]) for each in labels} == {
        (name, 300, 5 * MS) for name in ("left", "right")
    }
    with pytest.raises(VkpulseError, match="inside a render pass"):
        report_of(scene, label="left")


def test_recording_that_began_late_has_exact_counts():
    named = report_of(Scene().frames(10).counted_to({"scene": 50, "water": 470, "splash": 7}))["named"]
    assert [(named[name]["count"], named[name]["unrecorded"]) for name in ("water", "splash")] == [(470, 370), (7, 7)]


def test_thinned_time_divides_as_the_kept_passes_do(tmp_path):
    (path := tmp_path / "t.vkp").write_bytes(Scene(queries=0).frames(3000).to_bytes())
    trace = open_trace(path, memory=LITTLE)
    kernels = {kernel.title: kernel for kernel in analyse(trace).devices[0].kernels}
    assert {name: kernel.share for name, kernel in kernels.items()} == pytest.approx(SHARES)
    water = kernels["water"]
    assert (water.count, water.total) == (30_000, pytest.approx(3000 * PLANTED["water"], rel=0.01))
    assert water.thinned > 0
    assert water.total_interval


@pytest.mark.parametrize("timed", [True, False])
def test_screen_follows_from_its_tables(timed):
    scene = Scene().frames(100, every=10, timed=timed)
    screen = screen_of(scene).strip()
    assert set(check_screen(screen)["Kernel"]) == set(SHARES)
    assert ("water took an estimated" in " ".join(screen.split())) != timed
    assert ("(an estimate)" in text_of(scene, "water")) != timed


def compared(old, new):
    result = compare_runs([run_of(old.trace())], [run_of(new.trace())])
    return {kernel["name"]: kernel for kernel in msgspec.to_builtins(result)["kernels"]}


def test_diff_names_the_pipeline_that_got_slower():
    found = compared(Scene().frames(30), Scene().frames(30, PLANTED | {"trees": 600 * US}))
    verdicts = {name: kernel["verdict"] for name, kernel in found.items()}
    assert verdicts == {"trees": "slower", "scene": "slower", "sky": "same", "water": "same"}
    assert (found["trees"]["ratio"], found["trees"]["time_ns"]["new"]) == (pytest.approx(2), 60 * US)


@pytest.mark.parametrize("how", [{"timed": False}, {"draws": 5}], ids=["estimates", "fewer draws"])
def test_diff_judges_only_like_measurements(how):
    found = compared(Scene().frames(30), Scene().frames(30, **how))
    assert (found["water"]["verdict"], found["scene"]["verdict"]) == ("unclear", "same")


def test_diff_with_a_run_without_draws_compares_whole_passes():
    trace = Scene().frames(30).trace()
    (kernel,) = compare_runs([run_of(replace(trace, draws=None))], [run_of(trace)]).kernels
    assert (kernel.name, kernel.verdict, kernel.total_ns.new) == ("scene", "same", kernel.total_ns.old)


def test_exports_have_the_pipelines(tmp_path):
    trace = Scene().frames(4, {"=water": MS, "<sky>": MS}, labels=("lake",)).trace()
    for suffix in ("csv", "parquet", "pftrace", "html"):
        export(trace, tmp_path / f"t.{suffix}")
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = [
            (r["kind"], r["label"], r["duration_ns"], r["draws"])
            for r in csv.DictReader(file)
            if r["name"] == "'=water"
        ]
    assert rows == [("draw", "lake", str(MS), "10")] * 4
    assert b"=water in scene" in (tmp_path / "t.pftrace").read_bytes()
    page = (tmp_path / "t.html").read_text(encoding="utf-8")
    assert "Pipeline, in one pass" in page
    assert "&lt;sky&gt;" in page
    assert "<sky>" not in page


def shares_in(figures):
    return {kernel.result.title: kernel.result.share for kernel in figures.devices[0].kernels}


def test_live_view_keeps_the_shares_when_samples_cease():
    accumulator = Accumulator()
    for second in range(1, 6):
        scene, since = Scene(queries=0), max(second - 2, 0)
        scene.now += since * 1000 * MS
        for frame in range(100 * since, 100 * second):
            scene.frame(PLANTED, sampled=frame < 50)
        trace = scene.counted_to({"scene": 100 * second, **dict.fromkeys(PLANTED, 1000 * second)}).trace()
        figures = accumulator.advance(replace(trace, unrecorded=None), since * 1000 * MS, second * 1000 * MS)
        assert shares_in(figures) == pytest.approx(SHARES)
    (water,) = (kernel for kernel in figures.devices[0].kernels if kernel.result.title == "water")
    assert (water.result.count, water.result.median, water.rate, water.mark) == (
        5000,
        60 * US,
        pytest.approx(1000),
        "~",
    )
    assert shares_in(browse(Scene().frames(20).trace())) == pytest.approx(SHARES)
