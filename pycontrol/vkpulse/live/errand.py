"""A request about one kernel, made on a thread and a socket of its own, so that the view's figures keep coming."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from vkpulse.live.state import Activity, Notice
from vkpulse.trace.tables import Kernel


class Errand(ABC):
    def __init__(self, keys: Path | None) -> None:
        self._keys = keys
        self._thread: threading.Thread | None = None
        self._withdrawn = threading.Event()

    def toggle(self, endpoint: str, kernel: Kernel, post: Callable[[Notice | Activity], object]) -> None:
        """Makes the request, or withdraws the one under way."""
        if self._thread and self._thread.is_alive():
            self._withdrawn.set()
            return
        self._withdrawn.clear()
        self._thread = threading.Thread(target=self._run, args=(endpoint, kernel, post), name="errand", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._withdrawn.set()
        if self._thread:
            self._thread.join()

    @abstractmethod
    def _run(self, endpoint: str, kernel: Kernel, post: Callable[[Notice | Activity], object]) -> None: ...
