"""Acts while the scenario "stopping" stands still."""

import os
import signal
import subprocess
from collections.abc import Callable

from support.running import DEADLINE_SECONDS, Outcome


def run_stopping(command, environment, meanwhile: Callable[[int], object]) -> Outcome:
    """`meanwhile` gets the process id."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert event.si_code == os.CLD_STOPPED, process.communicate()
            meanwhile(process.pid)
            process.send_signal(signal.SIGCONT)
            output, _ = process.communicate(timeout=DEADLINE_SECONDS)
        finally:
            process.kill()
    return Outcome(process.returncode, output.decode(errors="replace"))
