"""Builds of the layer and the test programs with sanitizers."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support.programs import ROOT, Programs, cmake, locked
from support.running import Outcome

RACES, LEAKS = (ROOT / "tests" / "sanitizers" / name for name in ("races.supp", "leaks.supp"))
SANITIZERS = {"address": "address,undefined", "thread": "thread"}
# The leak check crashes now and then on its own guess at where a loaded library's thread-local storage lies.
_ADDRESS_OPTIONS = "intercept_tls_get_addr=0:detect_stack_use_after_return=1:verify_asan_link_order=0"
# A suppression needs both stacks of a race, and the driver's compiler soon fills a short history.
# Some programs exit on purpose without joining their threads.
_THREAD_OPTIONS = "history_size=7:report_thread_leaks=0:halt_on_error=1:atexit_sleep_ms=0"


@dataclass(frozen=True)
class SanitizedBuild:
    programs: Programs
    layer_folder: Path
    variables: dict[str, str]
    why_no_leak_check: str


@cache
def sanitized_build(name: str) -> SanitizedBuild:
    """Skips the test where the sanitizer cannot run."""
    flag = f"-fsanitize={SANITIZERS[name]}"
    if obstacle := _obstacle(flag, "detect_leaks=0"):
        pytest.skip(f"a program that does nothing fails here with {flag}: {obstacle}")
    why_no_leak_check = _obstacle(flag, "detect_leaks=1")
    build = ROOT / "build" / f"sanitized-{name}"
    _build(build, flag)
    programs = Programs(_write_launchers(build))
    options = {
        "ASAN_OPTIONS": f"detect_leaks={int(not why_no_leak_check)}:{_ADDRESS_OPTIONS}",
        "LSAN_OPTIONS": f"suppressions='{LEAKS}':print_suppressions=0",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "TSAN_OPTIONS": f"suppressions='{RACES}':{_THREAD_OPTIONS}",
    }
    variables = {name: f"{value}:log_path='{programs.folder}/report'" for name, value in options.items()}
    return SanitizedBuild(programs, build / "installed" / "share", variables, why_no_leak_check)


def has_findings(outcome: Outcome) -> bool:
    """The status does not tell, since a program may end without its exit handlers."""
    return "Sanitizer:" in outcome.output or "runtime error:" in outcome.output


def _build(build: Path, flag: str) -> None:
    with locked(build):
        _compile(build, flag)
        cmake("--install", str(build))


def _compile(build: Path, flag: str) -> None:
    settings = {
        "VKPULSE_TESTS": True,
        "Python_EXECUTABLE": sys.executable,
        "CMAKE_INSTALL_PREFIX": build / "installed",
        "CMAKE_BUILD_TYPE": "None",
        # Without optimisation it builds sooner, and no access is optimised away.
        "CMAKE_CXX_FLAGS": f"{flag} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -O0 -g1",
        "CMAKE_UNITY_BUILD": True,
        # The sanitizers replace parts of the shared libstdc++.
        "VKPULSE_HAS_STATIC_LIBSTDCXX": False,
    }
    cmake("-S", str(ROOT), "-B", str(build), *(f"-D{name}={value}" for name, value in settings.items()))
    targets = ("vkpulse_layer", "scenarios", "interpreter", "misuse", "workload", "fault_layer")
    cmake("--build", str(build), "--parallel", str(len(os.sched_getaffinity(0))), "--target", *targets)


@cache
def _launcher() -> tuple[str, ...]:
    """Older sanitizers crash, some only now and then, where the kernel randomises addresses with over 28 bits."""
    command = ("setarch", os.uname().machine, "-R")
    works = (
        shutil.which("setarch") and subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0
    )
    return command if works else ()


def _write_launchers(build: Path) -> Path:
    """A copy of the folder of programs, in which each is a script that starts the real one."""
    folder = Path(tempfile.mkdtemp(prefix="launchers-", dir=build))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for file in (build / "bin").iterdir():
        if file.suffix:
            (folder / file.name).symlink_to(file)
            continue
        # On the threads that serve controllers, standard error is /dev/null. The link leads to the program's.
        (folder / file.name).write_text(
            '#!/bin/sh\nln -sf /proc/$$/fd/2 "${0%/*}/report.$$"\n'
            f'exec {" ".join(_launcher())} env LD_PRELOAD="$VKPULSE_TEST_PRELOAD" "${{0%/*}}/../bin/{file.name}" "$@"\n'
        )
        (folder / file.name).chmod(0o755)
    return folder


def _obstacle(flag: str, options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        compile_it = [os.environ.get("CXX", "c++"), flag, "-x", "c++", "-", "-o", program := f"{folder}/nothing"]
        # Several runs, since a failure may depend on the addresses.
        for command in [compile_it, *[[*_launcher(), program]] * 10]:
            try:
                subprocess.run(
                    command,
                    input="int main() {}",
                    env=os.environ | {"ASAN_OPTIONS": options},
                    capture_output=True,
                    text=True,
                    timeout=60,
                    check=True,
                )
            except subprocess.SubprocessError as error:
                return " ".join(str(error.stderr or error).split())[:200]
    return ""
