"""--draws on real drivers: exact counts, shares that add up, the same picture, and silent validation."""

import os

import pytest

from support.cases import CASES
from support.checks import assert_unharmed
from support.running import vkpulse
from support.screen import check_screen
from vkpulse.gpu.amd import radv_environments
from vkpulse.trace import open_trace

DRAWS = {"VKPULSE_DRAWS": "1"}
MATERIALS = ("light", "medium", "heavy")
PIXELS = 32 * 32
# The scenario's way of drawing, with a mode that times it. Each pipeline covers the picture twice in each of 4 passes.
WAYS = {
    "reused": "auto",
    "one-time": "auto",
    "rerecorded": "auto",
    "interleaved": "each",
    "secondaries": "auto",
    "one-time-secondaries": "each",
    "subpasses": "barriers",
    "multiview": "auto",
    "multisampled": "auto",
    "suspended": "auto",
    "indirect": "auto",
    "multi": "auto",
    "libraries": "auto",
    "objects": "auto",
    "mesh": "auto",
}


def drawn(runner, scenario, timing="auto", faults=(), validate=True, **variables):
    profile = runner.profile(scenario, timing, validate=validate, faults=faults, variables=DRAWS | variables)
    assert_unharmed(profile, runner.bare(scenario, validate=validate, faults=faults))
    kernels = profile.report["kernels"]
    assert sum(kernel["count"] for kernel in kernels if kernel["kind"] == "draw") == profile.report["draws"]
    if any(kernel["share"] for kernel in kernels):
        assert sum(kernel["share"] or 0 for kernel in kernels) == pytest.approx(1, abs=1e-3)
    return profile


def of_materials(profile, key):
    return [profile.kernels[name]["drawn"][key] for name in MATERIALS]


@pytest.mark.parametrize("how", WAYS)
def test_counts_are_exact(runner, how):
    profile = drawn(runner, f"materials {how}", WAYS[how])
    views = 2 if how == "multiview" else 1
    assert [(profile.kernels[name]["kind"], profile.counts[name]) for name in MATERIALS] == [("draw", 8)] * 3
    assert of_materials(profile, "fragments") == [2 * PIXELS * views] * 3
    assert of_materials(profile, "overdraw") == [2] * 3
    assert of_materials(profile, "blends") == [False, False, True]
    assert of_materials(profile, "vertices") == [0 if how == "mesh" else 12] * 3
    assert of_materials(profile, "at_least") == [how == "mesh"] * 3
    assert None not in of_materials(profile, "method")
    heavy = profile.kernels["heavy"]
    assert heavy["stages"] == (["fragment", "mesh"] if how == "mesh" else ["vertex", "fragment"])
    assert heavy["compile_ns"] > 0
    if how != "interleaved":
        (scene,) = profile.report["devices"][0]["labels"]
        assert {label["name"]: label["count"] for label in scene["children"]} == dict.fromkeys(MATERIALS, 8)


def test_pipeline_from_libraries_has_the_id_of_one_made_whole(runner):
    linked, whole = (drawn(runner, f"materials {how}", validate=False) for how in ("libraries", "suspended"))
    assert [linked.kernels[name]["id"] for name in MATERIALS] == [whole.kernels[name]["id"] for name in MATERIALS]


@pytest.mark.parametrize("how", ["queried", "twice"])
def test_gives_way_where_its_queries_would_clash(runner, how):
    profile = drawn(runner, f"materials {how}")
    assert [profile.counts[name] for name in MATERIALS] == [16 if how == "twice" else 8] * 3


@pytest.mark.parametrize("case", [case for case in CASES if case.draws], ids=str)
def test_every_kind_of_pass_stays_valid(system_runner, case):
    assert drawn(system_runner, case.scenario, "each").report["draws"] == case.draws


@pytest.mark.parametrize("how", ["secondaries", "query-around", "query-inside"])
def test_goes_with_geometry_and_with_the_programs_statistics(system_runner, how):
    report = drawn(system_runner, f"geometry {how}", VKPULSE_GEOMETRY="1").report
    (pipeline,) = (kernel["drawn"] for kernel in report["kernels"] if kernel["drawn"])
    assert (pipeline["vertices"], pipeline["bytes_per_vertex"]) == (24, 40)
    assert [each["vertices"] for each in report["geometry"]["passes"]] == [24]


@pytest.mark.quiet
def test_planted_costs_are_timed_in_their_own_rows(system_runner):
    """lavapipe renders in tiles, and a careless timestamp gives each pipeline most of the next one's time."""
    kernels = drawn(system_runner, "materials reused 1 9 256 1 40", validate=False).kernels
    assert kernels["heavy"]["drawn"]["method"] == "timestamps"
    assert kernels["heavy"]["median_ns"] > 2.5 * kernels["light"]["median_ns"]
    assert kernels["heavy"]["median_ns"] > kernels["medium"]["median_ns"]


@pytest.mark.parametrize(
    ("faults", "method"),
    [(["tiler"], "statistics"), (["tiler", "no-statistics"], "occlusion")],
    ids=lambda each: each[-1],
)
def test_tiler_gets_estimates_and_no_times(system_runner, faults, method):
    profile = drawn(system_runner, "materials reused 2 4 32 1 100", faults=faults)
    kernels = [profile.kernels[name] for name in MATERIALS]
    assert of_materials(profile, "method") == [method] * 3
    assert [kernel["share"] / sum(each["share"] for each in kernels) for kernel in kernels] == pytest.approx(
        [0.1, 0.3, 0.6], abs=0.01
    )
    assert {(each["estimated"], each["timed"], each["median_ns"], each["worst_ns"]) for each in kernels} == {
        (True, 0, None, None)
    }
    assert "draw" not in {span.kind for span in profile.spans}
    assert sum("shares are estimates" in warning for warning in profile.report["warnings"]) == 1


def test_without_timestamps_the_work_ranks_them(system_runner):
    profile = drawn(system_runner, "materials one-time 2 4 32 1 100", faults=["no-timestamps"])
    assert of_materials(profile, "work_share") == pytest.approx([0.1, 0.3, 0.6], abs=0.01)
    assert [kernel["name"] for kernel in profile.report["kernels"][:3]] == ["heavy", "medium", "light"]
    assert {kernel["total_ns"] for kernel in profile.report["kernels"]} == {None}


def test_device_that_cannot_reset_queries_only_counts(system_runner):
    profile = drawn(system_runner, "geometry secondaries-1.0", faults=["vulkan-1.0"])
    assert [(kernel["count"], kernel["share"]) for kernel in profile.report["kernels"] if kernel["drawn"]] == [
        (6, None)
    ]
    assert profile.calls["vkCmdBeginQuery"] == 0
    assert any("lacks hostQueryReset" in warning for warning in profile.report["warnings"])


def test_times_are_sampled_and_counts_stay_exact(system_runner):
    scenario = "materials interleaved 300 12 8 8 1"
    profile = drawn(system_runner, scenario, validate=False, faults=["tiler"], VKPULSE_BUDGET="0.0001")
    assert [profile.counts[name] for name in MATERIALS] == [3600] * 3
    assert of_materials(profile, "fragments") == [300] * 3
    assert 0 < profile.calls["vkQueueSubmit"] - profile.report["submits"] < 12


def test_nothing_is_added_without_it(system_runner):
    profile = system_runner.profile("materials reused", "each", faults=["count"])
    assert profile.calls["vkCmdBeginQuery"] == 0
    assert [kernel["name"] for kernel in profile.report["kernels"] if kernel["drawn"] or kernel["whole_pass"]] == []


def test_isa_has_each_stage(programs, tmp_path):
    """lavapipe has no registers to tell, so this is RADV's null device."""
    environment, trace = next(radv_environments("navi21", os.environ)) | {"RADV_PERFTEST": "gpl"}, tmp_path / "t.vkp"
    outcome = vkpulse(
        "run", "--isa", "-o", trace, "--", programs.scenarios, "linked-libraries", environment=environment
    )
    assert outcome.status == 0, outcome.output
    (linked,) = (kernel for kernel in open_trace(trace).kernels if len(kernel.stages) == 2)
    assert {each.name.split()[0] for each in linked.executables if each.statistics} == {"Fragment", "Vertex"}


def test_run_prints_one_screen_with_the_pipelines(system_runner):
    command = system_runner.command("materials reused 2 6 32 1 100")
    outcome = vkpulse("run", "--draws", "--", *command, environment=system_runner.environment(faults=["tiler"]))
    screen = outcome.output.split("\n", 2)[2].partition("vkpulse: ")[0]
    assert check_screen(screen)["Kernel"]["heavy"]["count"][1] >= 10
    assert "heavy took an estimated" in " ".join(screen.split())
    assert ["heavy", "12", "-", "2,048", "2.00", "yes", "fragments"] in [line.split() for line in screen.splitlines()]
