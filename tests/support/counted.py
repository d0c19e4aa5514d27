"""A program with known times, and the samples that a GPU's counters would give of it."""

import numpy as np

from support.synthetic import BARRIER, ORIGIN, Synthetic
from vkpulse.trace.counters import CounterSamples, counter_chunks

MS, INTERVAL = 1_000_000, 100_000
COPY, MULTIPLY, SHORT = (800e9, 400e9, 90, 10, 50, 0), (8e9, 4e9, 1, 80, 25, 70), (1e9, 1e9, 1, 1, 1, 1)


def counted(*, timing="each", other_work=False, beside=False, lost=(0, 0)):
    """Every 10 ms: `copy` for 2 ms, `multiply` for 1 ms, `short` for 0.1 ms. A queue may work `beside` copy."""
    program = Synthetic(queues=2, vendor=0x10DE)
    levels = {"copy": (2 * MS, COPY), "multiply": (MS, MULTIPLY), "short": (INTERVAL, SHORT)}
    steps = [step for name, (takes, _) in levels.items() for step in (program.work(name, takes), BARRIER)]
    upload, start = program.work("upload", MS), np.arange(0, 100 * MS, INTERVAL)
    values = np.zeros((len(start), 6))
    values[:, 4] = 10 * other_work
    for began in range(2 * MS, 100 * MS, 10 * MS):
        program.submit(steps, began - 3000, timing=timing)
        if beside:
            program.submit([upload], began + MS // 2, queue=1, timing="whole")
        first = began // INTERVAL
        for takes, level in levels.values():
            values[first : (first := first + takes // INTERVAL)] = level
    kept = (start < lost[0]) | (start >= lost[1])
    samples = CounterSamples(ORIGIN + start[kept], ORIGIN + start[kept] + INTERVAL, values[kept])
    program.chunks.append(counter_chunks(samples, b"\1" * 16, 1))
    return program
