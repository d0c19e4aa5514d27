"""A real terminal for `vkpulse top`: a pseudo-terminal, and an emulator that keeps its screen."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte

DEADLINE = 120


class Terminal:
    def __init__(self, command, environment, folder=None, size=(80, 24)):
        self.raw = b""
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        environment = {name: value for name, value in environment.items() if name not in ("COLUMNS", "LINES")}
        environment |= {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.status()
        finally:
            self.process.kill()
            os.close(self._ours)

    @property
    def text(self):
        return "\n".join(self._screen.display)

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def hang_up(self):
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), self._ours)

    def read(self, seconds):
        """Whether anything was printed."""
        with suppress(OSError):  # the last writer has gone
            if select.select([self._ours], [], [], seconds)[0]:
                data = os.read(self._ours, 1 << 16)
                self.raw += data
                self._stream.feed(data)
                return bool(data)
        return False

    def wait_for(self, pattern):
        deadline = time.monotonic() + DEADLINE
        while not (match := re.search(pattern, self.text)):
            has_ended = self.process.poll() is not None
            alive = self.read(0.1) or not has_ended
            assert alive, f"it ended without showing {pattern!r}:\n{self.text}"
            assert time.monotonic() < deadline, f"it never showed {pattern!r}:\n{self.text}"
        return match

    def status(self):
        deadline = time.monotonic() + DEADLINE
        while self.process.poll() is None:
            self.read(0.1)
            assert time.monotonic() < deadline, f"it did not end:\n{self.text}"
        while self.read(0):
            pass
        return self.process.returncode
