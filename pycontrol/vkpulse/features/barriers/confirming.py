"""Answers a program's questions under --confirm: which barriers one command buffer can do without."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.barriers.check import check
from vkpulse.features.barriers.records import Command, Rows, UncheckableError, checked_devices, read_device
from vkpulse.features.barriers.sequence import unroll
from vkpulse.target.endpoints import ControllerThread, controller_thread
from vkpulse.target.launcher import Run, launch
from vkpulse.target.polling import PolledRequest, ProgramEndedError, Stage
from vkpulse.target.protocol import Message
from vkpulse.trace import Trace, read_trace
from vkpulse.trace.records import split_fields, stream_header, without_modules
from vkpulse.trace.tables import Bools

_PIECE = 60 << 10
_TURN = 0.02  # seconds


def barriers_to_leave_out(trace: Trace) -> bytes:
    """For a trace of one command buffer, whose shadows the layer encloses in barriers for everything.

    Those before its first work and after its last stay: they are for other command buffers.
    """
    (device,) = checked_devices(trace)
    recorded = read_device(trace, device)
    sequence = unroll(trace, recorded)
    kept = check(sequence).kept.copy()
    works = np.flatnonzero(sequence.kind <= Command.OTHER_WORK)
    if not len(works) or _relies_on_bare_barriers(trace, device, kept[recorded.masks["command"]], recorded.masks):
        return b""
    kept[np.concatenate([sequence.command[1 : works[0]], sequence.command[works[-1] :]])] = True
    is_left_out = (recorded.kind == Command.BARRIER) & ~kept
    pairs = [
        (id_, index)
        for id_, own in recorded.lists.items()
        for index in np.flatnonzero(is_left_out[own.start : own.stop])
    ]
    return np.array(pairs, "<u4").tobytes()


def _relies_on_bare_barriers(trace: Trace, device: int, kept: Bools, masks: Rows) -> bool:
    """Mesa's older drivers drop a barrier without access masks, so the program may need those around it."""
    gpu = trace.gpus[trace.queues[int(np.argmax(trace.records["Queue"].rows["device"] == device))].gpu]
    return (
        "Mesa" in gpu.driver
        and not gpu.is_cpu
        and bool((kept & (masks["src_access"] | masks["dst_access"] == 0)).any())
    )


class ConfirmRequest(PolledRequest):
    REPLY = "ConfirmStatus"

    def __init__(self, endpoint: str) -> None:
        super().__init__(endpoint, None)
        self._definitions = bytearray()
        self._modules: dict[int, bytes] = {}
        # The layer gives up on a controller that falls silent, so the check goes on beside the exchange.
        self._worker = ThreadPoolExecutor(1, "barriers")
        self._question = 0
        self._answer: Future[bytes] | None = None

    def close(self) -> None:
        super().close()
        self._worker.shutdown(cancel_futures=True)

    def ended(self) -> VkpulseError:
        return ProgramEndedError("the program ended.")

    def _repeat(self) -> None:
        if self._answer and self._answer.done():
            answer, offset = self._answer.result(), self["received"]
            self._send("Confirm", answer[offset:][:_PIECE], offset=offset, size=len(answer), question=self._question)
        else:
            self._send("Confirm", b"")

    def _take(self, status: Message) -> bool:
        if status["stage"] != Stage.ARMED or status["request"] != self.id:
            return True
        definitions, question = split_fields(status.tail, 2)[:2]
        if (whole := self._accept(status, definitions)) is None:
            return False
        self._definitions += without_modules(whole, self._modules)
        if not question:
            self._answer = None
        elif status["question"] != self._question:
            self._question = status["question"]
            self._answer = self._worker.submit(self._decide, bytes(self._definitions) + question)
        self._pace(has_news=bool(question) and (self._answer is None or self._answer.done()))
        return False

    def _decide(self, chunks: bytes) -> bytes:
        try:
            return barriers_to_leave_out(read_trace(stream_header(len(chunks)) + chunks, modules=self._modules))
        except UncheckableError:
            return b""


@contextmanager
def confirming(environment: Mapping[str, str]) -> Iterator[ControllerThread]:
    """Start the program with its `environment`, and then its `thread`, which answers every process."""
    errors: list[Exception] = []

    def serve(controller: ControllerThread) -> None:
        standing: list[ConfirmRequest] = []
        while not controller.stopping.wait(0 if standing else _TURN):
            standing += map(ConfirmRequest, controller.new_endpoints())
            for request in list(standing):
                try:
                    is_over = request.step(_TURN / len(standing))
                except Exception as error:
                    is_over = True
                    errors.extend([] if isinstance(error, ProgramEndedError) else [error])
                if is_over:
                    standing.remove(request)
                    request.close()
        for request in standing:
            request.close()

    with controller_thread(environment, serve) as controller:
        yield controller
    if errors:
        raise errors[0]


@contextmanager
def launch_confirming(
    command: Sequence[str], environment: Mapping[str, str], output: Path | None, notify: Callable[[str], object]
) -> Iterator[Run]:
    """As `launch`."""
    with (
        confirming(environment) as controller,
        launch(command, controller.environment, output, notify=notify, meanwhile=controller.thread.start) as run,
    ):
        controller.stopping.set()
        yield run
