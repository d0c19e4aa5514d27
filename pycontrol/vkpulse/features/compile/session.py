"""Runs an investigation from a terminal: shows its progress, prints what it finds, and stops cleanly at Ctrl-C."""

import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from vkpulse.children.running import Limits, Running, Watcher
from vkpulse.features.compile.investigation import Investigator, Request
from vkpulse.features.compile.results import Investigation
from vkpulse.features.compile.text import print_measurements, print_prediction
from vkpulse.text import printable, size


@contextmanager
def _one_temporary_folder() -> Iterator[None]:
    """Around all the stages' folders: an interrupt can come between making one and the `with` that removes it."""
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        tempfile.tempdir = folder
        try:
            yield
        finally:
            tempfile.tempdir = None


@_one_temporary_folder()
def investigate(
    request: Request, found: Investigation, *, measure: bool, confirm: bool, all_passes: bool, as_json: bool
) -> int:
    """Fills `found` and returns the exit status. With `as_json`, standard output is left to the caller."""
    progress, shown, status = Progress(sys.stderr, found.limits), False, 0

    def interrupt(number: int, _: object) -> None:
        nonlocal status
        if not status:  # a second one must not cut the cleaning up short
            status = 128 + number
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        investigator = Investigator(request, found, progress.announce)
        investigator.predict()
        progress.clear()
        shown = bool(found.findings)
        if not as_json or (measure and shown):
            print_prediction(found, sys.stderr if as_json else sys.stdout)
            sys.stdout.flush()
        if measure:
            investigator.measure()
        if confirm:
            investigator.confirm()
        found.complete = True
    except KeyboardInterrupt:
        found.notes.append("It was interrupted, so the stage that was running and all later ones are missing.")
    finally:
        progress.clear()
    if not as_json:
        print_measurements(found, sys.stdout, findings_shown=shown, all_passes=all_passes, assembly=request.assembly)
    # Outgrowing a limit is the slowness that was asked about, and no failure.
    failed = any(stage.outcome.ending in ("failed", "crashed") for stage in found.stages)
    return status or int(failed)


_REDRAW_SECONDS = 0.1
_FIRST_LINE_AFTER = 2
_LINE_EVERY = 15
_CLEAR = "\r\x1b[K"


class Progress:
    """One line that is redrawn on a terminal; elsewhere a line now and then, for stages that take long."""

    def __init__(self, file: TextIO, limits: Limits) -> None:
        self._file, self._limits, self._is_terminal = file, limits, file.isatty()

    def announce(self, stage: str) -> Watcher:
        due = 0.0

        def watch(child: Running) -> None:
            nonlocal due
            now = time.monotonic()
            if now < due or (not self._is_terminal and now - child.began < _FIRST_LINE_AFTER):
                return
            due = now + (_REDRAW_SECONDS if self._is_terminal else _LINE_EVERY)
            elapsed = f"{now - child.began:.1f} s of at most {self._limits.seconds:g}"
            text = f"{printable(stage)}: {elapsed}, {size(child.memory)}"
            columns = shutil.get_terminal_size().columns
            self._write(_CLEAR + text[: columns - 1] if self._is_terminal else f"vkpulse: {text}\n")

        return watch

    def clear(self) -> None:
        if self._is_terminal:
            self._write(_CLEAR)

    def _write(self, text: str) -> None:
        with suppress(OSError):
            print(text, end="", file=self._file, flush=True)
