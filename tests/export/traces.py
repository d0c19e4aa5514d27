"""Traces with known answers, for all the exports."""

from features.frames.synthetic import Window
from support.synthetic import ORIGIN, Synthetic, chain
from vkpulse import export as reports

MS = 1_000_000
BLUR, SHARPEN = 300_000, 100_000


def rhythm(timing_of=lambda submit: "each", submits=100, missing=range(0), **device):
    """A submit each millisecond from 1 ms on. It keeps the GPU busy for 40% of it and is seen to end 0.1 ms later."""
    program = Synthetic(**device)
    steps = chain(program.work("blur", BLUR), program.work("sharpen", SHARPEN))
    for submit in range(submits):
        if submit not in missing:
            program.submit(steps, (submit + 1) * MS, timing=timing_of(submit), seen_after=100_000)
    if missing:
        begin, end = (ORIGIN + (submit + 1) * MS for submit in (missing.start, missing.stop))
        program.add("Gap", begin=begin, end=end, dropped=len(missing))
    return program


def sampled(**options):
    """One submit in ten is timed."""
    return rhythm(lambda submit: None if submit % 10 else "each", **options)


def interface(count=100, **how):
    """Frames of 40 ms on the CPU and 4 ms on the GPU; in the middle, one of 100 ms with an upload."""
    window = Window(timestamps=how.pop("timestamps", True))
    window.add("Memory", time=ORIGIN + MS, device=1, used=5_000_000, heap_used=5_000_000, heap_size=10**9)
    window.add("HeapBudget", time=ORIGIN + MS, device=1, budget=800_000_000)
    for quantity, value in ((0, 800_000_000), (2, 61_500)):
        window.add("Reading", time=ORIGIN + MS, device=1, quantity=quantity, value=value)
    window.frames(count // 2, 40 * MS, 4 * MS).frame(100 * MS, 4 * MS, uploaded=8_000_000)
    window.frames(count // 2, 40 * MS, 4 * MS, **how)
    window.add("ThreadTime", b"gui", begin=ORIGIN + MS, end=ORIGIN + 1001 * MS, cpu=900 * MS)
    return window


def exported(trace, path):
    reports.export(trace, path)
    return path
