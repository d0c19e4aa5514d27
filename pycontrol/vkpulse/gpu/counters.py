"""Reads a GPU's hardware counters around one replayed dispatch, through VK_KHR_performance_query."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Reading
from vkpulse.gpu.device import Device
from vkpulse.gpu.instance import Instance, vk
from vkpulse.gpu.replay import Replayer
from vkpulse.text import as_text

FEATURE = "performanceCounterQueryPools"

# Intel's driver lists many hundreds of counters, which would take dozens of passes.
_MOST_COUNTERS, _MOST_PASSES = 48, 8
_TELLING = re.compile(r"ram|gti|cache|hit|miss|alu|fpu|xve|\beu\b|qpu|tmu|slm|lds|bank|stall|occupancy|wave|busy", re.I)
_OF_DRAWS = re.compile(r"\b(vs|hs|ds|gs|ps|fs)\b|vertex|pixel|fragment|primitive|raster|depth|stencil|render", re.I)
_LOCK_NS = 1_000_000_000
# By VkPerformanceCounterUnitKHR and VkPerformanceCounterStorageKHR.
_UNITS = ("", "%", "ns", "bytes", "bytes/s", "K", "W", "V", "A", "Hz", "cycles")
_STORAGES = ("int32", "int64", "uint32", "uint64", "float32", "float64")


class _Counter(NamedTuple):
    number: int
    name: str
    unit: str
    storage: str


def read_counters(instance: Instance, device: Device, replayer: Replayer) -> list[Reading]:
    """Of the replayer's first dispatch, on a device with FEATURE. Raises VkpulseError with the cause and the remedy."""
    counters = _choose(instance, device)
    if not counters:
        raise VkpulseError("the driver lists none for this queue. A newer one may.")
    replayer.run_once(0, reading=[])  # compiles, and fills the caches as for the timed runs
    pool = device.create(
        "QueryPool", pNext=_pool_info(device, counters), queryType=vk.VK_QUERY_TYPE_PERFORMANCE_QUERY_KHR, queryCount=1
    )
    with _profiling_lock(device):
        # The reset may not share a command buffer with the query, which some counters need to span all of theirs.
        with device.submission() as commands:
            vk.vkCmdResetQueryPool(commands.handle, pool, 0, 1)
        with device.recording() as counted:
            vk.vkCmdBeginQuery(counted.handle, pool, 0, 0)
            replayer.record_dispatch(counted, 0)
            counted.barrier()
            vk.vkCmdEndQuery(counted.handle, pool, 0)
        for number in range(_passes(instance, device, counters)):
            replayer.prepare(0)
            device.submit([counted.handle], vk.VkPerformanceQuerySubmitInfoKHR(counterPassIndex=number))
        device.free(counted.handle)  # it must not outlive the lock
        results = vk.ffi.new("VkPerformanceCounterResultKHR[]", len(counters))
        size = vk.ffi.sizeof(results)
        if vk.lib.vkGetQueryPoolResults(device.handle, pool, 0, 1, size, results, size, 0) != vk.VK_SUCCESS:
            raise VkpulseError("the driver gave no results. A newer one may.")
    readings = (Reading(each.name, each.unit, getattr(results[at], each.storage)) for at, each in enumerate(counters))
    return [each for each in readings if math.isfinite(each.value)]


@contextmanager
def _profiling_lock(device: Device) -> Iterator[None]:
    def function(name: str) -> Any:
        return vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetDeviceProcAddr(device.handle, name.encode()))

    wish = vk.VkAcquireProfilingLockInfoKHR(timeout=_LOCK_NS)
    if function("vkAcquireProfilingLockKHR")(device.handle, vk.ffi.addressof(wish)) != vk.VK_SUCCESS:
        raise VkpulseError(
            "the driver refused its profiling lock. End other profilers, or check your access to the GPU."
        )
    try:
        yield
    finally:
        function("vkReleaseProfilingLockKHR")(device.handle)


def _choose(instance: Instance, device: Device) -> list[_Counter]:
    """Those about memory and the shader cores come first. Each name is taken once."""
    chosen: dict[str, _Counter] = {}
    offered = [each for each in _offered(instance, device) if not _OF_DRAWS.search(each.name)]
    for each in sorted(offered, key=lambda each: not _TELLING.search(each.name)):
        has_room = each.name not in chosen and len(chosen) < _MOST_COUNTERS
        if has_room and _passes(instance, device, [*chosen.values(), each]) <= _MOST_PASSES:
            chosen[each.name] = each
    return sorted(chosen.values())


def _offered(instance: Instance, device: Device) -> Iterator[_Counter]:
    enumerate_ = instance.function("vkEnumeratePhysicalDeviceQueueFamilyPerformanceQueryCountersKHR")
    count = vk.ffi.new("uint32_t*")
    enumerate_(device.physical_device, device.family, count, vk.ffi.NULL, vk.ffi.NULL)
    counters, descriptions = (
        vk.ffi.new(f"{kind}[]", [{"sType": getattr(vk, kind)().sType}] * count[0])
        for kind in ("VkPerformanceCounterKHR", "VkPerformanceCounterDescriptionKHR")
    )
    enumerate_(device.physical_device, device.family, count, counters, descriptions)
    for number in range(count[0]):
        unit, storage = counters[number].unit, counters[number].storage
        if unit < len(_UNITS) and storage < len(_STORAGES):
            name = as_text(vk.ffi.string(descriptions[number].name))
            # RADV says bytes for its caches' hit ratios, which are percentages.
            is_ratio = name.endswith("hit ratio") and _UNITS[unit] == "bytes"
            yield _Counter(number, name, "%" if is_ratio else _UNITS[unit], _STORAGES[storage])


def _pool_info(device: Device, counters: Sequence[_Counter]) -> Any:
    numbers = [each.number for each in counters]
    return vk.VkQueryPoolPerformanceCreateInfoKHR(
        queueFamilyIndex=device.family, counterIndexCount=len(numbers), pCounterIndices=numbers
    )


def _passes(instance: Instance, device: Device, counters: Sequence[_Counter]) -> int:
    info, passes = _pool_info(device, counters), vk.ffi.new("uint32_t*")
    query = instance.function("vkGetPhysicalDeviceQueueFamilyPerformanceQueryPassesKHR")
    query(device.physical_device, vk.ffi.addressof(info), passes)
    return int(passes[0])
