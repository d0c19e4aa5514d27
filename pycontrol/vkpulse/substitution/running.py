"""Keeps an order standing: in every process of a launched program, or in one that runs already."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from vkpulse.analysis.kernels import match_kernels
from vkpulse.errors import VkpulseError
from vkpulse.substitution.order import Order, why_no_trial
from vkpulse.substitution.substitutes import Substitution
from vkpulse.target.feed import Feed
from vkpulse.target.launcher import Run
from vkpulse.target.polling import ProgramEndedError, new_id
from vkpulse.target.recording import Recording
from vkpulse.target.selector import Selector
from vkpulse.target.serving import Serving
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
    setting: str = "1"  # of VKPULSE_LINES, for a program that is launched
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

    def launched(
        self, command: Sequence[str], environment: Mapping[str, str], output: Path | None
    ) -> AbstractContextManager[Run]:
        """As `launch`."""
        return self._serving().launched(command, {**environment, "VKPULSE_LINES": self.setting}, output, self.notify)

    def run_beside(self, command: Sequence[str], environment: Mapping[str, str], output: Path) -> int:
        """For a script, whose signals and children `launched` would take over. Returns the program's status."""
        return self._serving().run_to_end(command, {**environment, "VKPULSE_LINES": self.setting}, output)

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

    def _serving(self) -> Serving:
        def note_error(error: Exception) -> None:
            self.error = error

        return Serving(self.order_at, note_error)
