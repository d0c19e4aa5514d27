"""What the child process does. It holds CUPTI and no Vulkan device, so nothing of its own is counted."""

import threading
import time
from contextlib import ExitStack
from functools import cache

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.counters.history import History
from vkpulse.features.counters.metrics import BUSY, OF_A_REPLAY, OVER_TIME, SHARE
from vkpulse.features.counters.sampler import Gpu, Pass, Sampler
from vkpulse.trace.counters import CounterSamples, counter_chunks

# Decoding takes some tens of microseconds a sample.
_INTERVAL_NS, _LONGEST_INTERVAL_NS = 100_000, 6_400_000
_SECONDS_BETWEEN_READS = 0.05
_FARTHEST_CLOCKS_NS = 10**10

_gpu = cache(Gpu)
_open = ExitStack()
_samplers: list[Sampler] = []
_recorders: list["_Recorder"] = []


def check() -> str:
    """The chip's name, once sampling has started and stopped."""
    with (gpu := _gpu(None)).sampling([BUSY], _INTERVAL_NS):
        return gpu.chip.name.decode()


@cache
def replay_passes(uuid: bytes) -> list[Pass]:
    return _gpu(uuid).chip.passes(OF_A_REPLAY, [BUSY])


def begin_pass(uuid: bytes, metrics: list[str], interval_ns: int) -> None:
    _samplers.append(_open.enter_context(_gpu(uuid).sampling(metrics, interval_ns)))


def end_pass() -> CounterSamples | None:
    """None if samples were lost."""
    with _open:
        (sampler := _samplers.pop()).stop()
        samples = sampler.read()
        return None if sampler.has_fallen_behind else samples


def begin_recording() -> None:
    _recorders.append(recorder := _Recorder(_gpu(None)))
    recorder.start()
    recorder.has_begun.wait()
    if recorder.error:
        raise recorder.error


def recent(nanoseconds: int, steps: int) -> CounterSamples:
    if error := _recorders[0].error:
        raise error
    return _recorders[0].history.recent(nanoseconds, steps)


def end_recording() -> tuple[bytes, VkpulseError | None]:
    """The chunks for a trace, and why they end early."""
    (recorder := _recorders.pop()).stopping.set()
    recorder.join()
    return counter_chunks(recorder.history.whole(), recorder.gpu.uuid, recorder.gpu.among), recorder.error


class _Recorder(threading.Thread):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__(name="counters", daemon=True)
        self.gpu, self.history = gpu, History(len(OVER_TIME))
        self.has_begun, self.stopping = threading.Event(), threading.Event()
        self.error: VkpulseError | None = None
        self._pass = gpu.chip.passes(OVER_TIME)[0]

    def run(self) -> None:
        interval = _INTERVAL_NS
        try:
            while not self._sample(interval):
                interval = min(2 * interval, _LONGEST_INTERVAL_NS)
        except VkpulseError as error:
            self.error = error
        finally:
            self.has_begun.set()

    def _sample(self, interval_ns: int) -> bool:
        """Until told to stop; or, returning False, until it has fallen behind."""
        with self.gpu.sampling(list(self._pass.values()), interval_ns) as sampler:
            self.has_begun.set()
            while not sampler.has_fallen_behind:
                if is_last := self.stopping.wait(_SECONDS_BETWEEN_READS):
                    sampler.stop()
                self._keep(sampler.read())
                if is_last:
                    return True
        return False

    def _keep(self, samples: CounterSamples) -> None:
        now = time.time_ns()
        offset = now - time.monotonic_ns()
        if len(samples.end) and self.history.is_empty and abs(int(samples.end[0]) - now) > _FARTHEST_CLOCKS_NS:
            raise VkpulseError("CUPTI's times do not fit the system's clock. Install the extra's version of it.")
        values = np.full((len(samples.end), len(OVER_TIME)), np.nan)
        for own, (quantity, metric) in zip(samples.values.T, self._pass.items(), strict=True):
            per_second = 1 if metric.endswith(SHARE) else 1e9 / (samples.end - samples.start)
            values[:, list(OVER_TIME).index(quantity)] = own * per_second
        self.history.add(CounterSamples(samples.start - offset, samples.end - offset, values))
