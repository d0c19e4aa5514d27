"""The coarse verdict from a board's samples. docs/guides/boards-without-vulkan.md gives the rules in words."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from vkpulse.analysis.results import in_ns
from vkpulse.errors import VkpulseError
from vkpulse.features.board.samples import BoardSamples, Sample
from vkpulse.trace.sensors import busy_share

SATURATED = 0.85
_ASLEEP = 0.03
_CLOCKS_DIFFER = 0.25  # by at most this much of a step, and two ticks: a sample is not read in one instant

Finding = Literal["cpu", "gpu", "both", "cpu_in_turns", "gpu_in_turns", "neither", "not_cpu", "idle"]
GpuBasis = Literal["galcore", "unread", "unreadable", "always_on"]


@dataclass(frozen=True)
class ThreadLoad:
    thread: int
    name: str
    share: float  # of one core
    runnable_share: float | None

    @property
    def demand(self) -> float:
        return min(self.share + (self.runnable_share or 0), 1)


class BoardVerdict(Struct, frozen=True, rename=in_ns("duration", "paused")):
    """Shares are of the time in which the program was active. Most fields are JSON keys: rename none."""

    source: BoardSamples
    finding: Finding
    duration: int
    paused: int
    process_share: float  # in cores
    machine_share: float | None  # of all cores
    threads: list[ThreadLoad]  # the busiest first
    gpu_share: float | None
    gpu_basis: GpuBasis
    implausible: int  # steps between samples that were left out, wholly or in part

    @property
    def bound(self) -> Literal["cpu", "gpu"] | None:
        if self.finding in ("cpu", "cpu_in_turns"):
            return "cpu"
        return "gpu" if self.finding in ("gpu", "both", "gpu_in_turns") else None


@dataclass(frozen=True)
class _Step:
    length: int
    cpu: int
    threads: dict[int, tuple[str, int, int | None]]  # name, time on a core and time waiting for one
    machine: tuple[int, int]
    gpu: float | None
    sound: bool

    @property
    def is_pause(self) -> bool:
        waiting = sum(runnable or 0 for _, _, runnable in self.threads.values())
        return self.cpu + waiting < _ASLEEP * self.length and (self.gpu or 0) < _ASLEEP


def judge_board(source: BoardSamples) -> BoardVerdict:
    made = [_step(earlier, later, source.tick) for earlier, later in pairwise(source.samples)]
    steps = [step for step in made if step]
    if not steps:
        raise VkpulseError("the file holds no two whole samples in a row. Run vkpulse-sample again, for longer.")
    basis = _gpu_basis(source, steps)
    if basis != "galcore":
        steps = [_Step(step.length, step.cpu, step.threads, step.machine, None, step.sound) for step in steps]
    active = [step for step in steps if not step.is_pause]
    judged = active or steps
    duration, length = sum(step.length for step in steps), sum(step.length for step in judged)

    threads = _thread_loads(judged)
    cpu = sum(step.cpu for step in judged) / length
    with_gpu = [(step.gpu, step.length) for step in judged if step.gpu is not None]
    gpu = sum(share * time for share, time in with_gpu) / sum(time for _, time in with_gpu) if with_gpu else None
    busy_ticks, all_ticks = (sum(ticks) for ticks in zip(*(step.machine for step in judged), strict=True))
    # A program that never ran is not the one that keeps the GPU busy.
    never_ran = not cpu and not any(load.share for load in threads)
    return BoardVerdict(
        source=source,
        finding="idle" if never_ran or (not active and gpu is not None) else _finding(threads, cpu, gpu),
        duration=duration,
        paused=duration - length,
        process_share=cpu,
        machine_share=busy_ticks / all_ticks if all_ticks else None,
        threads=threads,
        gpu_share=gpu,
        gpu_basis="unreadable" if basis == "galcore" and gpu is None else basis,
        implausible=sum(step is None or not step.sound for step in made),
    )


def _finding(threads: list[ThreadLoad], cpu: float, gpu: float | None) -> Finding:
    busiest = max((load.demand for load in threads), default=0)
    if gpu is not None and gpu >= SATURATED:
        return "both" if busiest >= SATURATED else "gpu"
    # Threads may take turns, as Qt's GUI and render threads do, and some live too briefly to be sampled.
    cpu_side = min(max(sum(load.demand for load in threads), cpu), 1)
    if busiest >= SATURATED or (cpu_side >= SATURATED and (gpu is None or gpu < 0.5)):
        return "cpu"
    if gpu is None:
        return "not_cpu"
    if cpu_side + gpu >= SATURATED:
        return "cpu_in_turns" if cpu_side > gpu else "gpu_in_turns"
    return "neither"


def _step(earlier: Sample, later: Sample, tick: int) -> _Step | None:
    length = later.time - earlier.time
    if length <= 0 or earlier.process_cpu is None or later.process_cpu is None:
        return None
    slack = _CLOCKS_DIFFER * length + 2 * tick
    cpu = later.process_cpu - earlier.process_cpu
    if not 0 <= cpu <= max(len(later.threads), len(earlier.threads), 8) * (length + slack):
        return None

    threads, sound = {}, True
    for thread in later.threads.keys() & earlier.threads.keys():
        now, before = later.threads[thread], earlier.threads[thread]
        runnable = None if now.runnable is None or before.runnable is None else now.runnable - before.runnable
        if 0 <= now.cpu - before.cpu <= length + slack and 0 <= (runnable or 0) <= 2 * length + slack:
            threads[thread] = now.name, now.cpu - before.cpu, runnable
        else:
            sound = False

    gpu = None
    if earlier.power and later.power:
        # Where each read restarts the counters, another reader shortens the time that they cover.
        restarts = later.power.since_last_read
        covered = later.power.total - (0 if restarts else earlier.power.total)
        if (0 if restarts else length - slack) <= covered <= length + slack:
            gpu = busy_share(earlier.power, later.power)
    sound &= gpu is not None or not (earlier.idle_file or later.idle_file)

    machine = (0, 0)
    if earlier.machine and later.machine:
        busy, whole = (after - before for after, before in zip(later.machine, earlier.machine, strict=True))
        machine = (busy, whole) if 0 <= busy <= whole else machine
    return _Step(length, cpu, threads, machine, gpu, sound)


def _gpu_basis(source: BoardSamples, steps: list[_Step]) -> GpuBasis:
    if not any(sample.idle_file for sample in source.samples):
        return "unread"
    shares = [step.gpu for step in steps if step.gpu is not None]
    if not shares:
        return "unreadable"
    # Without power management the GPU is on whatever its load. With it, it was off at some time before we looked.
    was_ever_off = any(sample.power and sample.power.on < sample.power.total for sample in source.samples)
    is_managed = was_ever_off if source.power_management is None else source.power_management
    return "galcore" if min(shares) < 1 or is_managed else "always_on"


def _thread_loads(steps: list[_Step]) -> list[ThreadLoad]:
    length = sum(step.length for step in steps)
    readings = defaultdict(list)
    for step in steps:
        for thread, reading in step.threads.items():
            readings[thread].append(reading)
    loads = []
    for thread, own in readings.items():
        waits = [runnable for _, _, runnable in own if runnable is not None]
        share = min(sum(cpu for _, cpu, _ in own) / length, 1)
        loads.append(ThreadLoad(thread, own[-1][0], share, min(sum(waits) / length, 1 - share) if waits else None))
    return sorted(loads, key=lambda load: (-load.demand, load.thread))
