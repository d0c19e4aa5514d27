"""How long `vkpulse report`, `vkpulse run` and `vkpulse demo` themselves take."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.running import TRACE, print_heading, print_row, workload_program
from support.synthetic import BARRIER, Synthetic
from vkpulse.trace.tables import Floats

VKPULSE = [sys.executable, "-m", "vkpulse"]


def write_trace(dispatches: int) -> None:
    """Twenty kernels in chains of 500, all timed. A real GPU would need a minute for ten million."""
    program = Synthetic()
    kernels = [program.work(f"kernel{index}", 3000 + 1000 * index) for index in range(20)]
    steps = [step for index in range(500) for step in (kernels[index % 20], BARRIER)]
    conditions = [(random.randrange(500), random.uniform(0.9, 1.1)) for _ in range(48)]
    now = 0
    for barrier, speed in random.choices(conditions, k=dispatches // 500):
        now = program.submit(steps, now + 20_000, stamp=1500, barrier=barrier, speed=speed)
    TRACE.write_bytes(program.to_bytes())


def write_sampled_trace(submits: int) -> None:
    """One dispatch a submit, of which one in a hundred is timed."""
    program = Synthetic()
    kernels = [program.work(f"kernel{index}", 3000 + 1000 * index) for index in range(20)]
    now = 0
    for index in range(submits):
        timing = "each" if random.random() < 0.01 else None
        now = program.submit([kernels[index % 20]], now + random.randrange(10_000, 30_000), timing=timing, stamp=1500)
    TRACE.write_bytes(program.to_bytes())


def timed(command: list[str]) -> Floats:
    """Seconds on the clock, seconds of CPU time, and peak gigabytes."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return np.array([time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9])


def print_report_time(what: str, write: Callable[[int], None], size: int) -> None:
    # A child's peak memory starts from its parent's, so this process must stay small.
    with ProcessPoolExecutor(1, get_context("fork")) as writer:
        writer.submit(write, size).result()
    wall, cpu, gigabytes = np.median([timed([*VKPULSE, "report", str(TRACE)]) for _ in range(9)], axis=0)
    print_row(f"`report` on {what}", f"{wall:.2f} s", f"{cpu:.2f} s", f"{gigabytes:.2f} GB")


def main() -> None:
    print_heading("What", "Wall time", "CPU time", "Peak memory")
    trivial = [workload_program(), "--dispatches", "1", "--submits", "1"]
    wall, cpu, _ = np.median([timed([*VKPULSE, "run", "--", *trivial]) - timed(trivial) for _ in range(9)], axis=0)
    print_row("`vkpulse run` around a trivial program", f"{wall:.2f} s more", f"{cpu:.2f} s more", "")
    wall, cpu, _ = timed([*VKPULSE, "demo"])
    print_row("`vkpulse demo`, the whole loop", f"{wall:.1f} s", f"{cpu:.1f} s", "")
    for millions in (1, 10):
        print_report_time(f"{millions} million timed dispatches", write_trace, millions * 1_000_000)
    print_report_time("1 million one-dispatch submits, 1% timed", write_sampled_trace, 1_000_000)


if __name__ == "__main__":
    main()
