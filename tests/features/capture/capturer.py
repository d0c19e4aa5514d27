"""Takes captures with the real RenderDoc and replays them. The namespace keeps its ports apart."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.network import private_network
from support.running import DEADLINE_SECONDS, run
from target.live import Processes, until
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.renderdoc import RenderDoc

HERE = Path(__file__).parent
SYSTEM_PYTHON = "/usr/bin/python3"
ALLOWED = {"VKPULSE_CAPTURE": "renderdoc", "ENABLE_VULKAN_RENDERDOC_CAPTURE": "1"}


def submit_program(megabytes=1):
    return [sys.executable, str(HERE / "submit_program.py"), str(megabytes)]


@dataclass(frozen=True)
class Replay:
    dispatches: list
    regions: list
    calls: list

    @property
    def work(self):
        return " ".join(f"{dispatch['name']}:{dispatch['groups']}" for dispatch in self.dispatches)

    def pointed_at(self, message):
        """The dispatch that the user finds by following the message."""
        marker = re.search(r"after the marker '(.*?)'", message)[1]
        (index,) = (index for index, dispatch in enumerate(self.dispatches) if dispatch["marker"] == marker)
        return index


class Capturer(Processes):
    def __init__(self, runner, network, folder):
        super().__init__(runner)
        self.network = network
        self.output = folder / "out.rdc"
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()

    def bare_environment(self, **variables):
        return self.runner.environment() | {"TMPDIR": str(self.temporary)} | variables

    def capture(self, options, command=None, script="", **variables):
        """Runs `vkpulse capture renderdoc` to its end. A string names a scenario."""
        command = self.runner.command(command) if isinstance(command, str) else command
        arguments = [
            "capture",
            "renderdoc",
            "-o",
            self.output,
            *options.split(),
            *(["--", *command] if command else []),
        ]
        return subprocess.run(
            [sys.executable, "-m", "vkpulse", *arguments],
            env=self.bare_environment(**variables),
            input=script,
            capture_output=True,
            text=True,
            timeout=2 * DEADLINE_SECONDS,
            check=False,
        )

    def serve(self, command, **variables):
        """A program that allows captures, and that runs beside the test."""
        return self.start(command, **(ALLOWED | {"TMPDIR": self.temporary} | variables))

    def replay(self, path=None):
        # RenderDoc's replay now and then dies without a word. A file that it cannot replay fails every time.
        for _ in range(3):
            outcome = run([SYSTEM_PYTHON, HERE / "replay.py", path or self.output], self.runner.environment())
            if outcome.status >= 0:
                break
        assert outcome.status == 0, (outcome.status, outcome.output)
        return Replay(**json.loads(next(line for line in outcome.output.splitlines() if line.startswith('{"disp'))))

    def files(self):
        return sorted(path.name for path in self.output.parent.iterdir())

    def kept_by_program(self):
        return list(self.temporary.glob("vkpulse-capture-*/*"))

    def await_tidiness(self):
        until(lambda: not list(self.temporary.glob("vkpulse-*")))


def perform(program, line):
    program.stdin.write(line + "\n")
    assert program.stdout.readline(), program.stderr.read()


def last_line(outcome):
    return outcome.stderr.splitlines()[-1]


@contextmanager
def open_capturer(runner, folder):
    try:
        RenderDoc().check(os.environ)
    except VkpulseError:
        pytest.skip("RenderDoc is not installed; tools/test installs it where the distribution has it")
    if not Path("/usr/lib/python3/dist-packages/renderdoc.so").exists():
        pytest.skip("python3-renderdoc, which replays the captures, is not installed")
    with private_network() as network, network.board.entered(), Capturer(runner, network, folder) as capturer:
        yield capturer
