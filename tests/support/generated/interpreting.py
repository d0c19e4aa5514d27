"""Has tests/programs/interpreter run scripts, and collects its answers."""

import os
import re
import select
import subprocess
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from support.generated.model import Program
from support.generated.setting import Setting
from support.programs import Programs
from support.running import DEADLINE_SECONDS, Outcome

_ANSWER = re.compile(rb"@ (\w+) (\d+)([ \d]*)\n")


class Controller:
    """This one stands for no controller at all."""

    def poll(self) -> None:
        """Called often while a script runs."""

    def serve(self, request: int) -> None:
        """One of the program's threads waits for this to return."""


@dataclass
class Answers:
    outputs: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    thread_ids: dict[int, int] = field(default_factory=dict)
    heap: int | None = None
    """Bytes that were allocated when the script had ended."""
    heap_of_the_layer: int = 0


class Interpreter:
    """A context manager. A hang raises TimeoutError."""

    def __init__(self, programs: Programs, setting: Setting, environment: Mapping[str, str]) -> None:
        command = [programs.interpreter, setting.device, str(setting.queues), setting.rendering]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, env=environment, bufsize=0, **pipes)
        os.set_blocking(self.process.stdin.fileno(), False)
        self._output = self._input = b""

    def __enter__(self) -> "Interpreter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.process.kill()
        if failure:
            print("The program's output:", (self._output + self.process.stdout.readall()).decode(errors="replace"))
        self.process.__exit__(None, None, None)

    def run(self, program: Program, controller: Controller) -> Answers:
        """Returns early if the process ends."""
        answers = Answers()
        self._input = program.script.encode()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while answers.heap is None and self._exchange(controller, deadline):
            for kind, subject, value in _ANSWER.findall(self._output):
                if kind == b"output":
                    answers.outputs[int(subject)].append(list(map(int, value.split())))
                elif kind == b"thread":
                    answers.thread_ids[int(subject)] = int(value)
                elif kind == b"heap":
                    answers.heap_of_the_layer, answers.heap = int(subject), int(value)
                else:
                    controller.serve(int(subject))
                    self._input += b"\n"
            self._output = _ANSWER.sub(b"", self._output)
        return answers

    def end(self, controller: Controller) -> Outcome:
        self._input = b""
        self.process.stdin.close()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self._exchange(controller, deadline):
            pass
        return Outcome(self.process.wait(DEADLINE_SECONDS), self._output.decode(errors="replace"))

    def _exchange(self, controller: Controller, deadline: float) -> bool:
        """False at the end of the output."""
        if time.monotonic() > deadline:
            raise TimeoutError("the program hangs")
        controller.poll()
        sink = [self.process.stdin] if self._input else []
        readable, writable, _ = select.select([self.process.stdout], sink, [], 0.02)
        if writable:
            try:
                self._input = self._input[self.process.stdin.write(self._input) or 0 :]
            except BrokenPipeError:
                self._input = b""
        news = self.process.stdout.read(1 << 16) if readable else None
        self._output += news or b""
        return news != b""
