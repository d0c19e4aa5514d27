"""Runs described dispatches on a device, and reads their times and outputs."""

import math
import os
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable
from vkpulse.gpu import child
from vkpulse.gpu.child import RunError, announce
from vkpulse.gpu.description import Dispatch, Grid, Resource, Turn
from vkpulse.gpu.device import Device, Kernel, Layout, Recorder, enumerant
from vkpulse.gpu.executables import EXECUTABLES, read_executables
from vkpulse.gpu.features import BOUNDS_CHECKS, Features
from vkpulse.gpu.formats import aspects
from vkpulse.gpu.instance import Instance, describe, vk
from vkpulse.gpu.memory import Memory
from vkpulse.gpu.obstacles import obstacles
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.validity import TEXEL_TYPES
from vkpulse.spirv.module import SpirvError
from vkpulse.spirv.parser import parse
from vkpulse.spirv.pointers import accesses
from vkpulse.spirv.redirecting import Move, with_moved_addresses, with_shifted_members
from vkpulse.text import printable

# Copied to empty the caches. The largest are 128 MiB, in discrete GPUs.
_EVICTING_BYTES = {"discrete": 128 << 20}
_OTHER_EVICTING_BYTES = 32 << 20
# After 1.4 s or more of a light load an H200 falls to 345 MHz. It returns to 1,980 after 0.35 s of full load.
_WAKING_SECONDS, _SHORT_SUBMIT_SECONDS, _LARGEST_WAKING_BATCH = 0.8, 0.005, 1024
_PAUSES_UNTIL_CHECK, _PAUSES_FOR_EACH_CHECK, _SLOWED = 0.2, 10, 1.25  # seconds; times its cost; a ratio
_RESULT_FLAGS = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT


class ObstacleError(VkpulseError):
    def __init__(self, dispatch: Dispatch, device: str, obstacle: str) -> None:
        super().__init__(f"{dispatch.name} cannot run on {device}: {obstacle}.")
        self.obstacle = obstacle

    def __reduce__(self) -> tuple[Any, ...]:
        return VkpulseError, self.args  # the parent process does not import this module


def device_for(
    dispatches: Sequence[Dispatch],
    instance: Instance,
    physical_device: Any,
    *,
    robust: bool,
    extras: Iterable[str] = (),
) -> Device:
    """Refuses what the device cannot run. `extras` are features to enable if it has them."""
    checks = [*BOUNDS_CHECKS * robust, *(name for each in dispatches for name in each.features)]
    facts = describe(physical_device)
    features = Features(instance, physical_device, robust=checks, extensions=[EXECUTABLES])
    for name in extras:
        features.enable(name)
    properties = vk.vkGetPhysicalDeviceProperties(physical_device)  # owns the memory of its limits
    for dispatch in dispatches:
        for obstacle in obstacles(dispatch, physical_device, features, properties.limits):
            raise ObstacleError(dispatch, facts.name, obstacle)
    first = dispatches[0]
    # Only a graphics queue can fill an image with depth or stencil.
    has_depth = any(each.dimensions and aspects(each.format) != ["COLOR"] for each in first.resources)
    device = Device(instance, physical_device, features, avoids_graphics=first.on_compute_queue and not has_depth)
    if not facts.timestamp_bits[device.family] or not 0 < facts.timestamp_period_ns < 1e9:
        raise VkpulseError(f"{facts.name} has no timestamps, which bench needs. Pick another with --device.")
    return device


@contextmanager
def driver_errors() -> Iterator[None]:
    """Words a failure of the driver in the child, with the step in which it came."""
    try:
        yield
    except vk.VkErrorDeviceLost:
        cause = "the device was lost"
        remedy = "It may reach outside its buffers, or run so long that the driver reset the GPU. Try --robust."
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, MemoryError):
        cause, remedy = "memory ran out", "Give smaller buffers, or pick another device."
    except (vk.VkError, vk.VkException, KeyError) as error:  # the last for a result that is too new
        cause, remedy = f"the driver failed ({f'{type(error).__name__} {error}'.strip()})", "Check it with spirv-val."
    else:
        return
    raise RunError(f"{cause} while {child.current.name} {child.current.subject}. {remedy}")


@dataclass
class _Variant:
    dispatch: Dispatch
    code: bytes  # for this device's addresses and alignments
    layout: Layout
    sets: list[Any]
    read: set[Resource]
    written: list[Resource]
    pipelines: dict[int, Any] = field(default_factory=dict)  # by copy


class _Recorded(NamedTuple):
    commands: Any
    queries: Any
    stamps: int


class Replayer:
    """`content` gives a resource's bytes. With `cold`, the caches are emptied before every timed dispatch.

    It shares the pipelines of added variants with its `sibling`, another replayer on the same device.
    """

    def __init__(
        self,
        device: Device,
        dispatches: Sequence[Dispatch],
        content: Callable[[Resource], Array],
        *,
        cold: bool = False,
        sibling: "Replayer | None" = None,
    ) -> None:
        self._device, self._content, self.memory = device, content, Memory(device)
        self.tick = device.facts.timestamp_period_ns
        self.separately = False  # each turn gets a submit of its own, so that one that fails can be named
        self.wakes = device.facts.kind != "cpu"  # before it times a GPU that was idle
        self._fastest_ns = math.inf  # of the first variant by itself
        self.initial: dict[Resource, Array] = {}  # of those that a dispatch writes
        self._tick_mask = np.uint64((1 << device.facts.timestamp_bits[device.family]) - 1)
        self._variants: list[_Variant] = []
        self._admit(dispatches)
        self._compared = self._variants[:]
        self._pipelines: dict[object, dict[int, Any]] = sibling._pipelines if sibling else {}
        for each in self._compared:
            self._pipelines.setdefault(_pipeline_key(each), each.pipelines)
        self._changes: dict[Resource, bool] = {}  # whether a run has, for those that were read back after one
        self._pristine: dict[Resource, Resource] = {}
        self._recorded: dict[Turn, _Recorded] = {}
        evicting = _EVICTING_BYTES.get(device.facts.kind, _OTHER_EVICTING_BYTES)
        self._evicting = [device.buffer(evicting) for _ in range(2 * cold)]
        if cold:  # memory that was never written may all be one page of zeros
            with device.submission() as commands:
                commands.fill(self._evicting[0], 0x9E3779B9)

    @property
    def isolated(self) -> bool:
        return bool(self._evicting or self.restored())

    def restored(self, variant: int = 0) -> list[Resource]:
        """What is put back before each timed dispatch, since one would leave it changed for the next."""
        variants = [*self._compared, self._variants[variant]]
        written = dict.fromkeys(resource for each in variants for resource in each.written)
        return [r for r in written if self._changes.get(r, True) and any(r in each.read for each in variants)]

    def add(self, dispatch: Dispatch) -> int:
        """One more variant, which needs no further features of the device. Returns its index."""
        device = self._device
        assert device.features
        extensions = set(device.features.extensions)
        obstacle = next(obstacles(dispatch, device.physical_device, device.features, device.limits), "")
        further, device.features.extensions = sorted(device.features.extensions - extensions), extensions
        if obstacle or further:
            raise ObstacleError(dispatch, device.facts.name, obstacle or f"it needs {further[0]}, unlike the baseline")
        self._admit([dispatch])
        new = self._variants[-1]
        # Compiling can take long, so one that differs only in what is bound shares a pipeline.
        new.pipelines = self._pipelines.setdefault(_pipeline_key(new), {})
        return len(self._variants) - 1

    @contextmanager
    def temporarily(self) -> Iterator[None]:
        """Forgets the variants that are added meanwhile, and destroys all pipelines that are compiled meanwhile."""
        count, recorded, keys = len(self._variants), set(self._recorded), set(self._pipelines)
        compiled = [(own, dict(own)) for own in (*self._pipelines.values(), *(e.pipelines for e in self._variants))]
        with self._device.temporary_shaders():
            try:
                yield
            finally:
                for turn in self._recorded.keys() - recorded:
                    self._device.free(self._recorded.pop(turn).commands)
                del self._variants[count:]
                for key in self._pipelines.keys() - keys:
                    del self._pipelines[key]
                for pipelines, before in compiled:
                    pipelines.clear()
                    pipelines.update(before)

    def compile(self, turns: Iterable[Turn]) -> None:
        """The pipelines that they still lack, on all cores."""
        variants = ((self._variants[turn.variant], turn) for turn in turns)
        new = {(id(own.pipelines), turn.copy): turn for own, turn in variants if turn.copy not in own.pipelines}
        if not new:
            return
        self._announce("compiling", new.values())
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for turn, pipeline in zip(new.values(), pool.map(self._compile, new.values()), strict=True):
                self._variants[turn.variant].pipelines[turn.copy] = pipeline

    def dispatch(self, variant: int) -> Dispatch:
        return self._variants[variant].dispatch

    def set_grid(self, variant: int, groups: Grid) -> None:
        dispatch = replace(self.dispatch(variant), groups=groups)
        self.add(dispatch)  # refuses a grid that is too large
        self._variants[variant].dispatch = dispatch
        self._recorded = {turn: each for turn, each in self._recorded.items() if turn.variant != variant}

    def reads(self, variant: int) -> set[Resource]:
        return self._variants[variant].read

    def writes(self, variant: int) -> list[Resource]:
        return self._variants[variant].written

    def read(self, resource: Resource) -> Array:
        return self.memory.read(resource)

    def run_once(
        self,
        variant: int,
        contents: Mapping[Resource, Array] | None = None,
        reading: Iterable[Resource] | None = None,
    ) -> dict[Resource, Array]:
        """On fresh contents, or on `contents` for those that it names. Returns what that leaves in each resource that
        the dispatch writes, or in those of `reading`."""
        own, contents = self._variants[variant], contents or {}
        reading = own.written if reading is None else list(reading)
        fresh = {each: self.initial[each] for each in (*own.dispatch.resources, *reading) if each in self.initial}
        for resource, data in {**fresh, **contents}.items():
            self.memory.write(resource, data)
        with self._device.submission() as commands:
            self.record_dispatch(commands, variant)
        outputs = {each: self.memory.read(each) for each in reading}
        for resource in own.written if not contents else ():
            is_same = resource in outputs and np.array_equal(outputs[resource], self.initial[resource])
            self._changes[resource] = self._changes.get(resource, False) or not is_same
        for resource in {*contents, *own.written} if contents else ():
            self.memory.write(resource, self.initial[resource] if resource in self.initial else self._content(resource))
        return outputs

    def record_dispatch(self, commands: Recorder, variant: int) -> None:
        dispatch, kernel = self.dispatch(variant), self._kernel(Turn(variant))
        announce("running", dispatch.name)
        commands.bind(kernel)
        commands.push(kernel, dispatch.push_constants)
        _record_dispatch(commands, dispatch)

    def prepare(self, variant: int) -> None:
        """Leaves the memory and the caches as they are ahead of a timed dispatch."""
        for resource in self.restored(variant):
            self.memory.write(resource, self.initial[resource])
        with self._device.submission() as commands:
            self._prepare(commands, [])

    def run(self, turns: Sequence[Turn]) -> list[float]:
        """In one submit, and no turn twice. Each one's nanoseconds a dispatch."""
        if self.separately and len(turns) > 1:
            return [self.run([turn])[0] for turn in turns]
        self.compile(turns)
        if self.wakes and (self._device.has_idled or self._device.is_idle or self._has_slowed()):
            self._wake()
        times = self._run(turns)
        if turns == [Turn(0)]:
            self._fastest_ns = min(self._fastest_ns, times[0])
        return times

    def _has_slowed(self) -> bool:
        """Many short pauses can lower the clock as one long one does. Only the first variant's time shows that."""
        if self._fastest_ns == math.inf:  # a first time at a low clock would pass for the usual one
            return not self._device.is_awake
        if self._device.paused_seconds < max(_PAUSES_UNTIL_CHECK, _PAUSES_FOR_EACH_CHECK * self._fastest_ns / 1e9):
            return False
        has_slowed = all(self._run([Turn(0)])[0] > _SLOWED * self._fastest_ns for _ in range(3))
        self._device.paused_seconds = 0
        return has_slowed

    def _wake(self) -> None:
        """Keeps the GPU busy with the first variant. Short submits with pauses would leave its clock low."""
        batch, until = 1, time.monotonic() + _WAKING_SECONDS
        while True:
            began, [latest] = time.monotonic(), self._run([Turn(0, batch=batch)])
            if time.monotonic() >= until:
                break
            # By the whole submit, since restoring its data can take far longer than the dispatch.
            if time.monotonic() - began < _SHORT_SUBMIT_SECONDS:
                batch = min(2 * batch, _LARGEST_WAKING_BATCH)
        self._device.note_waking()
        # What waking has not cured must not make it wake again and again.
        self._fastest_ns = min(self._run([Turn(0)])[0] for _ in range(2)) if batch > 1 else latest

    def _run(self, turns: Sequence[Turn]) -> list[float]:
        recorded = [self._recorded.get(turn) or self._record(turn) for turn in turns]
        self._announce("running", turns)
        self._device.submit([each.commands for each in recorded])
        times = []
        for turn, (_, queries, stamps) in zip(turns, recorded, strict=True):
            ticks = np.zeros(stamps, np.uint64)
            place = vk.ffi.from_buffer(ticks)
            vk.vkGetQueryPoolResults(self._device.handle, queries, 0, stamps, ticks.nbytes, place, 8, _RESULT_FLAGS)
            times.append(float(((ticks[1::2] - ticks[::2]) & self._tick_mask).sum()) * self.tick / turn.batch)
        return times

    def executables(self, variant: int) -> list[Executable]:
        """The driver's statistics, if it gives any."""
        if not self._device.features or EXECUTABLES not in self._device.features.extensions:
            return []
        self._announce("compiling", [Turn(variant)])
        pipeline = self._compile(Turn(variant), vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR)
        return read_executables(self._device.handle, pipeline, with_text=False)

    def _announce(self, step: str, turns: Iterable[Turn]) -> None:
        names = {self.dispatch(turn.variant).name for turn in turns}
        announce(step, names.pop() if len(names) == 1 else child.SEVERAL)

    def _admit(self, dispatches: Sequence[Dispatch]) -> None:
        announce("filling", "the buffers")
        bindings = [binding for each in dispatches for binding in each.bindings]
        new = self.memory.allocate(bindings, {resource: None for each in dispatches for resource in each.addressed})
        self._variants += map(self._variant, dispatches)
        written = dict.fromkeys(resource for each in self._variants for resource in each.written)
        self.initial |= {each: self._content(each) for each in written if each not in self.initial}
        for resource in new:
            announce("filling", resource.name)
            self.memory.write(resource, self.initial[resource] if resource in written else self._content(resource))

    def _variant(self, dispatch: Dispatch) -> _Variant:
        code = self._aligned(dispatch)
        read = {resource for each in dispatch.bindings if each.read for resource in each.resources}
        written = [resource for each in dispatch.bindings if each.written for resource in each.resources]
        if dispatch.addressed:
            by_address = [each for each in accesses(parse(code)) if each.by_address]
            read.update(dispatch.addressed * any(each.reads for each in by_address))
            written += dispatch.addressed * any(each.writes for each in by_address)
            moves = [Move(each.address, each.size, self.memory.address(each)) for each in dispatch.addressed]
            code = with_moved_addresses(code, dispatch.entry_point, moves)
        layout = self._device.layout(dispatch.bindings, len(dispatch.push_constants), partial=True)
        return _Variant(dispatch, code, layout, self.memory.descriptor_sets(layout), read, list(dict.fromkeys(written)))

    def _aligned(self, dispatch: Dispatch) -> bytes:
        """Ranges that overlap must keep their distance, which another GPU may not be able to align."""
        device, shifts = self._device, {}
        assert device.features
        try:
            for binding in dispatch.bindings:
                own = {self.memory.misalignment(binding.type, each) for each in binding.descriptors.values()}
                if shift := max(own, default=0):
                    is_laid_out = shift % 16 == 0 or (shift % 4 == 0 and device.features.enable("scalarBlockLayout"))
                    if len(own) > 1 or binding.type in TEXEL_TYPES or not is_laid_out:
                        raise SpirvError(f"binding {binding.set}.{binding.number} cannot be shifted by {shift} bytes")
                    shifts[binding.slot] = shift
            return with_shifted_members(dispatch.code, dispatch.entry_point, shifts) if shifts else dispatch.code
        except SpirvError as error:
            obstacle = f"its bindings overlap at offsets that the device cannot align, and {error}. Pick another device"
            raise ObstacleError(dispatch, device.facts.name, obstacle) from None

    def _record(self, turn: Turn) -> _Recorded:
        dispatch, kernel, restored = self.dispatch(turn.variant), self._kernel(turn), self.restored(turn.variant)
        for resource in restored:
            if resource not in self._pristine:
                announce("filling", resource.name)
                self._pristine[resource] = self.memory.add_copy(resource, self.initial[resource])
        isolated = bool(self._evicting or restored)
        stamps = 2 * turn.batch if isolated else 2
        queries = self._device.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=stamps)
        stage, writes = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_ACCESS_SHADER_WRITE_BIT
        between = [vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=writes | vk.VK_ACCESS_SHADER_READ_BIT)]
        with self._device.recording() as commands:
            handle = commands.handle
            commands.barrier()  # a reset is GPU work on some drivers, and must not overlap the previous turn
            vk.vkCmdResetQueryPool(handle, queries, 0, stamps)
            commands.bind(kernel)
            commands.push(kernel, dispatch.push_constants)
            if turn.lead_in:
                self._prepare(commands, restored)
                _record_dispatch(commands, dispatch)
            for first in range(0, stamps, 2):
                self._prepare(commands, restored)
                # A timestamp at the top of the pipe would not wait for the preparation.
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first)
                _record_dispatch(commands, dispatch)
                for _ in range(0 if isolated else turn.batch - 1):
                    vk.vkCmdPipelineBarrier(handle, stage, stage, 0, 1, between, 0, None, 0, None)
                    _record_dispatch(commands, dispatch)
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first + 1)
        self._recorded[turn] = _Recorded(handle, queries, stamps)
        return self._recorded[turn]

    def _prepare(self, commands: Recorder, restored: list[Resource]) -> None:
        commands.barrier()
        for resource in restored:
            self.memory.copy(commands, self._pristine[resource], resource)
        if restored:
            commands.barrier()
        if self._evicting:
            commands.copy(*self._evicting)
            commands.barrier()

    def _kernel(self, turn: Turn) -> Kernel:
        own = self._variants[turn.variant]
        if turn.copy not in own.pipelines:
            self._announce("compiling", [turn])
            own.pipelines[turn.copy] = self._compile(turn)
        return Kernel(own.pipelines[turn.copy], own.layout.handle, own.sets)

    def _compile(self, turn: Turn, flags: int = 0) -> Any:
        device, own = self._device, self._variants[turn.variant]
        dispatch = own.dispatch
        # A higher bound on ids changes only the module's hash, by which a driver might share one copy of the code.
        code = bytearray(own.code)
        salt = turn.copy * len(self._compared) + turn.variant
        struct.pack_into("<I", code, 12, struct.unpack_from("<I", code, 12)[0] + salt)
        size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=dispatch.subgroup_size)
        stage = device.shader_stage(
            vk.VK_SHADER_STAGE_COMPUTE_BIT,
            bytes(code),
            dispatch.entry_point,
            dispatch.specialization,
            pNext=size if dispatch.subgroup_size else None,
            flags=sum(enumerant("PIPELINE_SHADER_STAGE_CREATE", f"{name}_BIT") for name in set(dispatch.stage_flags)),
        )
        flags |= vk.lib.VK_PIPELINE_CREATE_DISPATCH_BASE_BIT * any(dispatch.base_group)
        return device.pipeline("Compute", printable(dispatch.name), own.layout, stage=stage, flags=flags)


def _pipeline_key(variant: _Variant) -> object:
    dispatch = variant.dispatch
    layout = [(each.slot, each.type, each.count, len(each.data), not each.descriptors) for each in dispatch.bindings]
    stage = variant.code, dispatch.entry_point, dispatch.subgroup_size, frozenset(dispatch.stage_flags)
    constants = frozenset(dispatch.specialization.items())
    return *layout, len(dispatch.push_constants), stage, constants, any(dispatch.base_group)


def _record_dispatch(commands: Recorder, dispatch: Dispatch) -> None:
    if any(dispatch.base_group):
        vk.vkCmdDispatchBase(commands.handle, *dispatch.base_group, *dispatch.groups)
    else:
        vk.vkCmdDispatch(commands.handle, *dispatch.groups)
