"""The page, in a real browser."""

import sys
from pathlib import Path
from statistics import fmean

import pytest

from cli.shell import error_line
from export.traces import MS, exported, interface, rhythm, sampled
from features.draws.scene import Scene
from support.browser import PATIENCE
from support.counted import counted
from support.programs import ROOT
from support.running import vkpulse
from support.snapshots import FORMAT_1
from support.synthetic import BARRIER, Synthetic
from vkpulse.export.html import charts
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.findings import period_finding
from vkpulse.trace import open_trace

MARKUP = (
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    '"><a href="javascript:alert(1)">link</a>',
    "<!--<script>",
    "{{ 7 * 7 }} &lt; %{x}",
)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, or a trace's, and checks at the end that it asked for nothing and that nothing went wrong."""
    context, problems = browser.new_context(), []
    context.set_default_timeout(PATIENCE)

    def show(trace):
        address = (trace if isinstance(trace, Path) else exported(trace, tmp_path / "t.html")).as_uri()
        page = context.new_page()
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.on("console", lambda message: message.type != "error" or problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.goto(address)
        return page

    yield show
    context.close()
    assert problems == []


def drawn(page, selector):
    """What Plotly was given to draw, by name."""
    chart = page.locator(f"{selector}.drawn").first
    return chart.evaluate("chart => Object.fromEntries(chart.data.map(each => [each.name ?? each.type, each]))")


def mean(area):
    return fmean(y for y, text in zip(area["y"], area["text"], strict=True) if text != "unknown")


def test_hardware_counters_are_drawn_with_a_gap_where_samples_are_lost(show):
    page = show(counted(lost=(40 * MS, 60 * MS)).trace())
    page.locator(".tracks").scroll_into_view_if_needed()
    reads = drawn(page, ".tracks")["DRAM reads"]["y"]
    assert max(filter(None, reads)) == 800
    assert reads.count(None) / len(reads) == pytest.approx(20 / 93.1, abs=1e-3)


def test_page_has_the_finding_the_kernels_their_histograms_and_the_load(show):
    trace = rhythm(submits=1000).trace()
    page = show(trace)
    report = analyse(trace)
    assert page.inner_text(".finding") == period_finding(report, report.devices[0])
    assert [row.split()[:5] for row in page.locator(".kernels tbody tr").all_inner_texts()] == [
        ["blur", "75.0%", "1,000", "300", "µs"],
        ["sharpen", "25.0%", "1,000", "100", "µs"],
    ]
    bars = drawn(page, ".histogram")["bar"]
    assert [(count, text) for count, text in zip(bars["y"], bars["customdata"], strict=True) if count] == [
        (999, "300 µs to 300 µs")
    ]
    load = drawn(page, ".load")
    assert list(load) == ["measured"]
    assert mean(load["measured"]) == pytest.approx(40, abs=0.5)

    # Zoomed in, single batches show.
    assert max(load["measured"]["y"]) < 50
    page.locator(".load .nsewdrag").scroll_into_view_if_needed()
    box = page.locator(".load .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 340, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_function("() => Math.max(...document.querySelector('.load').data[0].y) == 100")
    page.mouse.dblclick(box["x"] + 300, box["y"] + 50)
    page.wait_for_function("() => Math.max(...document.querySelector('.load').data[0].y) < 50")


def test_estimates_and_holes_are_not_drawn_as_measurements_or_as_idle(show):
    page = show(sampled(submits=1000, missing=range(400, 600)).trace())
    load = drawn(page, ".load")
    assert (mean(load["measured"]), mean(load["estimated"])) == pytest.approx((3.2, 40), abs=0.5)
    inside = [index for index, x in enumerate(load["measured"]["x"]) if 420 < x < 580]
    assert {(load["estimated"]["text"][index], load["at most"]["y"][index]) for index in inside} == {("unknown", 100)}
    assert "not recorded" in page.inner_text(".load")
    assert "~75.0%" in page.inner_text(".kernels")
    assert "79 of 800 executions" in page.inner_text(".kernel")
    assert "200 of the batches were dropped" in " ".join(page.locator(".warning").all_inner_texts())


def test_gpu_without_timestamps_has_only_an_upper_limit(show):
    page = show(rhythm(lambda submit: None, bits=0).trace())
    load = drawn(page, ".load")
    assert set(load) == {"at most", "measured"}
    assert (mean(load["measured"]), mean(load["at most"])) == pytest.approx((0, 50.5), abs=0.5)
    assert page.locator(".histogram").count() == 0


def test_markup_in_names_stays_text(show):
    program = Synthetic()
    program.add("Notice", MARKUP[1].encode())
    works = [program.work(name, 9000 - index) for index, name in enumerate(MARKUP)]
    for submit in range(3):
        program.submit([step for work in works for step in (work, BARRIER)], (submit + 1) * MS)
    page = show(program.trace())
    assert page.locator(".kernels a").all_inner_texts() == list(MARKUP)
    page.locator(".kernels a").last.click()
    assert sum(drawn(page, ".kernel:target .histogram")["bar"]["y"]) == 2
    assert page.inner_text(".warning") == MARKUP[1]
    assert page.title() == "synthetic · vkpulse"
    assert page.locator("img, a:not([href^='#gpu'])").count() == 0


def test_real_hostile_names_do_not_widen_the_page(show, hostile):
    page = show(open_trace(hostile.trace))
    assert page.locator(".kernels a").count() == 8
    assert "\x1b" not in page.inner_text("main")
    page.set_viewport_size({"width": 480, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 480")


def test_page_of_a_million_dispatches_is_no_larger(show, tmp_path):
    program = Synthetic()
    works = [program.work(f"kernel{index}", 3000 + 100 * index) for index in range(20)]
    steps = [step for index in range(500) for step in (works[index % 20], BARRIER)]
    for submit in range(2000):
        program.submit(steps, (submit + 1) * 3 * MS)
    page = show(program.trace())
    assert sum(drawn(page, ".histogram")["bar"]["y"]) == 50_000 - 1
    assert len(drawn(page, ".load")["measured"]["y"]) <= 601
    assert page.locator("*").count() < 5000
    small = exported(rhythm().trace(), tmp_path / "small.html")
    assert (tmp_path / "t.html").stat().st_size < small.stat().st_size + 200_000


def inside(inner, outer):
    """Both are boxes on the page."""
    return all(
        outer[at] <= inner[at] and inner[at] + inner[size] <= outer[at] + outer[size] and inner[size] > 0
        for at, size in (("x", "width"), ("y", "height"))
    )


def test_dependencies_are_drawn_between_their_steps(show):
    page = show(open_trace(ROOT / "tests" / "trace" / "format-1-barriers.vkp"))
    chart = page.locator("svg.flows")
    arrows = chart.locator("path").all()
    assert [arrow.text_content() for arrow in arrows] == ["read after write"] * 2
    assert all(inside(each.bounding_box(), chart.bounding_box()) for each in (*arrows, *chart.locator("text").all()))
    assert chart.locator(".unneeded").count() == 1


def test_draws_have_their_pipelines_shares_and_details(show):
    page = show(Scene().frames(100).trace())
    shares = [row.split()[:2] for row in page.locator(".kernels tbody tr").all_inner_texts()]
    assert shares == [["water", "48.0%"], ["trees", "24.0%"], ["scene", "20.0%"], ["sky", "8.0%"]]
    assert "water" in page.locator(".card", has=page.get_by_role("heading", name="Draws", exact=True)).inner_text()
    page.locator(".kernels a").first.click()
    assert page.inner_text(".kernel:target summary").startswith("water")


def test_a_snapshot_adds_its_roofline_and_findings_to_the_page_of_its_trace(show, shell):
    program = "--", sys.executable, "-m", "vkpulse.gpu.demo"
    assert shell.vkpulse("run", "-o", "t.vkp", *program).returncode == 0
    assert shell.vkpulse("capture", "snapshot", "--select", "solve", "-o", "k.vksnap", *program).returncode == 0
    export = "export", "t.vkp", "-o", "page.html", "--explain"
    assert "did not run in this trace" in error_line(shell.vkpulse(*export, FORMAT_1))
    assert ".html" in error_line(shell.vkpulse("export", "t.vkp", "-o", "t.csv", "--explain", "k.vksnap"), 2)
    result = shell.vkpulse(*export, "k.vksnap")
    assert result.returncode == 0, result.stderr

    page = show(shell.folder / "page.html")
    assert "divergence, line 13: up to 8.0× as fast" in page.inner_text(".explanation")
    roofline = page.locator("svg.roofline")
    assert inside(roofline.locator("circle").bounding_box(), roofline.bounding_box())
    assert roofline.locator("textPath").first.text_content().startswith("memory ")
    assert "solve" in page.inner_text(".kernels")


def test_trace_without_work_says_so(show):
    assert show(Synthetic().trace()).inner_text(".finding") == "No GPU work ran."


def test_frames_lead_with_their_verdict_and_no_slow_frame_is_lost_in_the_chart(show, monkeypatch):
    monkeypatch.setattr(charts, "_MOST_FRAMES", 700)
    page = show(interface(2000, timed=False).trace())
    assert page.locator(".finding").first.inner_text().startswith("25 fps, limited by the CPU")
    frames = drawn(page, ".frames")
    assert set(frames) == {"CPU", "GPU time, estimated"}
    assert len(frames["CPU"]["y"]) <= 301
    assert max(zip(frames["CPU"]["y"], frames["CPU"]["customdata"], strict=True)) == (100, 1001)
    assert "8.00 MB upload" in page.inner_text("main")
    assert "GPU clock 800 MHz" in page.inner_text(".sections")


def test_kernel_that_was_measured_inside_has_its_annotated_source(show, system_runner, tmp_path):
    command = ["--lines", "three", "--", *system_runner.command("planted 1 1000")]
    outcome = vkpulse("run", "-o", tmp_path / "t.vkp", *command, environment=system_runner.environment())
    assert outcome.status == 0, outcome.output
    trace = open_trace(tmp_path / "t.vkp")
    (profile,) = (kernel.line_profile for kernel in analyse(trace).devices[0].kernels if kernel.line_profile)
    hottest = max(profile.listed, key=lambda line: line.share)
    page = show(trace)
    assert page.locator(".kernel .name").first.inner_text() == "three"
    row = page.locator('.source [style="--heat:1.00"]').first.inner_text()
    assert profile.texts[hottest.file][hottest.line].strip() in row
    assert f"{hottest.executions:,}" in row
    assert page.inner_text(".source .heading").split()[0] == "~time"
