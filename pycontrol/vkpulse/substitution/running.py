"""Keeps an order standing: in every process of a launched program, or in one that runs already."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from vkpulse.analysis.kernels import match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.substitution.order import Order, why_no_trial
from vkpulse.substitution.substitutes import Substitution
from vkpulse.target.endpoints import ControllerThread, controller_thread
from vkpulse.target.feed import Feed
from vkpulse.target.launcher import Run, launch
from vkpulse.target.parts import Parts
from vkpulse.target.polling import ProgramEndedError, new_id
from vkpulse.target.recording import Recording
from vkpulse.target.selector import Selector
from vkpulse.target.started import StartedProgram
from vkpulse.trace.tables import Trace

# Seconds.
_TURN = 0.02
_WITHOUT_NEW_TRIALS = 2.0
_BEFORE_TELLING = 5.0
_FOR_THE_LAST_RECORDS = 0.5


@dataclass
class ReplaceRequest:
    selector: Selector
    nth: int  # 0 for any execution
    substitution: Substitution
    notify: Callable[[str], object]
    make_order: Callable[..., Order] = Order
    error: Exception | None = None
    id: int = field(default_factory=new_id)
    _orders: list[Order] = field(default_factory=list)

    def why_nothing(self, trace: Trace | None = None) -> str:
        counted = None
        if trace and not self.selector.conditions:
            with suppress(VkpulseError):
                counted = sum(kernel.executed for kernel in match_kernels(trace, self.selector.kernel))
        return why_no_trial(self.selector, self.nth, self._orders, counted)

    def order_at(self, endpoint: str, keys: Path | None = None) -> Order:
        self._orders.append(self.make_order(endpoint, keys, self.selector, self.nth, self.substitution, self.notify))
        self._orders[-1].id = self.id
        return self._orders[-1]

    @contextmanager
    def launched(self, command: Sequence[str], environment: Mapping[str, str], output: Path | None) -> Iterator[Run]:
        """As `launch`."""
        with (
            controller_thread({**environment, "VKPULSE_LINES": "1"}, self._serve) as controller,
            launch(
                command, controller.environment, output, notify=self.notify, meanwhile=controller.thread.start
            ) as run,
        ):
            controller.stopping.set()
            controller.thread.join()
            yield run

    def run_beside(self, command: Sequence[str], environment: Mapping[str, str], output: Path) -> int:
        """For a script, whose signals and children `launched` would take over. Returns the program's status."""
        with (
            Parts(output) as parts,
            controller_thread({**environment, "VKPULSE_LINES": "1"}, self._serve) as controller,
        ):
            controller.thread.start()
            program = StartedProgram(command, controller.environment | {"VKPULSE_OUTPUT": parts.pattern})
            try:
                while (status := program.status()) is None:
                    time.sleep(_TURN)
            finally:
                program.stop(signal.SIGTERM)
            if not parts.files() or not parts.output:
                raise VkpulseError(program.why_unseen())
            parts.install(parts.output)
        return status

    def record(self, endpoint: str, keys: Path | None, output: Path, goes_on: Callable[[], bool]) -> None:
        """Until the trials have come to an end, the program has, or `goes_on` says no."""
        with Recording(output) as recording, Feed(endpoint, keys, False, recording) as feed:

            def keeps_up() -> bool:
                feed.poll(0)
                return feed.state != "ended" and goes_on()

            with closing(self.order_at(feed.endpoint, keys)) as order, suppress(ProgramEndedError):
                self.follow(order, keeps_up)
            until = time.monotonic() + _FOR_THE_LAST_RECORDS
            while feed.state != "ended" and time.monotonic() < until:
                feed.poll(_TURN)
        if not feed.generation:
            raise VkpulseError(
                f"no program answered at {feed.endpoint}. "
                "Start it with VKPULSE=1, VKPULSE_LINES=1 and this endpoint in VKPULSE_LISTEN."
            )

    def follow(self, order: Order, goes_on: Callable[[], bool]) -> None:
        """Until the trials have come to an end, or `goes_on` says no."""
        progress, changed_at, told = 0, time.monotonic(), False
        while goes_on() and not order.step(_TURN):
            now = time.monotonic()
            if order.progress != progress or (progress and order.is_busy):
                progress, changed_at = order.progress, now
            elif progress and order.ends_by_itself and now - changed_at > _WITHOUT_NEW_TRIALS:
                return
            elif (
                order.status
                and not (told or order.is_busy or order["executions"])
                and now - changed_at > _BEFORE_TELLING
            ):
                told = True
                self.notify(
                    f"still waiting for {self.selector}. Only command buffers that are recorded from now on can take "
                    "other shaders."
                )

    def _serve(self, controller: ControllerThread) -> None:
        standing: list[Order] = []
        while not controller.stopping.wait(0 if standing else _TURN):
            standing += map(self.order_at, controller.new_endpoints())
            for order in list(standing):
                if self._is_over(order, _TURN / len(standing)):
                    standing.remove(order)
                    order.close()
        for order in standing:
            order.close()

    def _is_over(self, order: Order, timeout: float) -> bool:
        try:
            return order.step(timeout)
        except ProgramEndedError:
            return True
        except Exception as error:  # for the main thread to raise, once the program has ended
            self.error = error
            return True
