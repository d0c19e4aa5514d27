"""What the keys c, e and i ask of the program: a capture, a snapshot to explain, or a line profile.

Each request has a thread and a socket of its own, so that the view's figures keep coming.
"""

import shlex
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from vkpulse.api import connect
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.transfer import TransferError
from vkpulse.features.explain.session import Explainer
from vkpulse.features.lines.substitutes import Probing
from vkpulse.live.state import Activity, Explained, Notice, Reply
from vkpulse.substitution.running import ReplaceRequest
from vkpulse.target.polling import ProgramEndedError
from vkpulse.target.selector import Selector
from vkpulse.text import size
from vkpulse.trace.tables import Kernel

Post = Callable[[Reply], object]

_BAR = 24
_BETWEEN_BARS = 0.1


class _WithdrawnError(Exception):
    pass


class BackgroundRequest(ABC):
    def __init__(self, keys: Path | None) -> None:
        self._keys = keys
        self._thread: threading.Thread | None = None
        self._withdrawn = threading.Event()

    def toggle(self, endpoint: str, kernel: Kernel, post: Post) -> None:
        """Makes the request, or withdraws the one under way."""
        if self._thread and self._thread.is_alive():
            self._withdrawn.set()
            return
        self._withdrawn.clear()
        self._thread = threading.Thread(target=self._run, args=(endpoint, kernel, post), name="request", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._withdrawn.set()
        if self._thread:
            self._thread.join()

    @abstractmethod
    def _run(self, endpoint: str, kernel: Kernel, post: Post) -> None: ...

    def _go_on(self, *_: object) -> None:
        if self._withdrawn.is_set():
            raise _WithdrawnError


class Capturer(BackgroundRequest):
    _interrupted: str | None = None  # the kernel whose capture the program still keeps

    def _run(self, endpoint: str, kernel: Kernel, post: Post) -> None:
        shown_at = 0.0

        def progress(received: int, total: int) -> None:
            nonlocal shown_at
            self._go_on()
            if time.monotonic() - shown_at > _BETWEEN_BARS:
                shown_at, done = time.monotonic(), _BAR * received // max(total, 1)
                post(Activity(f"Fetching {'━' * done}{'·' * (_BAR - done)} {size(received)} of {size(total)}"))

        post(Activity(f"Capturing the next execution of {kernel.name}. Press c again to withdraw."))
        select = None if self._interrupted == kernel.id else kernel.id
        self._interrupted = None
        try:
            with connect(endpoint, self._keys) as program:
                capture = program.capture(select, Path(), progress=progress, meanwhile=self._go_on)
            lines = capture.describe()
            if capture.snapshots:
                lines.append(f"Next: vkpulse explain {shlex.quote(str(capture.path))}")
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


class SnapshotExplainer(BackgroundRequest):
    def _run(self, endpoint: str, kernel: Kernel, post: Post) -> None:
        post(Activity(f"Explaining the next execution of {kernel.name}. Press e again to stop."))
        reply: Reply
        try:
            with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder, Explainer() as session:
                path = Path(folder, "kernel.vksnap")
                with connect(endpoint, self._keys) as program:
                    capture = program.capture(
                        kernel.id, path, tool="snapshot", progress=self._go_on, meanwhile=self._go_on
                    )
                for doubt in (each.text for each in capture.snapshots if not each.matches and each.text):
                    post(Notice(doubt, is_failure=True, lasts=True))
                session.meanwhile = self._go_on
                reply = Explained(kernel.id, session.explain(path, shared=True))
        except _WithdrawnError:
            reply = Notice("The explanation was stopped.")
        except TransferError as error:
            reply = Notice(f"{error.cause} Press e to try again.", is_failure=True, lasts=True)
        except (VkpulseError, OSError) as error:
            reply = Notice(str(error), is_failure=True, lasts=True)
        post(Activity(""))
        post(reply)


class Prober(BackgroundRequest):
    def _run(self, endpoint: str, kernel: Kernel, post: Post) -> None:

        def tell(text: str) -> None:
            post(Notice(text[0].upper() + text[1:], is_failure=True, lasts=True))

        post(Activity(f"Measuring the lines of {kernel.name}. Press i again to stop."))
        request = ReplaceRequest(Selector(kernel.id), 0, Probing(), tell)
        try:
            with closing(request.order_at(endpoint, self._keys)) as order, suppress(ProgramEndedError):
                request.follow(order, lambda: not self._withdrawn.is_set())
        except (VkpulseError, OSError) as error:
            tell(str(error))
        post(Activity(""))
