"""What each key does, and what the view makes of odd programs and odd terminals."""

import re
from dataclasses import replace

import pytest

from live.viewing import MS, Live, Recorder, browsing, piloted, screen, simulation, viewing
from support.synthetic import Synthetic, chain
from vkpulse.errors import VkpulseError
from vkpulse.live.launched import output_lines
from vkpulse.live.state import Notice, Update

EVERY_KEY = "down end pageup s S tab tab tab z + - left right b n [ ] g e z ? x".split(" ")  # noqa: SIM905


@pytest.fixture(autouse=True)
def _no_hurry(monkeypatch):
    monkeypatch.setattr("vkpulse.live.view._SECONDS_TO_CONFIRM", 3600)
    monkeypatch.setattr("vkpulse.live.view.View.NOTIFICATION_TIMEOUT", 3600)


async def names(pilot):
    return re.findall(r"^│[ ▸]■ (\S+)", await screen(pilot), re.MULTILINE)


def connected(figures):
    return Update("connected", "ipc://app", figures, "auto")


@piloted
async def test_sort_goes_through_the_columns_and_turns_round():
    async with viewing(browsing(simulation()), size=(80, 30)) as pilot:
        assert (await names(pilot))[0] == "solve"
        await pilot.press("S")
        assert (await names(pilot))[0] == "upload"
        await pilot.press(*"sssss")
        assert await names(pilot) == ["blur_x", "blur_y", "predict", "solve", "upload"]


@piloted
async def test_clicks_sort_and_select():
    async with viewing(browsing(simulation()), size=(80, 30)) as pilot:
        await pilot.click("#kernels", offset=(6, 1))
        await pilot.click("#kernels", offset=(6, 4))
        assert "▸■ predict" in await screen(pilot)


@pytest.mark.parametrize(("typed", "left"), [("BLUR", {"blur_x", "blur_y"}), ("*_y", {"blur_y"}), ("q[", set())])
@piloted
async def test_filter_takes_text_or_a_glob_and_escape_clears_it(typed, left):
    async with viewing(browsing(simulation()), size=(80, 30)) as pilot:
        await pilot.press("/", *typed, "enter")
        assert set(await names(pilot)) == left
        await pilot.press("escape")
        assert len(await names(pilot)) == 5


@piloted
async def test_cursor_scrolls_the_table_and_the_detail_follows_it():
    async with viewing(browsing(simulation())) as pilot:
        await pilot.press("tab", "end")
        text = await screen(pilot)
        assert "▸■ upload" in text
        assert re.search(r"median +500 µs", text)


@piloted
async def test_timeline_zooms_moves_and_finds_the_longest_bubble():
    program = Synthetic()
    work = program.work("step", MS)
    for at in (0, 2, 4, 46, 48, 50, 52):
        program.submit([work], at * MS)
    async with viewing(browsing(program.trace())) as pilot:
        start, length = pilot.app.timeline.window()
        await pilot.press("left")
        assert pilot.app.timeline.window() == (start - length // 4, length)
        await pilot.press("+")
        assert pilot.app.timeline.window()[1] == length // 2
        await pilot.press("b")
        assert " cpu 41.0 ms " in await screen(pilot)


@piloted
async def test_pause_holds_the_figures_and_resuming_catches_up():
    live, source = Live(), Recorder()
    async with viewing(connected(live.advance(2)), source) as pilot:
        await pilot.press("p")
        source.post(connected(live.advance(1)))
        assert re.search(r"paused.*heavy +75.0% +200 ", await screen(pilot), re.DOTALL)
        await pilot.press("p")
        assert re.search(r"live.*heavy +75.0% +300 ", await screen(pilot), re.DOTALL)


@piloted
async def test_requests_reach_the_program_and_saving_asks_before_it_replaces(tmp_path):
    source, path = Recorder(), tmp_path / "t"
    path.touch()
    async with viewing(connected(Live().advance(1)), source) as pilot:
        await pilot.press("r", "t", "t", "t", "w")
        pilot.app.query_one("Input").value = str(path)
        await pilot.press("enter")
        assert source.requests == ["reset", "barriers", "each", "auto"]
        await pilot.press("enter")
        assert source.requests[-1] == path
        source.post(Notice("cannot write [red]", is_failure=True))
        await pilot.pause()
        assert "cannot write [red]" in [notification.message for notification in pilot.app._notifications]


@piloted
async def test_footer_lists_only_the_keys_that_apply():
    async with viewing(connected(Live().advance(1)), Recorder()) as pilot:
        footer = (await screen(pilot)).splitlines()[-1]
        assert all(key in footer for key in ("p pause", "r reset", "t timing", "w save", "? help"))
    async with viewing(browsing(simulation())) as pilot:
        assert "pause" not in (await screen(pilot)).splitlines()[-1]


@piloted
async def test_footer_shows_only_whole_keys_and_more_of_them_in_a_wider_terminal():
    async with viewing(connected(Live().advance(1)), Recorder(), size=(150, 24)) as pilot:
        widest = (await screen(pilot)).splitlines()[-1]
        assert widest.endswith("i lines")
        for width in (80, 81, 83, 100):
            await pilot.resize_terminal(width, 24)
            await pilot.pause()
            footer = (await screen(pilot)).splitlines()[-1]
            assert widest.startswith(f"{footer} ")
            assert len(footer.split()) % 2 == 0
            assert len(footer) > width - 12
            assert all(key in footer for key in ("q quit", "? help", "e explain", "c capture"))


@piloted
async def test_the_finding_has_the_tables_share_although_start_up_differs():
    program = Synthetic()
    light, heavy = program.work("light", MS), program.work("heavy", 3 * MS)
    for index in range(11):
        program.submit(chain(light if index else light._replace(takes=7 * MS), heavy), index * 20 * MS)
    async with viewing(browsing(program.trace())) as pilot:
        text = " ".join((await screen(pilot)).split())
        assert "In all, heavy took 66.0% of the kernel time." in text
        assert re.search(r"■ heavy\W+66.0%", text)


@piloted
async def test_in_a_trace_the_key_e_gives_the_command_that_explains_the_kernel():
    async with viewing(browsing(simulation())) as pilot:
        await pilot.press("e")
        assert "vkpulse explain --select solve --keep k.vksnap -- APP" in await screen(pilot)


@piloted
async def test_quitting_asks_before_it_ends_a_launched_program():
    async with viewing(connected(None), Recorder(launched=True)) as pilot:
        await pilot.press("q")
        assert pilot.app.return_code is None
        await pilot.press("q")
        assert pilot.app.return_code == 0


@piloted
async def test_lost_link_and_failed_reader_keep_the_figures():
    update, source = connected(Live().advance(2)), Recorder()
    async with viewing(update, source) as pilot:
        source.post(replace(update, link="lost"))
        assert re.search(r"link lost.*does not answer.*heavy", await screen(pilot), re.DOTALL)
        source.post(VkpulseError("it speaks another version."))
        assert re.search(r"another version.*heavy", await screen(pilot), re.DOTALL)


@pytest.mark.parametrize("name", ["[red]x[/]", "[@click=app.quit]x", "\x1b[2J\x07\n", "\u202ex", "漢" * 5000])
@piloted
async def test_names_and_output_stay_text(name):
    program = Synthetic()
    work = program.work(name, MS)
    for index in range(5):
        program.submit([work], 3 * index * MS)
    update = replace(browsing(program.trace()), output=output_lines(name.encode()))
    async with viewing(update, Recorder(launched=True), size=(150, 44)) as pilot:
        spelled = name[:12] if name.isprintable() else name.encode("unicode_escape").decode()[:7]
        assert (await screen(pilot)).count(spelled) >= 4  # the finding, the table, the timeline and the detail's title
        await pilot.press("tab")
        assert (await screen(pilot)).replace("\n", "").isprintable()


def test_output_loses_colours_and_overwritten_progress():
    printed = b"\x1b[31mred\x1b[0m\r\n10%\r99%\r\n\x1b]0;title\x07\xff\tx"
    assert output_lines(printed) == ("red", "99%", "\\x1b]0;title\\x07\\xff  x")


@piloted
async def test_g_shows_the_next_gpu():
    first, second = Live().advance(1), browsing(simulation()).figures
    async with viewing(connected(replace(first, devices=first.devices + second.devices)), Recorder()) as pilot:
        assert (await names(pilot))[0] == "heavy"
        await pilot.press("g")
        assert (await names(pilot))[0] == "solve"
        assert "GPU 2/2" in await screen(pilot)


def without_timestamps():
    program = Synthetic(bits=0, calibrated=False)
    program.submit([program.work("blind", MS)], 0, timing=None)
    return program.trace()


@pytest.mark.parametrize(
    ("make", "size", "expected"),
    [
        (simulation, (20, 6), "idle"),
        (simulation, (45, 15), "solve"),
        (simulation, (300, 90), "solve"),
        (lambda: Synthetic().trace(), (80, 24), "No GPU work ran."),
        (without_timestamps, (80, 24), "Work in flight, CPU-side"),
    ],
)
@piloted
async def test_every_key_works_on_odd_traces_and_sizes(make, size, expected):
    async with viewing(browsing(make()), size=size) as pilot:
        assert expected in await screen(pilot)
        await pilot.press(*EVERY_KEY)
        await pilot.resize_terminal(100, 40)
        assert "Timeline" in await screen(pilot)


@piloted
async def test_program_that_was_cut_short_is_not_said_to_have_no_device():
    trace = replace(Synthetic().trace(), complete=False)
    update = browsing(trace)
    async with viewing(replace(update, link="ended", figures=replace(update.figures, devices=[]))) as pilot:
        assert "before the program was cut short" in await screen(pilot)
