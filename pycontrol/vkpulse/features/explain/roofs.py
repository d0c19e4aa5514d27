"""Measures a device's roofs by a sweep of kernels, and keeps them for each device and driver."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from vkpulse.errors import VkpulseError
from vkpulse.features.explain import roof_shaders
from vkpulse.features.explain.hardware import Hardware
from vkpulse.features.explain.results import Roofs
from vkpulse.features.explain.roof_shaders import WORKGROUP_SIZE, RoofShader
from vkpulse.files import Kind, replacing
from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource, Turn

_SWEEP_VERSION = 2  # part of the cache's key
_JSON = Kind("JSON file", rb"")  # a damaged one is replaced too
_VULKAN_1_3, _SPIRV_1_3, _SPIRV_1_6 = 1 << 22 | 3 << 12, 0x00010300, 0x00010600
_LONG_ENOUGH_NS, _STEADY_NS = 1e6, 2e7  # the second is long enough to need no repeats
_LARGEST_BATCH = 64
_FIRST_GRID, _LARGEST_GRID, _WIDEST_ROW = 16, 1 << 16, 1 << 15  # workgroups
_FIRST_LEVEL_BYTES, _SECOND_LEVEL_BYTES = 16 << 10, 1 << 20
_GAP = 8  # vectors: a cache line


class _Effort(NamedTuple):
    buffer_bytes: int  # of each of two, which together are far larger than any cache
    footprint_step: int
    vectors: tuple[int, ...]  # for each invocation of a stream
    repeats: int
    warm_up_seconds: float


_EFFORTS = {"discrete": _Effort(256 << 20, 2, (1, 2, 4), 5, 0.3), "cpu": _Effort(4 << 20, 4, (2,), 2, 0)}
_OTHER_EFFORT = _Effort(64 << 20, 2, (1, 2, 4), 5, 0.3)


class Runner(Protocol):
    def add(self, dispatch: Dispatch) -> int: ...

    def run(self, turns: list[Turn]) -> list[float]: ...


class Sweep:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware, self._effort = hardware, _EFFORTS.get(hardware.kind, _OTHER_EFFORT)
        self._buffer_bytes = min(self._effort.buffer_bytes, 1 << hardware.most_buffer_bytes.bit_length() - 1)
        sizes = {"output": roof_shaders.OUTPUT_BYTES, "source": self._buffer_bytes, "target": self._buffer_bytes}
        # None is marked as written, since nothing needs restoring between runs.
        self._bindings = [
            Binding(0, number, "STORAGE_BUFFER", {0: Descriptor.of(Resource(name, size))})
            for number, (name, size) in enumerate(sizes.items())
        ]
        self._launch_ns = 0.0
        version = _SPIRV_1_6 if hardware.abilities.api_version >= _VULKAN_1_3 else _SPIRV_1_3
        self._arithmetic = {
            "fp32": [roof_shaders.fma_shader(32)],
            "fp16": [roof_shaders.fma_shader(16, steps=4 if hardware.on_cpu else 16)] * hardware.float16,
            "fp64": [roof_shaders.fma_shader(64, steps=4)] * hardware.float64,
            "integer": [roof_shaders.integer_shader()],
            "special": [roof_shaders.special_shader()],
            "matrix": [
                roof_shaders.matrix_shader(shape, version)
                for shape in hardware.matrices[: 1 if hardware.on_cpu else None]
            ],
        }

    def first_dispatches(self) -> list[Dispatch]:
        """Between them they need all the features that the sweep does."""
        return [self._dispatch(shader, 1) for shaders in self._arithmetic.values() for shader in shaders]

    def measure(self, runner: Runner) -> Roofs:
        self._launch_ns = self._time(runner, roof_shaders.empty_shader((WORKGROUP_SIZE, 1, 1)), 1)
        if self._effort.warm_up_seconds:  # an idle GPU has lowered its clocks
            (shader,) = self._arithmetic["fp32"]
            busy = runner.add(self._dispatch(shader, self._filling_grid(runner, shader)[0]))
            until = time.monotonic() + self._effort.warm_up_seconds
            while time.monotonic() < until:
                runner.run([Turn(busy, batch=4)])
        operations = {kind: self._best(runner, shaders) for kind, shaders in self._arithmetic.items() if shaders}
        by_footprint = [(size, self._reading_rate(runner, size)) for size in self._footprints()]
        memory = max(self._streams(runner))

        chain = roof_shaders.fma_shader(32, chains=1, steps=64, rounds=256)
        # Little's law: the operations in flight are their rate times the time that one takes.
        in_flight = operations["fp32"] * self._working_seconds(self._time(runner, chain, 1)) / chain.amount
        return Roofs(
            bytes_per_second=memory,
            flops_per_second=operations["fp32"],
            cache_bytes_per_second=max(memory, *(rate for _, rate in by_footprint)),
            shared_bytes_per_second=self._best(
                runner, map(roof_shaders.shared_shader, (1,) if self._hardware.on_cpu else (1, 4))
            ),
            by_footprint=by_footprint,
            operations_per_second=operations,
            launch_ns=self._launch_ns,
            filling_invocations=max(int(float(f"{in_flight:.2g}")), 1),
        )

    def _footprints(self) -> list[int]:
        sizes = [_FIRST_LEVEL_BYTES, _SECOND_LEVEL_BYTES]
        while sizes[-1] * self._effort.footprint_step < 2 * self._buffer_bytes:
            sizes.append(sizes[-1] * self._effort.footprint_step)
        return sizes

    def _reading_rate(self, runner: Runner, footprint: int) -> float:
        shader = roof_shaders.stream_shader(WORKGROUP_SIZE, 2 * self._effort.vectors[-1], footprint // 2, gap=_GAP)
        return self._rate(runner, shader, int(2 * self._buffer_bytes // (WORKGROUP_SIZE * shader.amount)))

    def _streams(self, runner: Runner) -> Iterable[float]:
        """No one shape is best on every GPU."""
        sizes = [size for size in (128, 256, 512) if size <= self._hardware.most_invocations]
        for size in sizes[: 1 if self._hardware.on_cpu else None]:
            for vectors in self._effort.vectors:
                for copies in (True, False):
                    shader = roof_shaders.stream_shader(size, vectors, self._buffer_bytes, copies=copies)
                    yield self._rate(runner, shader, int(2 * self._buffer_bytes // (size * shader.amount)))

    def _best(self, runner: Runner, shaders: Iterable[RoofShader]) -> float:
        grids = [(shader, *self._filling_grid(runner, shader)) for shader in shaders]
        return max(_amount(shader, groups) / self._working_seconds(taken) for shader, groups, taken in grids)

    def _filling_grid(self, runner: Runner, shader: RoofShader) -> tuple[int, float]:
        """One that is large enough to fill the device and small enough for a slow one's watchdog, and its time."""
        groups = _FIRST_GRID
        while (taken := self._time(runner, shader, groups)) < _LONG_ENOUGH_NS and groups < _LARGEST_GRID:
            if self._hardware.on_cpu:
                break
            groups = min(groups << min(math.ceil(math.log2(2 * _LONG_ENOUGH_NS / taken)), 6), _LARGEST_GRID)
        return groups, taken

    def _rate(self, runner: Runner, shader: RoofShader, groups: int) -> float:
        return _amount(shader, groups) / self._working_seconds(self._time(runner, shader, groups))

    def _working_seconds(self, nanoseconds: float) -> float:
        return max(nanoseconds - self._launch_ns, nanoseconds / 2) / 1e9

    def _time(self, runner: Runner, shader: RoofShader, groups: int) -> float:
        """The least of several, since whatever else uses the device only ever adds time."""
        variant = runner.add(self._dispatch(shader, groups))
        runner.run([Turn(variant)])
        times = runner.run([Turn(variant)])
        if times[0] < _STEADY_NS or self._hardware.on_cpu:
            batch = min(math.ceil(_LONG_ENOUGH_NS / max(times[0], 1)), _LARGEST_BATCH)
            times = [runner.run([Turn(variant, batch=batch)])[0] for _ in range(self._effort.repeats)]
        if not min(times) > 0:
            raise VkpulseError(f"the timestamps of {self._hardware.name} stand still. Pick another with --device.")
        return min(times)

    def _dispatch(self, shader: RoofShader, groups: int) -> Dispatch:
        """`groups` is a power of two."""
        return Dispatch(
            name="a test of the device's roofs",
            code=shader.code,
            entry_point="main",
            groups=(min(groups, _WIDEST_ROW), max(groups // _WIDEST_ROW, 1), 1),
            workgroup_size=shader.workgroup_size,
            bindings=self._bindings,
            shared_bytes=shader.shared_bytes,
        )


def _amount(shader: RoofShader, groups: int) -> float:
    return shader.amount * math.prod(shader.workgroup_size) * groups


def cached_roofs(hardware: Hardware, measure: Callable[[], Roofs], *, again: bool = False, keep: bool = True) -> Roofs:
    """A cache that cannot be read or written only costs the time to measure."""
    folder = os.environ.get("XDG_CACHE_HOME", "")
    key = hashlib.sha256(f"{_SWEEP_VERSION} {hardware.identity}".encode()).hexdigest()[:16]
    path = Path(folder if folder.startswith("/") else os.path.expanduser("~/.cache"), "vkpulse", f"roofs-{key}.json")  # noqa: PTH111
    with suppress(OSError, msgspec.MsgspecError, UnicodeError):
        if not again and _is_plausible(roofs := msgspec.json.decode(path.read_bytes(), type=Roofs)):
            return roofs
    roofs = measure()
    if not keep:
        return roofs
    with suppress(OSError, VkpulseError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, _JSON) as file:
            file.write(msgspec.json.encode(roofs))
    return roofs


def _is_plausible(roofs: Roofs) -> bool:
    rates = [
        roofs.bytes_per_second,
        roofs.flops_per_second,
        roofs.cache_bytes_per_second,
        roofs.shared_bytes_per_second,
    ]
    rates += [*roofs.operations_per_second.values(), *(rate for _, rate in roofs.by_footprint)]
    return all(1 <= number < 1e20 for number in (*rates, roofs.launch_ns + 1, roofs.filling_invocations))
