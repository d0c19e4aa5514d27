"""Run vkpulse as a user does: as a process, in a folder and with a home of its own."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.programs import ROOT
from support.running import Profile

NOT_INHERITED = ("VK_", "VKPULSE", "XDG_", "PYTHONUNBUFFERED")
NEWER_VULKAN = ROOT / "build" / "newer-vulkan"
TIMEOUT = 120

# A Vulkan program that makes exactly one dispatch, of the kernel "probe".
ONE_DISPATCH = [sys.executable, "-m", "vkpulse.gpu.probe", "dispatch"]
ONE_DISPATCH_LINE = shlex.join(ONE_DISPATCH)


def lavapipe(prefix):
    return next(Path(prefix).glob("share/vulkan/icd.d/lvp_icd*.json"), None)


class Shell:
    def __init__(self, folder, vkpulse=(sys.executable, "-m", "vkpulse")):
        self.folder = folder
        self.vkpulse_command = list(vkpulse)
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self.environment |= {"HOME": str(folder), "TMPDIR": str(self.temporary), "XDG_RUNTIME_DIR": str(folder)}
        self.environment["MESA_SHADER_CACHE_DISABLE"] = "true"
        if driver := lavapipe("/usr"):
            self.environment["VK_ICD_FILENAMES"] = str(driver)

    def use_newer_vulkan(self):
        if not lavapipe(NEWER_VULKAN):
            pytest.skip("no newer loader in build/newer-vulkan; tools/test fetches one where micromamba exists")
        self.environment["VK_ICD_FILENAMES"] = str(lavapipe(NEWER_VULKAN))
        self.environment["LD_LIBRARY_PATH"] = str(NEWER_VULKAN / "lib")

    def run(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": TIMEOUT} | options
        environment = self.environment | (env or {})
        return subprocess.run(command, cwd=self.folder, env=environment, errors="replace", check=False, **options)

    def vkpulse(self, *arguments, **options):
        return self.run(*self.vkpulse_command, *arguments, **options)

    @contextmanager
    def start_vkpulse(self, *arguments):
        """In a process group of its own, which is killed at the end."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*self.vkpulse_command, *arguments]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, start_new_session=True, **pipes
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def report(self, trace, *arguments):
        result = self.vkpulse("report", trace, "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def dispatches(self, trace):
        """Read in this process, which spares the start of a command."""
        kernels = Profile(0, "", self.folder / trace).report["kernels"]
        return sum(kernel["count"] for kernel in kernels if kernel["kind"] == "dispatch")


def error_line(result, status=1):
    """The failure's message, having checked that it is one line with the right status."""
    assert result.returncode == status, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("vkpulse: ")
    return line
