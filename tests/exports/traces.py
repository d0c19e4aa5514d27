"""Traces with known answers, for all the exports."""

from support.synthetic import ORIGIN, Synthetic, chain
from vkpulse import reports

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


def exported(trace, path):
    reports.export(trace, path)
    return path
