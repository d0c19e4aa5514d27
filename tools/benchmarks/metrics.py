"""The CPU share and the memory of `vkpulse metrics`, beside programs that dispatch as fast as they can."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks.live_view import cpu_seconds, resident_megabytes
from benchmarks.running import print_heading, print_row, workload_program
from vkpulse.target.environment import profiling_environment

_SETTLING_SECONDS = 10
_SECONDS = 15
_WORKLOAD = "--rounds 1,2,3,4 --groups 1 --dispatches 500 --record reuse --submits 2000000000"


def measure(programs: int) -> None:
    with ExitStack() as cleanup:

        def start(command: list[str], environment: dict[str, str] | None = None) -> int:
            process = cleanup.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            cleanup.callback(process.kill)
            return process.pid

        folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        endpoints = [f"ipc://{folder}/{index}" for index in range(programs)]
        for endpoint in endpoints:
            environment = profiling_environment(os.environ) | {"VKPULSE_LISTEN": endpoint, "LP_NUM_THREADS": "0"}
            start(["nice", workload_program(), *_WORKLOAD.split()], environment)
        pid = start([sys.executable, "-m", "vkpulse", "metrics", "--listen", "127.0.0.1:0", "--connect", *endpoints])
        time.sleep(_SETTLING_SECONDS)
        used = cpu_seconds(pid)
        time.sleep(_SECONDS)
        share = (cpu_seconds(pid) - used) / _SECONDS
        print_row(str(programs), f"{100 * share:.1f}%", f"{resident_megabytes(pid):.0f} MB")


def main() -> None:
    print_heading("Programs", "Of a core", "Memory")
    for programs in (1, 4):
        measure(programs)


if __name__ == "__main__":
    main()
