"""The counters of one replayed dispatch. Each pass samples one submit, with the GPU idle before and after it.

So nothing rests on relating CUPTI's clock to Vulkan's, and activity in those pauses shows other work on the GPU.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.counters import metrics
from vkpulse.features.counters.metrics import BUSY, L2_HIT_RATE, L2_SECTORS, SHARE, STALLS
from vkpulse.features.counters.session import Cupti
from vkpulse.gpu.description import Reading
from vkpulse.trace.counters import CounterSamples
from vkpulse.trace.tables import Bools

_SHORTEST_INTERVAL_NS, _SAMPLES, _SHORTEST_PAUSE_NS = 20_000, 200, 4_000_000
_SECONDS, _ATTEMPTS = 1.5, 4
# Taking a sample keeps an H200 busy for 0.1 to 3 µs, and changing to a program's work for 80.
_IDLE_NS = 8000
_ON_SMS = ("sm", "l1tex")
_OTHER_WORK = "other work is using the GPU, and they would count it too. End that, and try again."


class Submit(NamedTuple):
    prepare: Callable[[], object]  # leaves the memory and the caches as they are ahead of a timed dispatch
    run: Callable[[], object]  # and waits for it
    dispatches: int
    nanoseconds: float  # of them all, by timestamps


def read_replay(cupti: Cupti, uuid: bytes, submit: Submit) -> tuple[list[Reading], list[str]]:
    """Those of one dispatch, and notes on them. Raises VkpulseError with the cause and the remedy."""
    passes, found, notes = cupti.ask("replay_passes", uuid), dict[str, float](), []
    until = time.monotonic() + _SECONDS
    for number, own in enumerate(passes):
        if number and time.monotonic() > until:
            notes.append(f"There was time for only {number} of the {len(passes)} passes of hardware counters.")
            break
        found |= _totals(_read_pass(cupti, uuid, list(own.values()), submit), own, submit)
    if not any(next(iter(STALLS)) in own for own in passes):
        notes.append("This GPU cannot sample why warps wait: each reason needs more counters than one pass has.")
    return list(_readings(found)), notes


def _read_pass(cupti: Cupti, uuid: bytes, names: list[str], submit: Submit) -> CounterSamples:
    interval, problem = max(round(submit.nanoseconds / _SAMPLES), _SHORTEST_INTERVAL_NS), ""
    for _ in range(_ATTEMPTS):
        pause = max(10 * interval, _SHORTEST_PAUSE_NS)
        submit.prepare()
        cupti.ask("begin_pass", uuid, [BUSY, *names], interval)
        try:
            time.sleep(pause / 1e9)
            submit.run()
            time.sleep(pause / 1e9)
        finally:
            samples: CounterSamples | None = cupti.ask("end_pass")
        if samples is None:
            interval, problem = 4 * interval, "CUPTI lost samples. Try again when the machine is less busy."
        elif not (problem := _problem(samples, pause // 2)):
            return samples
    raise VkpulseError(problem)


def _is_busy(samples: CounterSamples) -> Bools:
    return np.asarray((samples.end - samples.start) * samples.values[:, 0] / 100 > _IDLE_NS)


def _problem(samples: CounterSamples, idle_ns: int) -> str:
    (start, end, _), busy = samples, _is_busy(samples)
    if not busy.any():
        return "they saw nothing of the dispatch. Some virtual GPUs and sandboxes give none."
    in_pauses = (end <= start[0] + idle_ns) | (start >= end[-1] - idle_ns)
    return _OTHER_WORK * bool(busy[in_pauses].any())


def _totals(samples: CounterSamples, names: Mapping[str, str], submit: Submit) -> dict[str, float]:
    """Counts for one dispatch, and percentages of the peak over the time of the dispatches."""
    # Before the SMs start, the GPU loads the program's state through the same caches.
    on_sms = samples.values[:, 1:][:, [name.startswith(_ON_SMS) for name in names.values()]].any(axis=1)
    busy = _is_busy(samples)
    first, last = np.argmax(on_sms if on_sms.any() else busy), np.flatnonzero(on_sms | busy)[-1]
    start, end, values = (column[first : last + 1] for column in samples)
    lengths, columns, totals = end - start, dict(zip(names, values.T[1:], strict=True)), {}
    for quantity, own in columns.items():
        if names[quantity].endswith(SHARE):
            totals[quantity] = min(float(lengths @ own) / submit.nanoseconds, 100)
        elif quantity != L2_HIT_RATE:
            totals[quantity] = float(own.sum() / submit.dispatches)
        elif (sectors := columns.get(L2_SECTORS, np.zeros(1))).any():
            totals[quantity] = float(np.average(own[sectors > 0], weights=sectors[sectors > 0]))
    return totals


def _readings(found: Mapping[str, float]) -> Iterator[Reading]:
    def plain(unit: str, *names: str) -> Iterator[Reading]:
        scale = round if unit != "%" else lambda value: round(value, 1)
        return (Reading(name, unit, scale(found[name])) for name in names if np.isfinite(found.get(name, np.nan)))

    def ratio(name: str, part: str, *whole: str) -> Iterator[Reading]:
        if (total := sum(found.get(each, np.nan) for each in whole)) > 0 and np.isfinite(found.get(part, np.nan)):
            yield Reading(name, "%", round(100 * found[part] / total, 1))

    yield from plain("bytes", metrics.READ, metrics.WRITTEN)
    yield from plain("%", metrics.DRAM)
    yield from plain("", metrics.L1_SECTORS)
    yield from ratio("L1 hit rate", "L1 hits", "L1 hits", "L1 misses")
    yield from plain("", L2_SECTORS)
    yield from plain("%", L2_HIT_RATE)
    yield from plain("", metrics.CONFLICTS)
    yield from plain("%", metrics.SMS)
    yield from ratio("achieved occupancy", metrics.WARPS, metrics.SMS)
    yield from plain("%", metrics.ISSUE, *metrics.PIPES)
    # A part of the reasons would make a lesser one look like the cause.
    for stall in STALLS if found.keys() >= STALLS.keys() else ():
        yield from ratio(stall, stall, metrics.WARP_CYCLES)
