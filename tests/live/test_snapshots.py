"""Whole screens, as text: whatever they show here, they show without colour."""

import pytest

from live.viewing import Live, Recorder, assert_matches_snapshot, browsing, piloted, screen, simulation, viewing
from vkpulse.live.state import Update


@pytest.mark.parametrize(
    ("name", "size", "keys"),
    [
        ("trace-80x24", (80, 24), ["n"]),
        ("detail-80x24", (80, 24), ["tab"]),
        ("enlarged-80x24", (80, 24), ["z"]),
        ("help-80x24", (80, 24), ["?"]),
        ("trace-150x44", (150, 44), []),
    ],
)
@piloted
async def test_trace(name, size, keys):
    async with viewing(browsing(simulation()), size=size) as pilot:
        await pilot.press(*keys)
        assert_matches_snapshot(await screen(pilot), name)


@piloted
async def test_sampled_live_program():
    figures = Live(timing=lambda index: "each" if index % 20 == 0 else None).advance(8)
    async with viewing(Update("connected", "ipc://app", figures, "auto", dropped=12), Recorder()) as pilot:
        assert_matches_snapshot(await screen(pilot), "live-80x24")
