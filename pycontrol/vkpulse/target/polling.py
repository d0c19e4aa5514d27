"""A request that is repeated for as long as it stands. The program may be waiting for an answer to a question, and
can ask it only in its reply."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import IntEnum
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.connection import Change, Connection
from vkpulse.target.endpoints import IPC
from vkpulse.target.protocol import MOST_DEFINITIONS, Message
from vkpulse.text import as_text

LONGEST_TEXT = 500
_PIECE = 60 << 10

# Seconds.
_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.02
_BEFORE_REPEATING = 1.0


class Stage(IntEnum):
    IDLE = 0
    UNAVAILABLE = 1
    ARMED = 2
    CAPTURING = 3
    DONE = 4
    FAILED = 5
    ENDED = 6


class ProgramEndedError(VkpulseError):
    """The program ended before the chosen execution."""


def new_id() -> int:
    return secrets.randbits(63) + 1


class PolledRequest(ABC):
    REPLY: str

    def __init__(self, endpoint: str, keys: Path | None) -> None:
        self.connection = Connection(endpoint, keys)
        self.id = new_id()
        self.status: Message | None = None
        self.heard_at = time.monotonic()
        self._defined = 0
        self._partial = bytearray()
        self._pause = _SHORTEST_PAUSE
        self._due = 0.0

    def __getitem__(self, field: str) -> int:
        return self.status[field] if self.status else 0

    def close(self) -> None:
        self.connection.send("Release", request=self.id)
        self.connection.close()

    def step(self, timeout: float) -> bool:
        """Takes the exchange a little further. True once it is done; raises if it never will be."""
        if (now := time.monotonic()) >= self._due:
            self._due = now + _BEFORE_REPEATING
            self._repeat()
        event = self.connection.receive(max(min(timeout, self._due - now), _SHORTEST_PAUSE))
        if isinstance(event, Change):
            self._due = 0
            if not event.connected and self.status and self.connection.endpoint.startswith(IPC):
                raise self.ended()
        elif event and event.name == "Refusal":
            raise VkpulseError(f"the program refused: {as_text(event.tail[:LONGEST_TEXT])}.")
        elif event and event.name == self.REPLY:
            if self.status and event["session"] != self["session"]:
                raise self.ended()
            return self._take(event)
        return False

    @abstractmethod
    def ended(self) -> VkpulseError:
        """What to say now that the program has ended."""

    @abstractmethod
    def _repeat(self) -> None: ...

    @abstractmethod
    def _take(self, status: Message) -> bool: ...

    def _send(self, name: str, tail: bytes, **values: int) -> None:
        self.connection.send(name, tail, session=self["session"], request=self.id, definitions=self._defined, **values)

    def _accept(self, status: Message, definitions: bytes) -> bytes | None:
        """The new definitions once they are all there; until then the request is repeated at once."""
        self.status = status
        self.heard_at = time.monotonic()
        self._due = 0
        if status["definitions"] == self._defined:
            self._defined += len(definitions)
            self._partial += definitions
        if self._defined > MOST_DEFINITIONS:
            raise VkpulseError("the program sends records that cannot be right. Restart it.")
        if self._defined < status["defined"]:
            return None
        whole, self._partial = self._partial, bytearray()
        return bytes(whole)

    def _pace(self, *, has_news: bool) -> None:
        self._pause = _SHORTEST_PAUSE if has_news else min(2 * self._pause, _LONGEST_PAUSE)
        self._due = 0 if has_news else time.monotonic() + self._pause


class AnsweringRequest(PolledRequest):
    """Works out each answer beside the exchange, since the layer gives up on a controller that falls silent."""

    def __init__(self, endpoint: str, keys: Path | None) -> None:
        super().__init__(endpoint, keys)
        self._worker = ThreadPoolExecutor(1, "answers")
        self._question = 0
        self._answer: Future[bytes] | None = None

    def close(self) -> None:
        super().close()
        self._worker.shutdown(cancel_futures=True)

    def ended(self) -> VkpulseError:
        return ProgramEndedError("the program ended.")

    def _follow(self, question: bytes, start_answer: Callable[[bytes], Future[bytes]]) -> None:
        """`question` is that of the latest status, and empty if there is none."""
        if not question:
            self._answer = None
        elif self["question"] != self._question:
            self._question, self._answer = self["question"], start_answer(question)
        self._pace(has_news=bool(question) and (self._answer is None or self._answer.done()))

    def _send_answer(self, name: str, **values: int) -> bytes | None:
        """Sends the piece of it that the layer lacks, or no answer while there is none. Returns the whole."""
        if not (self._answer and self._answer.done()):
            self._send(name, b"", **values)
            return None
        answer, offset = self._answer.result(), self["received"]
        self._send(name, answer[offset:][:_PIECE], offset=offset, size=len(answer), question=self._question, **values)
        return answer
