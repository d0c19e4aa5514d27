"""Small inputs that stand for vast ones, and a child process in which to open them under a cap on memory."""

import struct
import subprocess
import sys

from support.programs import ROOT
from support.running import DEADLINE_SECONDS, Outcome
from support.synthetic import ORIGIN, Synthetic, leb128

SPARE_BYTES = 384 << 20
CPU_SECONDS = 20

# The cap comes on top of what the imports map, which differs between machines.
_CAPPED = f"""
import os, resource, sys
sys.path.append({str(ROOT / "tests")!r})
os.putenv("OPENBLAS_NUM_THREADS", "1")
import vkpulse.analysis, vkpulse.features.profile.terminal
from vkpulse.cli.app import run_command_line
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {SPARE_BYTES}, used + {SPARE_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
"""


def capped(*arguments, code="sys.exit(run_command_line(sys.argv[1:]))"):
    """Runs a command of vkpulse's, or else the code."""
    command = [sys.executable, "-c", _CAPPED + code, *arguments]
    done = subprocess.run(command, capture_output=True, timeout=5 * DEADLINE_SECONDS, check=False)
    return Outcome(done.returncode, (done.stdout + done.stderr).decode(errors="replace"))


class Repeating(Synthetic):
    """Its batches name one command list many times."""

    def __init__(self, *, steps=4096, barriers=False, broken=False):
        super().__init__()
        work = self.work("a", 1).variant << 4
        self.add("CommandList", struct.pack("<I", 2 if barriers else work) * steps, id=1)
        self.add("CommandList", struct.pack("<I", 15 if broken else work), id=2)
        self._steps, self._serial = steps, 0

    def batch(self, repeats, *, timed=False):
        self._serial += 1
        place = {"time": ORIGIN + 1000 * self._serial, "queue": 10, "serial": self._serial}
        self.add("Submit", struct.pack("<I", 1) * repeats + struct.pack("<I", 2), flags=1, **place)
        if timed:
            self.add("Times", bytes(2) + leb128(repeats * self._steps + 1) + leb128(1), **place)
