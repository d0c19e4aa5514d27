"""--geometry gives known counts, and leaves the program's picture, queries and validity alone."""

import pytest

from features.frames.synthetic import MS, Window
from support.cases import CASES
from support.synthetic import ORIGIN, fields, report_of, text_of

GEOMETRY = {"VKPULSE_GEOMETRY": "1"}
COUNTED = {"count": 3, "draws": 2, "vertices": 24, "primitives": 8, "bytes_per_vertex": 40, "at_least": False}
# Drivers may count whole blocks of fragments along an edge.
MEASURED = {"measured": 1, "clipped": 0.5, "fragments_per_pixel": pytest.approx(2.2, abs=0.35)}
UNMEASURED = {"measured": 0, "clipped": None, "fragments_per_pixel": None}


def only_pass(runner, scenario, timing="auto", faults=()):
    bare = runner.bare(scenario, validate=True, faults=faults)
    profile = runner.profile(scenario, timing, validate=True, faults=faults, variables=GEOMETRY)
    assert (profile.status, profile.checksums, profile.complaints) == (0, bare.checksums, set()), profile.output
    (drawn,) = profile.report["geometry"]["passes"]
    return drawn


def assert_has(drawn, expected):
    assert {name: drawn[name] for name in expected} == expected


@pytest.mark.parametrize("how", ["inline", "secondaries", "indirect", "simultaneous", "dynamic-stride"])
def test_known_geometry(runner, how):
    assert_has(only_pass(runner, f"geometry {how}"), COUNTED | MEASURED)


def test_buffer_that_runs_twice_in_a_submit_has_statistics_only_of_its_last_run(runner):
    """Its indirect draws have 12 vertices in the first run, which only the GPU knows, and 24 in the second."""
    drawn = only_pass(runner, "geometry twice")
    assert_has(drawn, {"count": 6, "measured": 0.5, "vertices": (0 + 24) / 2, "at_least": True})


def test_secondaries_get_queries_only_where_the_host_can_reset_them(system_runner):
    scenario = "geometry secondaries-1.0"
    assert_has(only_pass(system_runner, scenario), COUNTED | MEASURED)
    assert_has(only_pass(system_runner, scenario, faults=["vulkan-1.0"]), COUNTED | UNMEASURED)
    profile = system_runner.profile(scenario, "auto", faults=["vulkan-1.0"], variables=GEOMETRY)
    assert profile.calls["vkCmdBeginQuery"] == 0
    assert any("lacks hostQueryReset" in warning for warning in profile.report["warnings"])


def test_needs_no_timestamps(system_runner):
    assert_has(only_pass(system_runner, "geometry secondaries", faults=["no-timestamps"]), COUNTED | MEASURED)


@pytest.mark.parametrize("how", ["query-around", "query-inside"])
def test_gives_way_to_the_programs_queries(runner, how):
    assert_has(only_pass(runner, f"geometry {how}"), COUNTED | UNMEASURED)


def test_recorded_state_stands_in_for_statistics(system_runner):
    assert_has(only_pass(system_runner, "geometry secondaries", faults=["no-statistics"]), COUNTED | UNMEASURED)
    unknown = {"vertices": 0, "at_least": True}
    assert_has(only_pass(system_runner, "geometry indirect", faults=["no-statistics"]), {"draws": 2} | unknown)


@pytest.mark.parametrize("case", [case for case in CASES if case.draws], ids=str)
def test_every_kind_of_pass_stays_valid(runner, case):
    drawn = only_pass(runner, case.scenario, "barriers")
    assert (drawn["count"] * drawn["draws"], drawn["vertices"]) == (case.draws, 3 * drawn["draws"])


def test_nothing_is_added_without_it(system_runner):
    profile = system_runner.profile("geometry inline", "auto", faults=["count"])
    assert (profile.calls["vkCmdBeginQuery"], profile.report["geometry"]) == (0, None)


@pytest.mark.parametrize(("vertices", "stride", "advised"), [(250_000, 32, []), (600_000, 48, ["600,000", "48 bytes"])])
def test_advice_comes_beyond_a_mobile_budget(vertices, stride, advised):
    window = Window()
    window.add("Kernel", fields(b"", b"", b"scene"), hash=7, id=7, device=1, kind=1)
    window._kernels["draw"] = 7
    counts = {"draws": 1, "vertices": vertices, "vertex_bytes": vertices * stride, "buffered_vertices": vertices}
    for _ in range(10):
        window.add("Geometry", time=ORIGIN + window.now + MS, device=1, kernel=7, **counts)
        window.frame(10 * MS, MS)
    geometry = report_of(window)["geometry"]
    assert (geometry["frame"]["vertices"], geometry["frame"]["bytes_per_vertex"]) == (vertices, stride)
    assert [words for words in advised if any(words in sentence for sentence in geometry["advice"])] == advised
    assert len(geometry["advice"]) == len(advised)


def test_pass_that_runs_many_times_a_frame_counts_as_often():
    window = Window()
    for kernel, title in ((7, b"baked once"), (8, b"tile")):
        window.add("Kernel", fields(b"", b"", title), hash=kernel << 32, id=kernel, device=1, kind=1)
        window._kernels[title.decode()] = kernel

    def draw(kernel, vertices, stride):
        counts = {"draws": 1, "vertices": vertices, "vertex_bytes": vertices * stride, "buffered_vertices": vertices}
        window.add("Geometry", time=ORIGIN + window.now + MS, device=1, kernel=kernel, **counts)

    draw(7, 9_000_000, 12)
    for title in ("baked once", "tile"):
        window.submit([window.work(title, 1000)], window.now)
    for _ in range(5):
        for _ in range(100):
            draw(8, 5000, 64)
        window.frame(10 * MS, MS)
    geometry = report_of(window)["geometry"]
    assert {each["name"]: each["per_frame"] for each in geometry["passes"]} == {"baked once": 0, "tile": 100}
    assert geometry["frame"]["vertices"] == 500_000
    assert geometry["advice"][0].endswith("tile has the most.")
    assert geometry["advice"][1].startswith("tile reads 64 bytes a vertex")
    assert "tile (100 a frame)" in text_of(window)


@pytest.mark.parametrize("drawing", [range(1, 4), range(10, 13)], ids=["first", "last"])
def test_frames_without_a_pass_count_in_the_mean(drawing):
    window = Window()
    window.add("Kernel", fields(b"", b"", b"scene"), hash=7, id=7, device=1, kind=1)
    window._kernels["draw"] = 7
    for frame in range(13):
        if frame in drawing:
            window.add("Geometry", time=ORIGIN + window.now + MS, device=1, kernel=7, draws=1, vertices=400_000)
        window.frame(10 * MS, MS)
    geometry = report_of(window)["geometry"]
    assert (geometry["frame"]["vertices"], geometry["passes"][0]["per_frame"]) == (100_000, 0.25)


def test_what_few_frames_draw_does_not_read_as_nothing():
    window = Window()
    window.add("Kernel", fields(b"", b"", b"scene"), hash=7, id=7, device=1, kind=1)
    window._kernels["draw"] = 7
    for frame in range(13):
        if frame in (3, 6, 9):
            window.add("Geometry", time=ORIGIN + window.now + MS, device=1, kernel=7, draws=1, vertices=6, primitives=2)
        window.frame(10 * MS, MS)
    rows = [line.split() for line in text_of(window).splitlines()]
    assert ["each", "frame", "0.25", "1.5", "0.5"] in [row[:5] for row in rows]
    assert ["vertices", "1.5", "0", "6", "6", "6"] in rows
