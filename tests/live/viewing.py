"""Programs with known timings, and the view under Textual's pilot."""

import asyncio
import functools
import os
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from support.synthetic import BARRIER, Synthetic
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.live.analysis.figures import browse
from vkpulse.live.state import Update
from vkpulse.live.view import View

MS = 1_000_000
SECOND = 1000 * MS
SNAPSHOTS = Path(__file__).parent / "snapshots"


def simulation(steps=40):
    """Each 10 ms: predict; then two blurs side by side; then solve. A second queue uploads meanwhile."""
    program = Synthetic(queues=2)
    predict, blur_x, blur_y, upload = (
        program.work(name, takes)
        for name, takes in (("predict", MS), ("blur_x", 2 * MS), ("blur_y", 2 * MS), ("upload", MS // 2))
    )
    solve = program.work("solve", 3 * MS)
    for step in range(steps):
        work = [predict, BARRIER, blur_x, blur_y, BARRIER, solve]
        timing = "each" if step < 2 else "barriers"
        program.submit(work, step * 10 * MS, timing=timing, speed=1 + (step % 5 - 2) / 50)
        program.submit([upload], step * 10 * MS + 4 * MS, queue=1)
    return program.trace()


def browsing(trace):
    return Update("file", "t.vkp", browse(trace))


class Live:
    """A program that submits `light` (1 ms) and `heavy` (3 ms) every 10 ms, watched in stretches of 2 s."""

    def __init__(self, timing=lambda index: "each", runs=lambda index: True, missing=()):
        self.accumulator = Accumulator()
        self.now = 0
        self._timing, self._runs, self._missing = timing, runs, list(missing)

    def advance(self, seconds):
        for _ in range(seconds):
            self.now += SECOND
            since = max(self.now - max(2 * SECOND, self.accumulator.reach(self.now)), 0)
            figures = self.accumulator.advance(self._stretch(since), since, self.now)
        return figures

    def _stretch(self, since):
        program = Synthetic()
        steps = [program.work("light", MS), BARRIER, program.work("heavy", 3 * MS)]
        submits = [index for index in range(self.now // (10 * MS)) if self._runs(index)]
        for index in submits:
            if index * 10 * MS >= since:
                program.submit(steps, index * 10 * MS, timing=self._timing(index))
        trace = program.trace()
        for kernel in trace.kernels:
            kernel.executed = len(submits)
        return replace(trace, missing=self._missing)


class Recorder:
    """Stands where the reader thread would, and notes what the view asks of it."""

    def __init__(self, launched=False):
        self.launched = launched
        self.requests = []

    def start(self, post):
        self.post = post

    def reset(self):
        self.requests.append("reset")

    def set_timing(self, mode):
        self.requests.append(mode)

    def save(self, path):
        self.requests.append(path)


def piloted(test):
    """Lets pytest run a coroutine."""

    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run


@asynccontextmanager
async def viewing(update, source=None, size=(80, 24)):
    async with View(update, source).run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield pilot


async def screen(pilot):
    await pilot.pause()
    return "\n".join(strip.text.rstrip() for strip in pilot.app.screen._compositor.render_strips()) + "\n"


def assert_matches_snapshot(text, name):
    path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("VKPULSE_UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8"), "if the change is meant, run with VKPULSE_UPDATE_SNAPSHOTS=1"
