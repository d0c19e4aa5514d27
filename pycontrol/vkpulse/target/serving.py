"""Keeps a request standing in every process of a program that we start."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vkpulse.target.endpoints import ControllerThread, controller_thread
from vkpulse.target.launcher import Run, launch
from vkpulse.target.polling import PolledRequest, ProgramEndedError
from vkpulse.target.started import run_to_end

_TURN = 0.02  # seconds


@dataclass(frozen=True)
class Serving:
    """Both functions are called on the controller's thread."""

    request_at: Callable[[str], PolledRequest]  # for a process's endpoint
    note_error: Callable[[Exception], object]  # for the main thread to raise, once the program has ended

    @contextmanager
    def launched(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: Path | None,
        notify: Callable[[str], object],
    ) -> Iterator[Run]:
        """As `launch`."""
        with (
            controller_thread(environment, self._serve) as controller,
            launch(command, controller.environment, output, notify=notify, meanwhile=controller.thread.start) as run,
        ):
            controller.stopping.set()
            controller.thread.join()
            yield run

    def run_to_end(self, command: Sequence[str], environment: Mapping[str, str], output: Path) -> int:
        """As `run_to_end`."""
        with controller_thread(environment, self._serve) as controller:
            controller.thread.start()
            return run_to_end(command, controller.environment, output)

    def _serve(self, controller: ControllerThread) -> None:
        standing: list[PolledRequest] = []
        while not controller.stopping.wait(0 if standing else _TURN):
            standing += map(self.request_at, controller.new_endpoints())
            for request in list(standing):
                if self._is_over(request, _TURN / len(standing)):
                    standing.remove(request)
                    request.close()
        for request in standing:
            request.close()

    def _is_over(self, request: PolledRequest, timeout: float) -> bool:
        try:
            return request.step(timeout)
        except ProgramEndedError:
            return True
        except Exception as error:
            self.note_error(error)
            return True
