"""The child process in which we use a driver, since one may crash or hang and must not take the caller along.

The parent names a function, as "module:function", and its arguments. The child announces each step before it begins,
so that one that never ends can be named, and answers with the function's result or its VkpulseError.
"""

import os
import pkgutil
import socket
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from vkpulse.children import SAFE_IMPORTS, last_words
from vkpulse.children.running import Limits, Outcome, Process, Running, Watcher
from vkpulse.errors import VkpulseError

PATIENCE_SECONDS = 60  # beyond the limit, for a step that no shader of the user's can prolong
SEVERAL = "one of the variants"  # the subject of a submit that runs more than one
_DYING_SECONDS = 5  # a process that is stuck in the kernel's driver ends only once the GPU has been reset


class Step(NamedTuple):
    name: str
    subject: Any
    began_ns: int  # by time.monotonic_ns
    cpu_ns: int  # that the child had used by then


# In the child.
_parent: Connection | None = None
current = Step("opening", "the device", 0, 0)


class ChildEndedError(Exception):
    """It crashed, or outgrew a limit."""


class RunError(VkpulseError):
    """The driver failed, crashed or hung, in the step that the child last announced."""


class Child:
    """After any error it is of no further use."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-c", f"import {__name__} as child; child.serve({theirs.fileno()})"]
            variables = {**environment, **SAFE_IMPORTS, "OPENBLAS_NUM_THREADS": "1"}
            self._process = Process(command, variables, [theirs.fileno()])
        self._connection = Connection(ours.detach())
        self.output = self._process.output
        self.step = _step("opening", "the device")
        self.steps: dict[str, Step] = {}  # the latest of each name

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, function: str, *arguments: Any) -> None:
        """Has it do work ahead of a call, without waiting. The call meets any error again."""
        self._send(function, arguments, answers=False)

    def call(
        self, function: str, *arguments: Any, limits: Limits, timed: Collection[str] = (), watch: Watcher | None = None
    ) -> Any:
        """The time limit holds for each step that `timed` names. Raises its VkpulseError, or ChildEndedError."""

        def follow(child: Running) -> None:
            child.began = self.step.began_ns / 1e9 + (0 if self.step.name in timed else PATIENCE_SECONDS)
            if watch:
                watch(child)

        self.step = _step("opening", "the device")
        self._send(function, arguments, answers=True)
        while self._process.wait(limits, follow, self._connection.fileno()):
            try:
                message = self._connection.recv()
            except (EOFError, OSError):
                break
            if isinstance(message, VkpulseError):
                raise message
            if not isinstance(message, Step):
                return message
            self.step = self.steps[message.name] = message
        raise ChildEndedError

    def close(self, exit_seconds: float = 0) -> Outcome:
        """Kills it, unless it exits by itself within `exit_seconds`."""
        self._connection.close()
        if exit_seconds:
            now = time.monotonic()
            self._process.wait(Limits(exit_seconds), lambda child: setattr(child, "began", now))
        return self._process.end(_DYING_SECONDS)

    def _send(self, function: str, arguments: tuple[Any, ...], *, answers: bool) -> None:
        with suppress(OSError):  # if it has ended, the call finds out why
            self._connection.send((function, arguments, answers))


def probe(task: str, environment: Mapping[str, str], *arguments: Any) -> dict[str, Any]:
    """A task of gpu/probe.py. In its answer, "error" says what went wrong and "stderr" is what the driver printed."""
    answer = {}
    with Child(environment) as child:
        with suppress(ChildEndedError):
            answer = child.call("vkpulse.gpu.probe:answer", task, *arguments, limits=Limits(0))
        outcome = child.close(PATIENCE_SECONDS)  # a layer finishes its files at the exit
    if outcome.ending == "timed_out":
        answer = {"error": f"a test program hung for {PATIENCE_SECONDS} s."}
    elif not outcome.done:
        ending = "ran out of memory" if outcome.cut_short else f"crashed (status {outcome.status})"
        answer = {"error": f"a test program {ending}. {last_words(outcome.message)}".strip()}
    return answer | {"stderr": outcome.message}


def announce(name: str, subject: Any = "") -> None:
    """In the child."""
    global current  # noqa: PLW0603
    current = _step(name, subject)
    if _parent:
        _parent.send(current)


def serve(descriptor: int) -> None:
    """The child's main function."""
    global _parent  # noqa: PLW0603
    _parent = parent = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    while True:
        try:
            function, arguments, answers = parent.recv()
        except EOFError:
            return
        try:
            answer = pkgutil.resolve_name(function)(*arguments)  # a missing loader fails the import
        except VkpulseError as error:
            answer = error
        if answers:
            parent.send(answer)


def _step(name: str, subject: Any) -> Step:
    return Step(name, subject, time.monotonic_ns(), time.process_time_ns())
