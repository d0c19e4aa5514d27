"""Lets a thread talk to every process of a launched program, each of which waits for it before it does any work."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from vkpulse.target.endpoints import IPC, private_endpoint


class Attendance:
    def __init__(self, sockets: Path, environment: dict[str, str], serve: Callable[["Attendance"], object]) -> None:
        self.environment = environment | {"VKPULSE_LISTEN": f"{IPC}{sockets}/%p.sock"}
        self.stopping = threading.Event()
        # Pass its `start` to `launch` as `meanwhile`: it then holds back the same signals as the main thread.
        self.thread = threading.Thread(target=serve, args=(self,), name="attendance", daemon=True)
        self._sockets = sockets
        self._known: set[Path] = set()

    def new_endpoints(self) -> list[str]:
        new = set(self._sockets.glob("*.sock")) - self._known
        self._known |= new
        return [f"{IPC}{path}" for path in new]


@contextmanager
def attendance(environment: Mapping[str, str], serve: Callable[[Attendance], object]) -> Iterator[Attendance]:
    with private_endpoint(environment) as (endpoint, ready):
        own = Attendance(Path(endpoint.removeprefix(IPC)).parent, ready, serve)
        try:
            yield own
        finally:
            own.stopping.set()
            if own.thread.ident:
                own.thread.join()
