"""Writes traces by hand, for timings that lavapipe cannot give: overlap, many queues, other clocks."""

import functools
import io
import itertools
import struct
import zlib
from typing import NamedTuple

import numpy as np

from vkpulse import _decoder
from vkpulse.analysis.phase import Phase
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.terminal import print_report
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.trace import read_trace

BARRIER = "barrier"
ORIGIN = 7_000_000_000_000  # of the CPU's clock, so that tests notice a missing subtraction


class Work(NamedTuple):
    variant: int
    takes: int  # nanoseconds alone


def fields(*parts):
    return b"".join(struct.pack("<I", len(part)) + part for part in parts)


def leb128(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + leb128(value >> 7)


def record(name, tail=b"", **values):
    number, dtype = _decoder.RECORDS[name]
    fixed = np.zeros((), dtype)
    for field, value in values.items():
        fixed[field] = value
    return struct.pack("<HHI", number, dtype.itemsize, len(tail)) + fixed.tobytes() + tail


def chunk(records):
    return struct.pack("<II", len(records), zlib.crc32(records)) + records


class Synthetic:
    """One process on one GPU. Times are nanoseconds since the process began."""

    def __init__(
        self,
        *,
        queues=1,
        bits=64,
        period=1.0,
        drift=0.0,
        first_tick=123_456,
        lanes=0,
        calibrated=True,
        vendor=0,
        cpu=False,
    ):
        self.chunks = []
        self._ids = itertools.count(100)
        self._serials = [itertools.count(1) for _ in range(queues)]
        self._kernels = {}
        self._command_lists = {}
        self._bits, self._calibrated = bits, calibrated
        self._first_tick, self._ticks_in = first_tick, lambda time: round(time * (1 + drift) / period)
        self._ticks_are_nanoseconds = period == 1 and not drift
        self._measure = functools.lru_cache(self._measure)
        self.add("Process", b"synthetic\0", time=ORIGIN, pid=42)
        self.add("Timing", time=ORIGIN, budget_ppm=10_000)
        period_bits = np.float32(period).view(np.uint32)
        self.add(
            "Device",
            fields(b"Dummy GPU", b"1.0"),
            id=1,
            type=4 if cpu else 2,
            tick_period=period_bits,
            lanes=lanes,
            vendor=vendor,
        )
        for queue in range(queues):
            self.add("Queue", id=10 + queue, device=1, index=queue, timestamp_bits=bits)
        self.add("Module", scramble_shader(), hash=5)
        self.read_clock(0)

    def add(self, name, tail=b"", **values):
        self.chunks.append(chunk(record(name, tail, **values)))

    def _tick(self, time):
        return self._first_tick + self._ticks_in(time)

    def restart_counter(self, time):
        """From here on, ticks count from that time."""
        self._first_tick = -self._ticks_in(time)

    def stop_counter(self, duration):
        self._first_tick -= self._ticks_in(duration)

    def read_clock(self, time):
        if self._calibrated:
            self.add("Clock", time=ORIGIN + time, tick=self._tick(time) % 2**self._bits, device=1, uncertainty=50)

    def work(self, name, takes, groups=8, push=()):
        """A new variant of the named kernel, whose workgroups have 64 invocations."""
        if name not in self._kernels:
            self._kernels[name] = next(self._ids)
            identity = zlib.crc32(name.encode()) << 32
            self.add("Kernel", fields(b"main"), hash=identity, module=5, id=self._kernels[name], device=1)
            self.add("Name", name.encode(), hash=identity)
        words, variant = (groups, 1, 1, 0, *push), next(self._ids)
        tail = struct.pack(f"<{len(words)}I", *words) + bytes(len(words))
        self.add("Variant", tail, id=variant, kernel=self._kernels[name], words=len(words))
        return Work(variant, takes)

    def submit(
        self,
        steps,
        at,
        *,
        timing="each",
        start=None,
        stamp=0,
        barrier=0,
        speed=1.0,
        queue=0,
        waits=False,
        altered=False,
        seen_after=5000,
    ):
        """Runs the steps on a GPU where work between barriers overlaps perfectly, and returns when they ended.

        `timing` is each, barriers, whole or None. `stamp` and `barrier` are what those take; `seen_after` may be None.
        """
        command_list = self._command_list(steps)
        serial, queue_id = next(self._serials[queue]), 10 + queue
        flags = _decoder.FIRST_OF_CALL | _decoder.WAITS * waits | _decoder.ALTERED * altered
        self.add(
            "Submit", struct.pack("<I", command_list), time=ORIGIN + at, queue=queue_id, serial=serial, flags=flags
        )
        self.add("Returned", time=ORIGIN + at + 1000, queue=queue_id)
        began = at + 3000 if start is None else start
        # Where no tick is rounded, batches alike read the same whenever they begin.
        duration, tail = self._measure(
            tuple(steps), timing, 0 if self._ticks_are_nanoseconds else began, stamp, barrier, speed
        )
        end = began + duration
        if timing:
            harvested, first_tick = ORIGIN + end + (seen_after or 20_000_000), self._tick(began) % 2**self._bits
            self.add("Times", tail, time=harvested, first_tick=first_tick, queue=queue_id, serial=serial)
        if seen_after is not None:
            self.add(
                "Seen", time=ORIGIN + end + seen_after, wait_began=ORIGIN + at + 1000, queue=queue_id, serial=serial
            )
        return end

    def _measure(self, steps, timing, began, stamp, barrier, speed):
        """How long a batch takes, and its timestamps as the layer writes them."""
        stamps = _run(steps, timing, began, stamp, barrier, speed)
        ticks = [(position, self._tick(time)) for position, time in stamps]
        pairs = itertools.pairwise([ticks[0], *ticks])
        tail = b"".join(leb128(b[0] - a[0]) + leb128((b[1] - a[1]) % 2**self._bits) for a, b in pairs)
        return stamps[-1][1] - began, tail

    def _command_list(self, steps):
        ops = tuple(2 if step == BARRIER else step.variant << 4 for step in steps)
        if ops not in self._command_lists:
            self._command_lists[ops] = next(self._ids)
            self.add("CommandList", struct.pack(f"<{len(ops)}I", *ops), id=self._command_lists[ops])
        return self._command_lists[ops]

    def forget_command_lists(self):
        self._command_lists.clear()

    def to_bytes(self):
        body = b"".join(self.chunks)
        length = _decoder.STREAM_HEADER.itemsize + len(body)
        return _decoder.MAGIC + struct.pack("<IIQ", _decoder.FORMAT_VERSION, 0, length) + body

    def trace(self):
        return read_trace(self.to_bytes())


def _run(steps, timing, now, stamp, barrier, speed):
    """The position and the time of each timestamp."""
    stamps = [(0, now)]
    running = 0

    def wait(then_stamp_at=None):
        nonlocal now, running
        now, running = now + running, 0
        if then_stamp_at is not None:
            now += stamp
            stamps.append((then_stamp_at, now))

    for position, step in enumerate(steps):
        if step == BARRIER:
            wait(position if timing == "barriers" and running else None)
            now += barrier
            continue
        if timing == "each":
            wait(position)
        running = max(running, round(step.takes / speed))
        if timing == "each":
            wait(position + 1)
    if stamps[-1][0] < len(steps):
        wait(len(steps))
    return stamps


def chain(*works):
    return [step for work in works for step in (work, BARRIER)]


def report_of(program, kernel=None, **phase):
    """As `report --json` gives it, with the only device and the kernels by name at hand."""
    report = report_json(analyse(program.trace(), Phase(**phase), kernel))
    return report | {"device": report["devices"][0], "named": {kernel["name"]: kernel for kernel in report["kernels"]}}


def text_of(program, kernel=None, *, full=True, **phase):
    """As `report --all` prints it."""
    text = io.StringIO()
    print_report(analyse(program.trace(), Phase(**phase), kernel), text, full=full)
    return text.getvalue()


def screen_of(program, **phase):
    return text_of(program, full=False, **phase)
