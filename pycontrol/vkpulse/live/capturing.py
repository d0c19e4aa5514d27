"""Captures a kernel's next execution into the current folder, for the view."""

import time
from collections.abc import Callable
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.live.errand import Errand
from vkpulse.live.state import Activity, Notice
from vkpulse.text import size
from vkpulse.trace.tables import Kernel

_BAR = 24
_BETWEEN_BARS = 0.1


class _WithdrawnError(Exception):
    pass


class Capturer(Errand):
    _interrupted: str | None = None  # the kernel whose capture the program still keeps

    def _run(self, endpoint: str, kernel: Kernel, post: Callable[[Notice | Activity], object]) -> None:
        from vkpulse.api import connect
        from vkpulse.features.capture.transfer import TransferError

        shown_at = 0.0

        def go_on() -> None:
            if self._withdrawn.is_set():
                raise _WithdrawnError

        def progress(received: int, total: int) -> None:
            nonlocal shown_at
            go_on()
            if time.monotonic() - shown_at > _BETWEEN_BARS:
                shown_at, done = time.monotonic(), _BAR * received // max(total, 1)
                post(Activity(f"Fetching {'━' * done}{'·' * (_BAR - done)} {size(received)} of {size(total)}"))

        post(Activity(f"Capturing the next execution of {kernel.name}. Press c again to withdraw."))
        select = None if self._interrupted == kernel.id else kernel.id
        self._interrupted = None
        try:
            with connect(endpoint, self._keys) as program:
                lines = program.capture(select, Path(), progress=progress, meanwhile=go_on).describe()
            notice = Notice(" ".join(line[0].upper() + line[1:] for line in lines), lasts=True)
        except _WithdrawnError:
            notice = Notice("The capture was withdrawn.")
        except TransferError as error:
            self._interrupted = kernel.id
            notice = Notice(f"{error.cause} Press c on the same kernel to fetch it again.", is_failure=True, lasts=True)
        except (VkpulseError, OSError) as error:
            notice = Notice(str(error), is_failure=True, lasts=True)
        post(Activity(""))
        post(notice)
