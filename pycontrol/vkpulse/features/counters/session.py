"""The child process that holds CUPTI, as its parent sees it. `run` imports this before its program starts."""

import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from vkpulse.children import last_words
from vkpulse.children.running import Limits
from vkpulse.errors import VkpulseError
from vkpulse.gpu.child import Child, ChildEndedError

if TYPE_CHECKING:
    from vkpulse.trace.counters import CounterSamples
    from vkpulse.trace.tables import Trace

_WORKER = "vkpulse.features.counters.worker"
_NONE, _NO_SAMPLES = "no hardware counters", "CUPTI gave no samples. Some virtual GPUs and sandboxes have none."


class Cupti(Child):
    def __enter__(self) -> "Cupti":
        return self

    def ahead(self, function: str, *arguments: object) -> None:
        self.prepare(f"{_WORKER}:{function}", *arguments)

    def ask(self, function: str, *arguments: object) -> Any:
        try:
            return self.call(f"{_WORKER}:{function}", *arguments, limits=Limits(0, sys.maxsize))
        except ChildEndedError:
            outcome = self.close()
            ending = "hung" if outcome.cut_short else f"crashed (status {outcome.status})"
            remedy = "Check that no other profiler is running, and that the driver is 580 or newer."
            raise VkpulseError(f"CUPTI {ending}. {remedy} {last_words(outcome.message)}".strip()) from None


class Sampling:
    """Of CUDA's first GPU, from now on. Whatever goes wrong, `notify` gets one line, and the program runs on."""

    def __init__(self, environment: Mapping[str, str], notify: Callable[[str], object]) -> None:
        self.notify, self._chunks, self._finished_ns = notify, b"", 0
        self._cupti: Cupti | None = Cupti(environment)
        self._ask("begin_recording")

    def __enter__(self) -> "Sampling":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def recent(self, nanoseconds: int, steps: int) -> "CounterSamples | None":
        samples: CounterSamples | None = self._ask("recent", nanoseconds, steps)
        return samples

    def finish(self) -> bytes:
        """The chunks for the trace. No child process is left."""
        if answer := self._ask("end_recording"):
            (self._chunks, error), self._finished_ns = answer, time.monotonic_ns()
            if error or not self._chunks:
                self.notify(f"{'the hardware counters end early' if self._chunks else _NONE}: {error or _NO_SAMPLES}")
        self._close()
        return self._chunks

    def check(self, trace: "Trace") -> None:
        """Says why a trace lacks them, for all of its work or a part."""
        from vkpulse.trace.counters import counters_in  # only now, since it needs NumPy

        if self._chunks and not (found := counters_in(trace)):
            self.notify(f"{_NONE}: they could not be added to the trace. Check the disk's space.")
        elif self._chunks and max(found) < 0:
            self.notify(f"{_NONE}: the program did not use CUDA's first GPU. Name its GPU in CUDA_VISIBLE_DEVICES.")
        elif self._chunks and (trace.batches.submitted > self._finished_ns - trace.origin).any():
            self.notify("the hardware counters end with the command, which left work running. Let it wait for that.")

    def _close(self) -> None:
        if self._cupti:
            self._cupti.close()
            self._cupti = None

    def _ask(self, function: str, *arguments: object) -> Any:
        try:
            return self._cupti and self._cupti.ask(function, *arguments)
        except VkpulseError as error:
            self._close()
            self.notify(f"{_NONE}: {error}")
            return None
