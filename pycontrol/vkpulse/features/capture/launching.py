"""Runs a program to its end, and captures in whichever of its processes gets to the chosen execution first."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import ProgramEndedError, Request
from vkpulse.features.capture.snapshot import Snapshots, add_times
from vkpulse.features.capture.tool import Capture, CaptureError, SavedSnapshot, Tool, unused_path
from vkpulse.features.capture.tools import allowing_captures
from vkpulse.features.capture.transfer import deliver, reserve, take_local, with_checks
from vkpulse.files import CAPTURES, Output
from vkpulse.target.endpoints import ControllerThread, controller_thread
from vkpulse.target.launcher import Run, launch
from vkpulse.target.matching import why_no_match
from vkpulse.target.selector import Selector

_TURN = 0.02
_KILLED = 128
# A program that runs on for longer than these seconds should not leave the user waiting for nothing.
_BEFORE_TELLING_FAILURE = 1.0
_BEFORE_TELLING_NO_MATCH = 10.0

Launcher = Callable[..., AbstractContextManager[Run]]  # takes the arguments of `launch`


def capture_launched(
    command: Sequence[str],
    environment: Mapping[str, str],
    tool: Tool,
    selector: Selector,
    output: Path,
    notify: Callable[[str], object],
) -> int:
    """Returns the program's status. As `launch` does, it takes over the process's signals and children."""
    told: set[str] = set()

    def tell_once(note: str) -> None:
        if note not in told:
            told.add(note)
            notify(note)

    while True:
        with (
            reserve(output, selector, CAPTURES[tool.suffix]) as destination,
            allowing_captures(tool, environment, tell_once) as allowed,
        ):
            attempt = _Attempt(tool, selector, output, destination, notify)
            with attempt.running(command, allowed, launch) as run, suppress(VkpulseError, OSError):
                status = run.status
                if attempt.capture:  # the snapshot is as good without them
                    add_times(attempt.capture.snapshots, run.trace, destination)
        if attempt.capture:
            # Only now, when a replay competes with the program neither for the GPU nor for its memory.
            for line in with_checks(attempt.capture).describe_checks():
                notify(line)
            return status
        error = attempt.error or attempt.why_none()
        if not isinstance(error, VkpulseError):
            raise error
        successor = tool.retry(error) if isinstance(error, CaptureError) and status < _KILLED else None
        if successor is None:
            raise VkpulseError(str(error), status or 1) from error
        notify(f"{error} Running the program again with other settings.")
        tool = successor


def lift_launched(
    command: Sequence[str], environment: Mapping[str, str], selector: Selector, folder: Path, launcher: Launcher
) -> list[SavedSnapshot]:
    """Snapshots of each kernel or shape, for our own use: unannounced, and not yet checked."""
    tool = Snapshots()
    with (
        reserve(folder, selector, CAPTURES[tool.suffix]) as destination,
        allowing_captures(tool, environment, lambda _: None) as allowed,
    ):
        attempt = _Attempt(tool, selector, folder, destination, lambda _: None)
        with attempt.running(command, allowed, launcher):
            pass
    if attempt.error:
        raise attempt.error
    return attempt.capture.snapshots if attempt.capture else []


class _Attempt:
    def __init__(
        self, tool: Tool, selector: Selector, output: Path, destination: Output, notify: Callable[[str], object]
    ) -> None:
        self.capture: Capture | None = None
        self.error: Exception | None = None
        self._tool, self._selector, self._notify = tool, selector, notify
        self._output, self._destination = output, destination
        self._requests: list[Request] = []
        self._open: list[Request] = []
        self._news_at = time.monotonic() + _BEFORE_TELLING_NO_MATCH

    @contextmanager
    def running(self, command: Sequence[str], environment: Mapping[str, str], launcher: Launcher) -> Iterator[Run]:
        """Entered once the program has ended."""
        # Beside the destination: a capture can be larger than the temporary folder.
        with (
            tempfile.TemporaryDirectory(dir=self._destination.folder) as folder,
            controller_thread(
                {**environment, "VKPULSE_CAPTURE_FOLDER": folder}, partial(self._serve, Path(folder))
            ) as controller,
            launcher(command, controller.environment, notify=self._notify, meanwhile=controller.thread.start) as run,
        ):
            controller.stopping.set()
            controller.thread.join()
            if self._selector.each_kernel and not self.capture and not self.error:
                self._take_unfinished(Path(folder))
            yield run

    def _take_unfinished(self, folder: Path) -> None:
        """A program that was killed, as by Ctrl-C, has left what it had lifted so far."""
        files, requests = list(folder.glob("*/vkpulse-lift-*")), [each for each in self._requests if each["executions"]]
        if len(files) == len(requests) == 1:
            self._deliver(requests[0], files[0])

    def _deliver(self, request: Request, file: Path) -> None:
        if self._output.is_dir() and not self._selector.each_kernel:
            path = unused_path(self._output, request.kernel(), self._tool.suffix)
            with Output(path, self._destination.kind) as destination:
                self.capture = deliver(request, self._tool, file, destination, path)
        else:
            self.capture = deliver(request, self._tool, file, self._destination, self._output)
        for line in self.capture.describe_file():
            self._notify(line)

    def why_none(self) -> VkpulseError:
        requests = self._requests
        furthest = max(requests, key=lambda request: request["executions"], default=None)
        if furthest and furthest["executions"]:
            return furthest.ended()
        if not any(request.status for request in requests):
            return VkpulseError("the program never took the request. Its output, or 'vkpulse doctor', says why.")
        return VkpulseError(why_no_match(self._selector, [request.matcher for request in requests]))

    def _serve(self, folder: Path, controller: ControllerThread) -> None:
        while not controller.stopping.wait(0 if self._open else _TURN):
            for endpoint in controller.new_endpoints():
                # A process waits for a controller even when there is nothing left to ask of it.
                selector = None if self.capture or self.error else self._selector
                self._requests.append(Request(endpoint, None, self._tool.name, selector))
                self._open.append(self._requests[-1])
            for request in list(self._open):
                if self._is_over(request, folder):
                    self._open.remove(request)
                    request.close()
            if time.monotonic() > self._news_at:
                self._news_at = math.inf
                self._tell_news()
        for request in self._open:
            # The program's last word may still be unread.
            self._is_over(request, folder)
            request.close()

    def _tell_news(self) -> None:
        if self.error:
            self._notify(f"{self.error} The program runs on.")
        elif self._open and not self.capture and not any(request["executions"] for request in self._open):
            self._notify(f"still waiting: {why_no_match(self._selector, [request.matcher for request in self._open])}")

    def _is_over(self, request: Request, folder: Path) -> bool:
        if self.capture or self.error:
            with suppress(VkpulseError):
                request.step(_TURN / len(self._open))
                return request.status is not None
            return True
        try:
            if not request.step(_TURN / len(self._open)):
                return False
            self._deliver(request, take_local(request, folder))
        except ProgramEndedError:
            pass
        except OSError as error:
            self.error = VkpulseError(f"cannot write {self._output}: {error.strerror}.")
        except Exception as error:  # for the main thread to raise, once the program has ended
            self.error = error
        if self.error:
            self._news_at = time.monotonic() + _BEFORE_TELLING_FAILURE
        return True
