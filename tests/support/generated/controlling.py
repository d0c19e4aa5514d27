"""The controllers that attend a generated program."""

import time
from contextlib import ExitStack, closing, suppress

from support.generated.interpreting import Controller
from support.generated.model import JOIN
from support.running import DEADLINE_SECONDS, TIMING_MODES
from vkpulse.features.lines.substitutes import Probing
from vkpulse.substitution.order import Order
from vkpulse.target.connection import Change, Connection
from vkpulse.target.feed import Feed
from vkpulse.target.polling import ProgramEndedError
from vkpulse.target.protocol import Message
from vkpulse.target.selector import Selector

_MODE_NUMBERS = {"auto": 0, "barriers": 1, "each": 2}
_NO_SUCH_MODE = 99


class Controllers(ExitStack, Controller):
    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self.endpoint = endpoint
        self.feed: Feed | None = None
        self.order: Order | None = None
        self._connection: Connection | None = None

    def watch(self) -> None:
        self.feed = self.enter_context(Feed(self.endpoint, follow=False))

    def order_probes(self, kernel: str) -> None:
        order = Order(self.endpoint, None, Selector(kernel), 0, Probing(), lambda _: None)
        self.order = self.enter_context(closing(order))

    def poll(self) -> None:
        if self.feed:
            self.feed.poll(0)
        if self.order:
            with suppress(ProgramEndedError):
                self.order.step(0)

    def serve(self, request: int) -> None:
        if request == JOIN:
            self.watch()
            self.await_state("connected")
        else:
            self._switch(TIMING_MODES[request])

    def ask(self, request: str, **values: int) -> Message:
        self._connected().send(request, **values)
        reply = self._receive()
        assert isinstance(reply, Message), "the program hung up"
        return reply

    def hang_up(self) -> None:
        self._connection.close()
        self._connection = None

    def await_state(self, state: str) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.feed.state != state:
            assert time.monotonic() < deadline, f"the feed is {self.feed.state}, not {state}"
            self.feed.poll(0.02)

    def _switch(self, mode: str) -> None:
        """A feed would show the switch only with its next segment. The refusal of a later request comes at once."""
        self._connected().send("SetTiming", mode=_MODE_NUMBERS[mode])
        self.ask("SetTiming", mode=_NO_SUCH_MODE)

    def _connected(self) -> Connection:
        if not self._connection:
            self._connection = self.enter_context(closing(Connection(self.endpoint, None)))
            assert isinstance(self._receive(), Change), "the program does not listen"
        return self._connection

    def _receive(self) -> Message | Change:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not (event := self._connection.receive(1)):
            assert time.monotonic() < deadline, "the program does not answer"
        return event
