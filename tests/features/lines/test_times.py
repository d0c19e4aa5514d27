"""From counters to shares, words and JSON. The counts are a driver's; the clock's readings are made up, to be exact."""

import asyncio
import io
import json
from dataclasses import replace

import msgspec
import pytest
from textual.app import App

from live.viewing import browsing, simulation
from support.probe_shaders import FOLDER, build, known_input
from support.probing import Job, made_up_times
from vkpulse.errors import VkpulseError
from vkpulse.export.html.blocks import Listing, blocks_of
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.features.lines.results import Arm, Branch
from vkpulse.features.lines.text import lines_details, print_lines
from vkpulse.live.lines import Lines
from vkpulse.live.state import Scene
from vkpulse.substitution.substitutes import AMD, MESA_SOFTWARE, NVIDIA, QUALCOMM


def timed_run(code, counted, cycles, best=None, **options):
    """Every subgroup takes `cycles` in the three functions, all in their loops, and nothing elsewhere."""

    def by_slot(times):
        return [sum(times), *(time for time in times for _ in ("call", "loop"))]

    return made_up_times(code, counted, by_slot(cycles), by_slot(best or cycles), **options)


@pytest.fixture(scope="module")
def planted(execute):
    code = build("planted.comp", "-g", optimise=True, ROUNDS=100)
    (outcome,) = execute(Job(code, known_input(128), (2, 1, 1), ["counts"]))
    return code, outcome


def analysed(planted, *times, originals=(), vendor=NVIDIA, **options):
    code, outcome = planted
    return analyse_lines(
        code, [*outcome.runs, *[timed_run(code, outcome, *times, **options)] * 2], originals, vendor=vendor
    )


def shares(profile):
    return {function.name: function.share for function in profile.functions}


def as_json(profile):
    return json.loads(json.dumps(msgspec.to_builtins(profile), allow_nan=False))


def printed(profile, file=None):
    file = file or io.StringIO()
    print_lines(profile, "planted", file)
    file.seek(0)
    return file.read()


def test_the_probes_cost_is_subtracted_and_the_slowdown_stated(planted):
    profile = analysed(planted, [1000, 3000, 6000], duration=1200, originals=[99999, 1000])
    assert shares(profile) == pytest.approx({"six": 0.6, "three": 0.3, "one": 0.1, "main": 0})
    assert (profile.functions[0].mean_cycles, profile.functions[0].max_cycles) == pytest.approx((6000, 12000))
    assert [loop.share for loop in profile.loops] == pytest.approx([0.6, 0.3, 0.1])
    assert sum(line.share for line in profile.lines) == pytest.approx(1)
    assert (profile.probes.subtracted, profile.probes.slowdown) == pytest.approx((390 / 10390, 1.2))


def test_waiting_for_a_turn_is_not_charged_to_the_first_function(planted):
    profile = analysed(planted, [21000, 3000, 6000], [1000, 3000, 6000])
    assert shares(profile) == pytest.approx({"six": 0.6, "three": 0.3, "one": 0.1, "main": 0})
    assert profile.probes.queued == pytest.approx(20000 / 30390)


def test_the_fastest_subgroup_is_no_guide_where_subgroups_do_unequal_work(execute):
    code = build("planted.comp", "-g", optimise=True, ROUNDS="(100 + 200 * gl_WorkGroupID.x)")
    (outcome,) = execute(Job(code, known_input(128), (2, 1, 1), ["counts"]))
    profile = analysed((code, outcome), [11000, 3000, 6000], [1000, 3000, 6000])
    assert (shares(profile)["one"], profile.probes.queued) == pytest.approx((0.55, 0))


@pytest.mark.parametrize(
    ("vendor", "clock", "unit"),
    [
        (NVIDIA, "subgroup", "cycles"),
        (AMD, "device", "ticks"),
        (QUALCOMM, "subgroup", "ticks"),
        (0x8086, "subgroup", "ticks"),
        (MESA_SOFTWARE, "subgroup", "ns"),
    ],
)
def test_only_a_clock_that_counts_cycles_is_said_to(planted, vendor, clock, unit):
    profile = analysed(planted, [1000, 3000, 6000], vendor=vendor, clock=clock)
    text = printed(profile)
    assert f"6,000 {unit} a call" in text
    assert ("cycles" in text) == (unit == "cycles")
    assert as_json(profile)["probes"]["clock_unit"] == unit


def test_the_rounding_of_a_coarse_clock_is_not_queueing(planted):
    profile = analysed(planted, [2, 4, 7], [1, 3, 6], vendor=QUALCOMM, reading=0)
    assert (profile.probes.queued, shares(profile)["one"]) == pytest.approx((0, 2 / 13))


@pytest.mark.parametrize(
    ("cycles", "options", "why"),
    [
        ([1000, 3000, 6000], {"duration": 11000, "originals": [1000, 1000]}, "they made it take 11.0× as long."),
        ([13, 39, 78], {}, "they took 75% of its time."),
    ],
)
def test_where_the_probes_distort_no_line_is_the_hottest_and_that_comes_first(planted, cycles, options, why):
    profile = analysed(planted, cycles, **options)
    verdict = f"The probes distort this kernel too much to name a hottest line: {why}"
    text, document = " ".join(printed(profile).split()), as_json(profile)
    assert text.startswith(f"Inside planted: {verdict}")
    assert not any(word in text for word in ("hottest is", "~time", "█"))
    assert (document["probes"]["distortion"], document["probes"]["hottest_line"]) == (verdict, None)
    assert {line["share"] for line in document["lines"]} == {None}
    assert all(each["estimated"] for each in document["functions"] + document["loops"])
    html = blocks_of(lines_details, profile, "planted")
    (source,) = (block for block in html if isinstance(block, Listing))
    assert (html[0].text, {line.heat for line in source.lines}) == (f"Inside planted: {verdict}", {0})
    assert pane_screens(profile)[0].startswith("The probes distort this kernel")


def test_a_clock_that_wrapped_gives_no_times(planted):
    profile = analysed(planted, [1000, 3000, 6000], lost=True)
    assert set(shares(profile).values()) == {None}
    assert "wrapped around" in printed(profile).replace("\n  ", " ")


def test_a_switch_shows_its_most_taken_arms_and_that_there_are_more(planted):
    profile, where = planted[1].profile, ("planted.comp", 1)
    arms = [Arm(*where, executions, 2.0) for executions in (0, 5, 20, 10, 65)]
    text = printed(msgspec.structs.replace(profile, branches=[Branch(*where, "main", 100, 8.0, arms)]))
    assert "20% / 10% / 65% / ..." in text


def test_counters_that_do_not_fit_are_an_error(planted):
    code, outcome = planted
    for module, run in (
        (code, replace(outcome.runs[0], counters=b"")),
        (code, replace(outcome.runs[0], plan=b"{")),
        (build("known.comp"), outcome.runs[0]),
    ):
        with pytest.raises(VkpulseError, match="--lines again"):
            analyse_lines(module, [run])


def test_a_real_clock_times_functions_barriers_and_a_loop_that_returns(execute):
    codes = [build("known.comp", "-g"), build("reduce.comp", "-g", "--target-env", "vulkan1.1")]
    known, reduction = (each.profile for each in execute(*(Job(code, known_input(256), (2, 1, 1)) for code in codes)))
    find = next(function for function in known.functions if function.name == "find")
    loop = next(loop for loop in known.loops if loop.function == "find")
    assert len(reduction.barriers) == 2
    for each in (find, loop, *reduction.barriers):
        assert 0 <= each.mean_cycles <= each.max_cycles
    assert loop.share <= find.total_share + 1e-9
    assert sum(shares(known).values()) == pytest.approx(1)


def test_the_report_leads_with_the_finding_and_annotates_the_source(planted):
    text = printed(analysed(planted, [1000, 3000, 6000]))
    assert text.startswith("Inside planted: six takes 60% of the time: 6,000 cycles a call, 12,000 at worst.")
    row = next(line for line in text.splitlines() if "6 * ROUNDS" in line)
    assert row.split()[:3] == ["60.0%", "████", f"{128 * 601:,}"]
    assert max(map(len, text.splitlines())) <= 80


def test_source_text_stays_text_even_on_an_ascii_terminal(planted):
    profile = analysed(planted, [1000, 3000, 6000])
    profile.texts[str(FOLDER / "planted.comp")][1] = "\x1b[2J[bold]é"
    text = printed(profile, io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert "\\x1b[2J[bold]\\xe9" in text
    assert "60.0% ####" in text


def test_json(planted):
    document = as_json(analysed(planted, [1000, 3000, 6000]))
    function, line = document["functions"][0], max(document["lines"], key=lambda line: line["share"])
    assert [function[key] for key in ("name", "calls", "share", "max_cycles")] == [
        "six",
        128,
        pytest.approx(0.6),
        12000,
    ]
    assert [line[key] for key in ("file", "line", "executions")] == [str(FOLDER / "planted.comp"), 27, 128 * 601]
    assert document["probes"]["hottest_line"] == {"file": line["file"], "line": 27}


def pane_screens(profile):
    """As it opens, and after scrolling on."""
    update = browsing(simulation(3))
    kernel = update.figures.devices[0].kernels[0]
    kernel.result.features["lines"] = profile
    pane = Lines(Scene(update, kernel=kernel), "lines")

    def screen():
        return "\n".join(pane.render_line(y).text for y in range(pane.size.height))

    async def look():
        app = App()
        async with app.run_test(size=(100, 14)) as pilot:
            await app.mount(pane)
            await pilot.pause()
            first = screen()
            pane.scroll_back(-1.5)
            return first, screen()

    return asyncio.run(look())


def test_the_pane_opens_at_the_hottest_line_and_scrolls_to_the_tables(planted):
    first, later = pane_screens(analysed(planted, [1000, 3000, 6000]))
    assert "six takes 60%" in first
    assert "6 * ROUNDS" in first
    assert "line 27 in six" in later
