"""The harnesses in tests/programs/fuzz, which hold the C++ parsers under AddressSanitizer and UBSan."""

import atexit
import os
import select
import subprocess
import sys
import tempfile
from functools import cache

import pytest

from support.programs import ROOT, build_programs, cmake, locked
from support.running import DEADLINE_SECONDS

# No input of a test's size needs this much.
MOST_MEGABYTES = 1024
ENVIRONMENT = {
    "ASAN_OPTIONS": f"max_allocation_size_mb={MOST_MEGABYTES}:quarantine_size_mb=16:detect_leaks=0:handle_abort=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


class Harness:
    """One process takes all the inputs, and a new one starts after a fault."""

    def __init__(self, program):
        self._program, self._process = program, None
        atexit.register(self._end)

    def run(self, data):
        """Returns the harness's line about this input."""
        if not self._process:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            self._process = subprocess.Popen([self._program], env=os.environ | ENVIRONMENT, **pipes)
        self._process.stdin.write(len(data).to_bytes(4, "little") + data)
        self._process.stdin.flush()
        answered, _, _ = select.select([self._process.stdout], [], [], DEADLINE_SECONDS)
        if answered and (line := self._process.stdout.readline()):
            return line.decode().strip()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace") if answered else "it hangs"
        self._end()
        raise AssertionError(f"{self._program.relative_to(ROOT)} failed:\n{log}")

    def _end(self):
        if self._process:
            with self._process, self._log:
                self._process.kill()
        self._process = None


@cache
def harness(name):
    return Harness(build_harnesses() / f"fuzz_{name}")


@cache
def build_harnesses(clang=None):
    """Returns their folder. With a Clang, they are libFuzzer's programs."""
    build = ROOT / "build" / "libfuzzer" if clang else build_programs().folder.parent
    if clang:
        options = ["-DVKPULSE_TESTS=ON", "-DVKPULSE_LAYER=OFF", "-DVKPULSE_LIBFUZZER=ON"]
        options += [f"-DCMAKE_CXX_COMPILER={clang}", f"-DPython_EXECUTABLE={sys.executable}"]
        cmake("-S", str(ROOT), "-B", str(build), *options)
    elif not (build / "CMakeCache.txt").exists():
        pytest.skip("the test programs were built elsewhere, without the harnesses")
    with locked(build):
        cmake("--build", str(build), "--target", "harnesses", "--parallel", str(len(os.sched_getaffinity(0))))
    return build / "tests" / "programs" / "fuzz"
