"""How long `vkpulse report` and `vkpulse run` themselves take."""

import os
import random
import statistics
import subprocess
import sys
import time

from benchmarks.running import TRACE, print_heading, print_row, workload_program
from support.synthetic import BARRIER, Synthetic

VKPULSE = [sys.executable, "-m", "vkpulse"]


def write_trace(dispatches: int) -> None:
    """Twenty kernels in chains of 500, all timed. A real GPU would need a minute for ten million."""
    program = Synthetic()
    kernels = [program.work(f"kernel{index}", 3000 + 1000 * index) for index in range(20)]
    steps = [step for index in range(500) for step in (kernels[index % 20], BARRIER)]
    now = 0
    for _ in range(dispatches // 500):
        now = program.submit(
            steps, now + 20_000, stamp=1500, barrier=random.randrange(500), speed=random.uniform(0.9, 1.1)
        )
    TRACE.write_bytes(program.to_bytes())


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    print_heading("What", "Measured")
    trivial = [workload_program(), "--dispatches", "1", "--submits", "1"]
    added = [timed([*VKPULSE, "run", "--", *trivial])[0] - timed(trivial)[0] for _ in range(9)]
    print_row("`vkpulse run` around a trivial program", f"{statistics.median(added):.2f} s more than the program")
    for millions in (1, 10):
        write_trace(millions * 1_000_000)
        seconds, gigabytes = min(timed([*VKPULSE, "report", str(TRACE)]) for _ in range(3))
        print_row(f"`report` on {millions} million timed dispatches", f"{seconds:.2f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
