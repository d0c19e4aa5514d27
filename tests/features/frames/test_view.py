"""Frames in the live view."""

from features.frames.synthetic import MS, Window
from live.viewing import SECOND, Recorder, assert_matches_snapshot, browsing, piloted, screen, viewing
from support.synthetic import ORIGIN
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.live.state import Update


def slow_interface():
    window = Window().frames(30, cpu=43 * MS, gpu=4 * MS, uploaded=4_000_000)
    window.frames(1, cpu=120 * MS, gpu=4 * MS, uploaded=16_000_000).frames(15, cpu=MS, gpu=4 * MS, vsync="present")
    window.add("ThreadTime", b"[b]gui\x1b[2J", begin=ORIGIN, end=ORIGIN + 2 * SECOND, cpu=1800 * MS, thread=42)
    levels = dict.fromkeys(("used", "peak", "heap_used", "heap_peak"), 48_000_000)
    window.add("Memory", time=ORIGIN, device=1, flags=7, heap_flags=1, heap_size=256_000_000, **levels)
    window.add("Reading", time=ORIGIN + SECOND, device=1, value=800_000_000)
    return window.trace()


@piloted
async def test_frames_pane():
    async with viewing(browsing(slow_interface())) as pilot:
        await pilot.press("shift+tab", "shift+tab", "z")
        assert_matches_snapshot(await screen(pilot), "frames-80x24")


@piloted
async def test_verdict_and_tabs_come_with_the_first_frames():
    source = Recorder()
    async with viewing(Update("waiting", "board"), source) as pilot:
        assert "Frames" not in await screen(pilot)
        source.post(Update("connected", "board", Accumulator().advance(slow_interface(), 0, 1700 * MS)))
        assert "fps, limited by the CPU: the GPU is busy" in await screen(pilot)
        await pilot.press("shift+tab")
        assert "GPU clock 800 MHz." in (shown := await screen(pilot))
        assert "48.0 MB" in shown
