"""A program that runs beside its controller, which keeps its own signals and children. `launch` takes those over."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.launcher import why_no_trace
from vkpulse.target.parts import Parts
from vkpulse.target.process import shell_status, why_not_started

_SECONDS_TO_END = 3
_SECONDS_BETWEEN_LOOKS = 0.02


class StartedProgram:
    """With a `terminal`, it prints there and leads a session of its own. Otherwise it shares our streams."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], terminal: int | None = None) -> None:
        self._command, self._environment, self._is_apart = command, environment, terminal is not None
        try:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL if self._is_apart else None,
                stdout=terminal,
                stderr=terminal,
                start_new_session=self._is_apart,
            )
        except OSError as error:
            raise VkpulseError(why_not_started(command[0], error)) from error

    def status(self) -> int | None:
        """As a shell reports it; None while it runs."""
        code = self._process.poll()
        return None if code is None else shell_status(code)

    def why_unseen(self) -> str:
        return why_no_trace(self._command, self._process.poll() or 0, self._environment)

    def stop(self, *signals: signal.Signals) -> None:
        """By each of these in turn and then SIGKILL, for as long as it runs on."""
        for number in (*signals, signal.SIGKILL):
            if self.status() is None:
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    (os.killpg if self._is_apart else os.kill)(self._process.pid, number)
                    self._process.wait(_SECONDS_TO_END)


def run_to_end(
    command: Sequence[str], environment: Mapping[str, str], output: Path, finish: Callable[[], bytes] = bytes
) -> int:
    """For a script. Leaves the program's trace in `output`, with the chunks from `finish`, and returns its status."""
    with Parts(output) as parts:
        program = StartedProgram(command, {**environment, "VKPULSE_OUTPUT": parts.pattern})
        try:
            while (status := program.status()) is None:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            program.stop(signal.SIGTERM)
        if not parts.files() or not parts.output:
            raise VkpulseError(program.why_unseen())
        parts.append(finish())
        parts.install(parts.output)
    return status
