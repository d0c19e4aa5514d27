"""Programs that run beside the test, and ways to wait for them."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.running import DEADLINE_SECONDS, UNSUPPORTED
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.json_report import report_json
from vkpulse.target.environment import profiling_environment
from vkpulse.trace import open_trace

# For `python -c`. Left to itself, vkpulse would also find the programs of other tests, and the user's own.
OWN_PROGRAMS_ONLY = """
from pathlib import Path
from vkpulse.__main__ import main
from vkpulse.target import discovery
assert discovery._default_folders and discovery._pids_with_link
discovery._pids_with_link = set
discovery._default_folders = lambda environment, uid: [Path(environment["XDG_RUNTIME_DIR"], "vkpulse")]
main()
"""


class Processes(ExitStack):
    """Has a folder short enough for sockets, and kills what it started."""

    def __init__(self, runner):
        super().__init__()
        self.runner = runner
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="vkp", dir="/tmp")))
        self.endpoint = f"ipc://{self.folder}/program"

    def environment(self, **variables):
        """None removes a variable."""
        settings = {"XDG_RUNTIME_DIR": self.folder, "VKPULSE_LISTEN": self.endpoint} | variables
        # In a forked child, Mesa's exit handler would wait for the thread that writes its cache.
        settings["MESA_SHADER_CACHE_DISABLE"] = "true"
        merged = profiling_environment(self.runner.environment()) | settings
        return {name: str(value) for name, value in merged.items() if value is not None}

    def start(self, command, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = self.environment(**variables)
        process = self.enter_context(subprocess.Popen(command, env=environment, text=True, bufsize=1, **pipes))
        self.callback(process.kill)
        return process

    def scripted(self, **variables):
        return ScriptedProgram(
            self.start([sys.executable, Path(__file__).with_name("scripted_program.py")], **variables)
        )

    def sandbox(self, **variables):
        """A program without Vulkan so far, which takes the steps of the scenario of that name."""
        return ScriptedProgram(self.start(self.runner.command("sandbox"), **variables))

    def vkpulse(self, *arguments, **variables):
        return self.start([sys.executable, "-m", "vkpulse", *map(str, arguments)], VKPULSE=None, **variables)


class ScriptedProgram:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self._await()

    def do(self, *lines):
        for line in lines:
            self.process.stdin.write(line + "\n")
            self._await()

    def threads(self):
        """Those of the layer and of ZeroMQ, by name."""
        names = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(OSError):
                names[(task / "comm").read_text().strip()] = int(task.name)
        return {name: thread for name, thread in names.items() if name.startswith(("vkpulse", "ZMQ"))}

    def end(self):
        """Returns the layer's warnings."""
        return [line for line in finish(self.process).splitlines() if line.startswith("vkpulse: ")]

    def _await(self):
        if self.process.stdout.readline() != "done\n":
            errors = self.process.stderr.read()
            if self.process.wait() == UNSUPPORTED:
                pytest.skip(errors)
            pytest.fail(f"status {self.process.returncode}: {errors}")


def finish(process, status=0):
    """Returns its standard error."""
    _, errors = process.communicate(timeout=DEADLINE_SECONDS)
    assert process.returncode == status, errors
    return errors


def until(condition, *feeds):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, [feed.state for feed in feeds]
        for feed in feeds:
            feed.poll(0.02)
        time.sleep(0 if feeds else 0.02)


def reach(state, *feeds):
    until(lambda: all(feed.state == state for feed in feeds), *feeds)


def executed(feed):
    return {kernel.name: kernel.executed for kernel in feed.recent(1).kernels}


def report_of(path):
    return report_json(analyse(open_trace(path)))


def saved(feed, folder):
    feed.save(path := folder / f"{os.urandom(4).hex()}.vkp")
    return report_of(path)


def counts(report):
    return {kernel["name"]: kernel["count"] for kernel in report["kernels"]}


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return f"tcp://127.0.0.1:{placeholder.getsockname()[1]}"
