"""PM sampling on one GPU, in a child process. The GPU writes its counters at intervals, whoever's work it runs."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.counters import cupti
from vkpulse.features.counters.cupti import CuptiError, call
from vkpulse.features.counters.metrics import Wanted
from vkpulse.trace.counters import CounterSamples

MOST_SAMPLES = 2048  # between two reads. Each takes some 20 KB, which every read has to clear.

_BUFFER_BYTES = 128 << 20
_PM_SAMPLING, _BY_CYCLES, _BY_TIME = 1, 0, 1
_MAY_HAVE_MORE, _IMAGE_IS_FULL, _MOST_DECODES = 0, 1, 8
# These sample every so many cycles, which take about a nanosecond each.
_WITHOUT_TIMER = (b"TU", b"GA100")

Pass = dict[str, str]  # the metric for each quantity


class Chip(NamedTuple):
    """What CUPTI knows without a GPU."""

    name: bytes
    availability: "ctypes.Array[ctypes.c_char] | None" = None

    @contextmanager
    def host(self) -> Iterator[int]:
        chip = {"pChipName": self.name, "pCounterAvailabilityImage": self.availability}
        host = call("ProfilerHostInitialize", profilerType=_PM_SAMPLING, **chip).pHostObject
        try:
            yield host
        finally:
            call("ProfilerHostDeinitialize", pHostObject=host)

    def fits_one_pass(self, metrics: Sequence[str]) -> bool:
        with self.host() as host:
            try:
                config = _config(host, metrics)
            except CuptiError as error:
                if error.result in (cupti.INVALID_PARAMETER, cupti.INVALID_METRIC_NAME):
                    return False
                raise
        return bool(
            call("ProfilerHostGetNumOfPasses", configImageSize=len(config), pConfigImage=config).numOfPasses == 1
        )

    def passes(self, wanted: Wanted, in_each: Sequence[str] = ()) -> list[Pass]:
        """Each quantity goes into the first that has room. One that no pass can hold is left out."""
        passes: list[Pass] = []
        for quantity, metrics in wanted.items():
            if metric := next((each for each in metrics if self.fits_one_pass([*in_each, each])), None):
                roomy = (each for each in passes if self.fits_one_pass([*in_each, *each.values(), metric]))
                if (own := next(roomy, None)) is None:
                    passes.append(own := {})
                own[quantity] = metric
        if not passes:
            raise VkpulseError(f"CUPTI has none for {self.name.decode()}. Install a newer nvidia-cuda-cupti.")
        return passes


def _config(host: int, metrics: Sequence[str]) -> "ctypes.Array[ctypes.c_char]":
    # All in one call, since each call starts a pass of its own.
    call(
        "ProfilerHostConfigAddMetrics", pHostObject=host, ppMetricNames=cupti.strings(metrics), numMetrics=len(metrics)
    )
    config = ctypes.create_string_buffer(call("ProfilerHostGetConfigImageSize", pHostObject=host).configImageSize)
    call("ProfilerHostGetConfigImage", pHostObject=host, configImageSize=len(config), pConfigImage=config)
    return config


class Gpu:
    def __init__(self, uuid: bytes | None = None) -> None:
        """By default CUDA's first."""
        devices = cupti.cuda_devices()
        if not devices or (uuid and uuid not in devices):
            raise VkpulseError("CUDA does not list this GPU. Check CUDA_VISIBLE_DEVICES; with MIG there are none.")
        self.index, self.among = devices.index(uuid) if uuid else 0, len(devices)
        self.uuid = devices[self.index]
        call("ProfilerInitialize")
        name = call("DeviceGetChipName", deviceIndex=self.index).pChipName
        size = call("PmSamplingGetCounterAvailability", deviceIndex=self.index).counterAvailabilityImageSize
        image = ctypes.create_string_buffer(size)
        sized = {"counterAvailabilityImageSize": size, "pCounterAvailabilityImage": image}
        call("PmSamplingGetCounterAvailability", deviceIndex=self.index, **sized)
        self.chip = Chip(name, image if size else None)

    @contextmanager
    def sampling(self, metrics: Sequence[str], interval_ns: int) -> Iterator["Sampler"]:
        """Each configuration gets a sampler of its own: some versions cannot decode after a change."""
        with self.chip.host() as host:
            config = _config(host, metrics)  # CUPTI keeps the pointer
            handle = call("PmSamplingEnable", deviceIndex=self.index).pPmSamplingObject
            try:
                call(
                    "PmSamplingSetConfig",
                    pPmSamplingObject=handle,
                    configSize=len(config),
                    pConfig=config,
                    hardwareBufferSize=_BUFFER_BYTES,
                    samplingInterval=interval_ns,
                    triggerMode=_BY_CYCLES if self.chip.name.startswith(_WITHOUT_TIMER) else _BY_TIME,
                )
                sampler = Sampler(handle, host, metrics)
                try:
                    yield sampler
                finally:
                    sampler.stop()
            finally:
                call("PmSamplingDisable", pPmSamplingObject=handle)


class Sampler:
    def __init__(self, handle: int, host: int, metrics: Sequence[str]) -> None:
        self._own, self._host, self._names = {"pPmSamplingObject": handle}, host, cupti.strings(metrics)
        wish = {"pMetricNames": self._names, "numMetrics": len(metrics), "maxSamples": MOST_SAMPLES}
        size = call("PmSamplingGetCounterDataSize", **self._own, **wish).counterDataSize
        self._image = ctypes.create_string_buffer(size)
        self._clear()
        self._unwanted = 1  # the first sample holds counts from before the start
        self.has_fallen_behind = False  # samples were lost, and it will give no more
        call("PmSamplingStart", **self._own)
        self._is_started = True

    def stop(self) -> None:
        if self._is_started:
            self._is_started = False
            call("PmSamplingStop", **self._own)

    def read(self) -> CounterSamples:
        """Those since the last read, with a column for each metric. Times are CLOCK_REALTIME."""
        image = {"pCounterDataImage": self._image, "counterDataImageSize": len(self._image)}
        try:
            for _ in range(1 if self._is_started else _MOST_DECODES):
                decoded = call("PmSamplingDecodeData", **self._own, **image)
                if decoded.overflow or decoded.decodeStopReason != _MAY_HAVE_MORE:
                    break
            self.has_fallen_behind = bool(decoded.overflow) or decoded.decodeStopReason == _IMAGE_IS_FULL
            count = call("PmSamplingGetCounterDataInfo", **image).numCompletedSamples
        except CuptiError as error:
            # A sampler that has worked may fail later in a long run, and a new one then goes on.
            if error.result != cupti.OUT_OF_MEMORY and self._unwanted:
                raise
            self.has_fallen_behind, count = True, 0
        times, values = np.zeros((count, 2), np.uint64), np.zeros((count, len(self._names)))
        info = cupti.parameters("PmSamplingCounterDataGetSampleInfo", **self._own, **image)
        metrics = {"ppMetricNames": self._names, "numMetrics": len(self._names)}
        evaluation = cupti.parameters("ProfilerHostEvaluateToGpuValues", pHostObject=self._host, **image, **metrics)
        address, stride = values.ctypes.data, values.itemsize * len(self._names)
        for index in range(self._unwanted, count):
            info.sampleIndex = evaluation.rangeIndex = index
            evaluation.pMetricValues = address + index * stride
            cupti.invoke(info)
            cupti.invoke(evaluation)
            times[index] = info.startTimestamp, info.endTimestamp
        if count:
            self._unwanted = 0
            self._clear()
        start, end = times.astype(np.int64).T
        kept = (start > 0) & (end > start)
        return CounterSamples(start[kept], end[kept], values[kept])

    def _clear(self) -> None:
        blank = {"counterDataSize": len(self._image), "pCounterData": self._image}
        call("PmSamplingCounterDataImageInitialize", **self._own, **blank)
