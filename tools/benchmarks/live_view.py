"""The CPU share and the memory of `vkpulse top`, on a terminal, beside a program that dispatches as fast as it can."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.running import print_heading, print_row, workload_program
from live.terminal import Terminal
from support.churn import FAULTS
from support.drivers import system_driver
from support.programs import build_programs
from vkpulse.target.environment import profiling_environment
from vkpulse.target.feed import Feed

_SETTLING_SECONDS = 8
_CASES = {
    "500 a submit": ("auto", "--dispatches 500"),
    "20 a submit": ("auto", "--dispatches 20"),
    "500 a submit, all timed": ("each", "--dispatches 500"),
    "500 a submit, 100 kernels": ("auto", "--dispatches 500 --rounds " + ",".join(map(str, range(1, 101)))),
}
# These make 100 dispatches every 10 ms, which a test layer drops. The numbers are pipelines, those in use, and labels.
_CROWDED = {
    "Many pipelines, 50 in use": "{0} 50",
    "Many pipelines, all in use": "{0} {0}",
    "5,000 labels": "4 4 5000",
    "A new label for each": "4 4 4000000000",
}


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def watch(terminal: Any, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        terminal.read(0.1)


def dispatches_so_far(endpoint: str) -> tuple[int, int]:
    """And the program's clock."""
    with Feed(endpoint) as feed:
        while not feed.generation:
            feed.poll(0.1)
        return sum(kernel.executed for kernel in feed.recent(0).kernels), feed.now


def program_for(name: str, options: argparse.Namespace) -> tuple[list[str], dict[str, str], str]:
    """Its command, environment and timing mode."""
    if name in _CROWDED:
        command = [str(build_programs().scenarios), "many-pipelines", *_CROWDED[name].format(options.pipelines).split()]
        return command, system_driver().environment(build_programs(), faults=FAULTS), "auto"
    timing, shape = _CASES[name]
    words = f"{options.workload} {shape} --record reuse --submits 2000000000".split()
    return [workload_program(), *words], dict(os.environ), timing


def measure(name: str, options: argparse.Namespace) -> None:
    command, base, timing = program_for(name, options)
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/program"
        environment = profiling_environment(base) | {"VKPULSE_LISTEN": endpoint, "VKPULSE_TIMING": timing}
        environment.setdefault("LP_NUM_THREADS", "0")  # handing each dispatch to a thread keeps lavapipe far too slow
        top = [sys.executable, "-m", "vkpulse", "top", "--connect", endpoint]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as program:
            try:
                if name in _CROWDED and program.stdout:
                    program.stdout.readline()
                with Terminal(top, os.environ, size=tuple(map(int, options.size.split("x")))) as terminal:
                    terminal.wait_for("■")
                    watch(terminal, _SETTLING_SECONDS)
                    pid = terminal.process.pid
                    count_before, time_before = dispatches_so_far(endpoint)
                    began, used = time.monotonic(), cpu_seconds(pid)
                    memory = [resident_megabytes(pid)]
                    for _ in range(4):
                        watch(terminal, options.seconds / 4)
                        memory.append(resident_megabytes(pid))
                    share = (cpu_seconds(pid) - used) / (time.monotonic() - began)
                    count, now = dispatches_so_far(endpoint)
                    print_row(
                        name,
                        timing,
                        f"{1e9 * (count - count_before) / (now - time_before):,.0f}",
                        f"{100 * share:.1f}%",
                        ", ".join(f"{megabytes:.0f}" for megabytes in memory),
                        dropped[1] if (dropped := re.search(r"(\S+) dropped", terminal.text)) else 0,
                    )
            finally:
                program.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="for each case")
    parser.add_argument("--size", default="150x44", help="of the terminal")
    parser.add_argument("--workload", default="--rounds 1,2,3,4 --groups 1", help="more options for the program")
    parser.add_argument("--pipelines", type=int, default=30000, help="lavapipe takes 70 kB for each")
    parser.add_argument("--case", choices=[*_CASES, *_CROWDED], action="append")
    options = parser.parse_args()
    print_heading("Dispatches", "Timing", "Dispatches a second", "Of a core", "MB, at each quarter", "Dropped")
    for name in options.case or [*_CASES, *_CROWDED]:
        measure(name, options)


if __name__ == "__main__":
    main()
