"""Answers a program's questions under --confirm: which barriers one command buffer can do without."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vkpulse.features.barriers.check import check
from vkpulse.features.barriers.records import Command, UncheckableError, checked_devices, read_device
from vkpulse.features.barriers.sequence import unroll
from vkpulse.target.launcher import Run
from vkpulse.target.polling import AnsweringRequest, Stage
from vkpulse.target.protocol import Message
from vkpulse.target.serving import Serving
from vkpulse.trace import Trace, read_trace
from vkpulse.trace.records import split_fields, stream_header, without_modules


def barriers_to_leave_out(trace: Trace) -> bytes:
    """For a trace of one command buffer, whose shadows the layer encloses in barriers for everything.

    Those before its first work and after its last stay: they are for other command buffers.
    """
    (device,) = checked_devices(trace)
    recorded = read_device(trace, device)
    sequence = unroll(trace, recorded)
    kept = check(sequence).kept.copy()
    works = np.flatnonzero(sequence.kind <= Command.OTHER_WORK)
    if not len(works):
        return b""
    kept[np.concatenate([sequence.command[1 : works[0]], sequence.command[works[-1] :]])] = True
    is_left_out = (recorded.kind == Command.BARRIER) & ~kept
    pairs = [
        (id_, index)
        for id_, own in recorded.lists.items()
        for index in np.flatnonzero(is_left_out[own.start : own.stop])
    ]
    return np.array(pairs, "<u4").tobytes()


class ConfirmRequest(AnsweringRequest):
    REPLY = "ConfirmStatus"

    def __init__(self, endpoint: str) -> None:
        super().__init__(endpoint, None)
        self.has_left_out = False
        self._definitions = bytearray()
        self._modules: dict[int, bytes] = {}

    def _repeat(self) -> None:
        self.has_left_out |= bool(self._send_answer("Confirm"))

    def _take(self, status: Message) -> bool:
        if status["stage"] != Stage.ARMED or status["request"] != self.id:
            return True
        definitions, question = split_fields(status.tail, 2)[:2]
        if (whole := self._accept(status, definitions)) is None:
            return False
        self._definitions += without_modules(whole, self._modules)
        self._follow(question, lambda asked: self._worker.submit(self._decide, bytes(self._definitions) + asked))
        return False

    def _decide(self, chunks: bytes) -> bytes:
        try:
            return barriers_to_leave_out(read_trace(stream_header(len(chunks)) + chunks, modules=self._modules))
        except UncheckableError:
            return b""


@contextmanager
def confirming(notify: Callable[[str], object]) -> Iterator[Serving]:
    """Run the program through what this gives."""
    errors: list[Exception] = []
    requests: list[ConfirmRequest] = []

    def request_at(endpoint: str) -> ConfirmRequest:
        requests.append(ConfirmRequest(endpoint))
        return requests[-1]

    yield Serving(request_at, errors.append)
    if errors:
        raise errors[0]
    if requests and not any(request.has_left_out for request in requests):
        notify(
            "--confirm measured nothing. It needs a command buffer that is submitted three times or more, "
            "with an unneeded barrier between its own commands."
        )


@contextmanager
def launch_confirming(
    command: Sequence[str], environment: Mapping[str, str], output: Path | None, notify: Callable[[str], object]
) -> Iterator[Run]:
    """As `launch`."""
    with confirming(notify) as serving, serving.launched(command, environment, output, notify) as run:
        yield run
