"""Builds the C++ programs in tests/programs."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Programs:
    """A folder that holds the programs, and the fault layer with its manifest."""

    folder: Path

    @property
    def scenarios(self) -> Path:
        return self.folder / "scenarios"

    @property
    def interpreter(self) -> Path:
        return self.folder / "interpreter"

    @property
    def budget_model(self) -> Path:
        return self.folder / "budget_model"

    @property
    def workload(self) -> Path:
        return self.folder / "workload"


@contextmanager
def locked(build: Path) -> Iterator[None]:
    """Two workers that build at once would each link a program while the other runs it."""
    build.mkdir(parents=True, exist_ok=True)
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build_programs(toolchain: str | None = None) -> Programs:
    """Brings build/tests up to date, unless VKPULSE_TEST_PROGRAMS names a copy of its bin folder.

    With the name of a file in cmake/toolchains, cross-builds only `scenarios`.
    """
    if not toolchain and (prebuilt := os.environ.get("VKPULSE_TEST_PROGRAMS")):
        return Programs(Path(prebuilt).resolve())
    build = ROOT / "build" / (f"tests-{toolchain}" if toolchain else "tests")
    with locked(build):
        if not (build / "bin").exists():
            options = ["-DVKPULSE_TESTS=ON", "-DVKPULSE_LAYER=OFF", f"-DPython_EXECUTABLE={sys.executable}"]
            if toolchain:
                options += [
                    f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/cmake/toolchains/{toolchain}.cmake",
                    "-DCMAKE_BUILD_TYPE=None",
                ]
            cmake("-S", str(ROOT), "-B", str(build), *options)
        target = "scenarios" if toolchain else "all"
        cmake("--build", str(build), "--target", target, "--parallel", str(len(os.sched_getaffinity(0))))
    return Programs(build / "bin")


def cmake(*arguments: str) -> None:
    result = subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.fail(f"the test programs do not build:\n{result.stdout}{result.stderr}", pytrace=False)
