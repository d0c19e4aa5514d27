"""Run a program as a shell would have, and wait for it."""

import ctypes
import errno
import os
import shutil
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.architectures import architecture_of
from vkpulse.target.signals import ENDING, HeldSignals

_PR_SET_CHILD_SUBREAPER = 36
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Process:
    """A started program. It shares our standard streams, our other inherited descriptors and our process group."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], signals: HeldSignals) -> None:
        self._signals = signals
        self.asked_to_end = False
        # Processes that a wrapper script leaves behind become our children, so that we can tell when they end.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        try:
            self.pid = self._spawn(command, environment)
        except OSError as error:
            raise VkpulseError(why_not_started(command[0], error)) from error

    def wait(self, watch: Callable[[], object]) -> int:
        """Passes signals on until the program ends. Returns its exit code, or minus the signal that ended it.

        `watch` is called often at first, and in the end once a second.
        """
        began = time.monotonic()
        while (code := self._reap()) is None:
            watch()
            if received := self._signals.receive(timeout=min(0.02 + (time.monotonic() - began) / 20, 1)):
                self._pass_on(received.number, received.by_whole_group)
        # A Ctrl-C that ended the program is pending here too.
        while received := self._signals.receive(timeout=0):
            self.asked_to_end |= received.number in ENDING
        self._signals.dismiss_witness()
        return code

    def has_descendants(self) -> bool:
        """After `wait`: whether anything that the program started is still running."""
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True

    def _spawn(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        def spawn(arguments: Sequence[str]) -> int:
            mask = self._signals.original_mask
            return os.posix_spawnp(
                arguments[0], list(arguments), environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
            )

        if not command[0]:
            raise VkpulseError("the program's name is empty. Put the command after '--'.")
        try:
            return spawn(command)
        except OSError as error:
            # Shells run a text file that lacks "#!" as a script.
            path = shutil.which(command[0])
            if error.errno != errno.ENOEXEC or path is None or b"\0" in _first_line(path):
                raise
            return spawn(["/bin/sh", path, *command[1:]])

    def _reap(self) -> int | None:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == self.pid:
                return os.waitstatus_to_exitcode(status)
            if pid == 0:
                return None

    def _pass_on(self, number: int, by_whole_group: bool) -> None:
        self.asked_to_end |= number in ENDING
        with suppress(ProcessLookupError, PermissionError):
            if not by_whole_group or os.getpgid(self.pid) != os.getpgrp():
                os.kill(self.pid, number)


def _first_line(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.readline(256)


def shell_status(code: int) -> int:
    """Of a return code, which is negative for a signal."""
    return code if code >= 0 else 128 - code


def why_not_started(program: str, error: OSError) -> str:
    path = Path(program)
    if error.errno in (errno.ENOENT, errno.ENOEXEC) and (found := architecture_of(Path(shutil.which(program) or ""))):
        lack = "its dynamic loader does not exist" if error.errno == errno.ENOENT else "this machine cannot run that"
        return f"cannot run {program}: it is a {found} program, and {lack}. Check it with 'file'."
    if error.errno == errno.ENOENT:
        if shutil.which(program):
            return f"cannot run {program}: its interpreter does not exist. Check its '#!' line or its architecture."
        if "/" in program:
            return f"cannot run {program}: no such file. Check the path."
        remedy = f"Write ./{program} to run the file in this folder." if path.is_file() else "Check the name."
        return f"cannot run {program}: not found on PATH. {remedy}"
    if error.errno == errno.EACCES:
        if os.path.isdir(program):  # noqa: PTH112 - Path.is_dir raises when access is denied
            return f"cannot run {program}: it is a folder. Name the program itself."
        return f"cannot run {program}: it is not executable. Use 'chmod +x', or name its interpreter first."
    if error.errno == errno.ENOEXEC:
        return f"cannot run {program}: it is not a program for this machine. Check its architecture with 'file'."
    return f"cannot run {program}: {error.strerror}."
