"""Runs described dispatches on a device, and reads their times and outputs."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.gpu.child import announce
from vkpulse.gpu.description import Binding, Dispatch, Resource, Turn
from vkpulse.gpu.device import Device, Kernel, Recorder, enumerant
from vkpulse.gpu.features import Features
from vkpulse.gpu.instance import Instance, describe, vk
from vkpulse.gpu.outputs import Array
from vkpulse.text import grid, printable

# Copied to empty the caches. The largest are 128 MiB, in discrete GPUs.
_EVICTING_BYTES = {"discrete": 128 << 20}
_OTHER_EVICTING_BYTES = 32 << 20
_RESULT_FLAGS = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT


def device_for(dispatches: Sequence[Dispatch], instance: Instance, physical_device: Any, *, robust: bool) -> Device:
    """Refuses what the device cannot run. Drivers do not check: they crash, or compute nonsense."""
    facts, features = describe(physical_device), Features(instance, physical_device, robust=robust)
    properties = vk.vkGetPhysicalDeviceProperties(physical_device)  # owns the memory of its limits
    for dispatch in dispatches:
        for obstacle in _obstacles(dispatch, physical_device, features, properties.limits):
            raise VkpulseError(f"{dispatch.name} cannot run on {facts.name}: {obstacle}.")
    device = Device(instance, physical_device, features)
    if not facts.timestamp_bits[device.family] or not 0 < facts.timestamp_period_ns < 1e9:
        raise VkpulseError(f"{facts.name} has no timestamps, which bench needs. Pick another with --device.")
    return device


class Replayer:
    """`content` gives a resource's bytes. With `cold`, the caches are emptied before every dispatch."""

    def __init__(
        self,
        device: Device,
        dispatches: Sequence[Dispatch],
        content: Callable[[Resource], Array],
        *,
        cold: bool = False,
    ) -> None:
        self._device, self._dispatches = device, dispatches
        self.tick = device.facts.timestamp_period_ns
        self._tick_mask = np.uint64((1 << device.facts.timestamp_bits[device.family]) - 1)
        users: dict[Resource, list[Binding]] = {}
        for binding in (each for dispatch in dispatches for each in dispatch.bindings):
            if binding.resource:
                users.setdefault(binding.resource, []).append(binding)
        self._staging = device.buffer(max([4, *(resource.size for resource in users)]), mapped=True)
        self._allocated, self._pristine = {}, {}
        self.initial: dict[Resource, Array] = {}  # of those that a dispatch writes
        for resource, bindings in users.items():
            announce("filling", resource.name)
            self._allocated[resource] = device.allocate(resource, (each.type for each in bindings))
            self.write(resource, data := content(resource))
            if any(each.written for each in bindings):
                self.initial[resource] = data
                if any(each.read for each in bindings):  # one dispatch would leave it changed for the next
                    self._pristine[resource] = device.buffer(resource.size)
                    with device.submission() as commands:
                        commands.copy(self._staging, self._pristine[resource])
        self.isolated = cold or bool(self._pristine)
        evicting = _EVICTING_BYTES.get(device.facts.kind, _OTHER_EVICTING_BYTES)
        self._evicting = [device.buffer(evicting) for _ in range(2 * cold)]
        if cold:  # memory that was never written may all be one page of zeros
            with device.submission() as commands:
                commands.fill(self._evicting[0], 0x9E3779B9)
        self._layouts = [device.layout(each.bindings, len(each.push_constants)) for each in dispatches]
        self._sets = [
            device.descriptor_sets(
                layout, [self._allocated[b.resource] if b.resource else None for b in layout.bindings]
            )
            for layout in self._layouts
        ]
        self._kernels: dict[tuple[int, int], Kernel] = {}
        self._recorded: dict[Turn, tuple[Any, Any]] = {}

    def write(self, resource: Resource, content: Array) -> None:
        self._staged(resource)[:] = content
        with self._device.submission() as commands:
            commands.barrier()
            commands.copy(self._staging, self._allocated[resource])
            commands.barrier()

    def read(self, resource: Resource) -> Array:
        with self._device.submission() as commands:
            commands.barrier()
            commands.copy(self._allocated[resource], self._staging)
            commands.barrier()
        return self._staged(resource).copy()

    def run_once(self, variant: int) -> dict[Resource, Array]:
        """On fresh contents. Returns what that leaves in each resource that the dispatch writes."""
        bindings = self._dispatches[variant].bindings
        for resource in self.initial.keys() & {each.resource for each in bindings}:
            self.write(resource, self.initial[resource])
        self.run([Turn(variant)])
        return {each.resource: self.read(each.resource) for each in bindings if each.resource and each.written}

    def run(self, turns: Sequence[Turn]) -> list[float]:
        """In one submit, and no turn twice. Each one's nanoseconds a dispatch."""
        recorded = [self._recorded.get(turn) or self._record(turn) for turn in turns]
        names = {self._dispatches[turn.variant].name for turn in turns}
        announce("running", names.pop() if len(names) == 1 else "one of the variants")
        self._device.submit([commands for commands, _ in recorded])
        times = []
        for turn, (_, queries) in zip(turns, recorded, strict=True):
            ticks = np.zeros(self._stamps(turn), np.uint64)
            place = vk.ffi.from_buffer(ticks)
            vk.vkGetQueryPoolResults(self._device.handle, queries, 0, len(ticks), ticks.nbytes, place, 8, _RESULT_FLAGS)
            times.append(float(((ticks[1::2] - ticks[::2]) & self._tick_mask).sum()) * self.tick / turn.batch)
        return times

    def _staged(self, resource: Resource) -> Array:
        assert self._staging.memory
        return np.frombuffer(self._staging.memory, np.uint8, resource.size)

    def _stamps(self, turn: Turn) -> int:
        return 2 * turn.batch if self.isolated else 2

    def _record(self, turn: Turn) -> tuple[Any, Any]:
        dispatch = self._dispatches[turn.variant]
        kernel = self._kernels.get((turn.variant, turn.copy)) or self._compile(turn)
        queries = self._device.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=self._stamps(turn))
        stage, accesses = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_ACCESS_SHADER_WRITE_BIT
        between = [vk.VkMemoryBarrier(srcAccessMask=accesses, dstAccessMask=accesses | vk.VK_ACCESS_SHADER_READ_BIT)]
        with self._device.recording() as commands:
            handle = commands.handle
            commands.barrier()  # a reset is GPU work on some drivers, and must not overlap the previous turn
            vk.vkCmdResetQueryPool(handle, queries, 0, self._stamps(turn))
            commands.bind(kernel)
            commands.push(kernel, dispatch.push_constants)
            if turn.lead_in:
                self._prepare(commands)
                vk.vkCmdDispatch(handle, *dispatch.groups)
            for first in range(0, self._stamps(turn), 2):
                self._prepare(commands)
                # A timestamp at the top of the pipe would not wait for the preparation.
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first)
                vk.vkCmdDispatch(handle, *dispatch.groups)
                for _ in range(0 if self.isolated else turn.batch - 1):
                    vk.vkCmdPipelineBarrier(handle, stage, stage, 0, 1, between, 0, None, 0, None)
                    vk.vkCmdDispatch(handle, *dispatch.groups)
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first + 1)
        self._recorded[turn] = handle, queries
        return handle, queries

    def _prepare(self, commands: Recorder) -> None:
        commands.barrier()
        for resource, pristine in self._pristine.items():
            commands.copy(pristine, self._allocated[resource])
        if self._pristine:
            commands.barrier()
        if self._evicting:
            commands.copy(*self._evicting)
            commands.barrier()

    def _compile(self, turn: Turn) -> Kernel:
        device, dispatch, layout = self._device, self._dispatches[turn.variant], self._layouts[turn.variant]
        announce("compiling", dispatch.name)
        # A higher bound on ids changes only the module's hash, by which a driver might share one copy of the code.
        code = bytearray(dispatch.code)
        salt = turn.copy * len(self._dispatches) + turn.variant
        struct.pack_into("<I", code, 12, struct.unpack_from("<I", code, 12)[0] + salt)
        bit = vk.VK_SHADER_STAGE_COMPUTE_BIT
        stage = device.shader_stage(bit, bytes(code), dispatch.entry_point, dispatch.specialization)
        pipeline = device.pipeline("Compute", printable(dispatch.name), layout, stage=stage)
        kernel = self._kernels[turn.variant, turn.copy] = Kernel(pipeline, layout.handle, self._sets[turn.variant])
        return kernel


def _obstacles(dispatch: Dispatch, physical_device: Any, features: Features, limits: Any) -> Iterator[str]:
    if lacks := features.require(dispatch.code):
        yield f"the device lacks {', '.join(lacks)}. Pick another with --device"
    size, most = dispatch.workgroup_size, tuple(limits.maxComputeWorkGroupSize)
    if math.prod(size) > limits.maxComputeWorkGroupInvocations or _beyond(size, most):
        yield (
            f"its workgroup of {grid(size)} is too large. Keep to {limits.maxComputeWorkGroupInvocations} "
            f"invocations, within {grid(most)}"
        )
    if _beyond(dispatch.groups, most := tuple(limits.maxComputeWorkGroupCount)):
        yield f"{grid(dispatch.groups)} workgroups are too many. Keep --groups within {grid(most)}"
    storage_buffers = sum(each.count for each in dispatch.bindings if each.type == "STORAGE_BUFFER")
    for what, needed, allowed in (
        ("bytes of shared memory", dispatch.shared_bytes, limits.maxComputeSharedMemorySize),
        ("bytes of push constants", len(dispatch.push_constants), limits.maxPushConstantsSize),
        ("descriptor sets", max((b.set + 1 for b in dispatch.bindings), default=0), limits.maxBoundDescriptorSets),
        ("storage buffers", storage_buffers, limits.maxPerStageDescriptorStorageBuffers),
    ):
        if needed > allowed:
            yield f"it needs {needed:,} {what}. Keep to {allowed:,}"
    for binding in dispatch.bindings:
        if binding.resource:
            yield from _resource_obstacles(binding.resource, binding.type, physical_device, limits)


def _resource_obstacles(resource: Resource, type_: str, physical_device: Any, limits: Any) -> Iterator[str]:
    most_bytes = limits.maxUniformBufferRange if type_ == "UNIFORM_BUFFER" else limits.maxStorageBufferRange
    if resource.format:
        offered = vk.vkGetPhysicalDeviceFormatProperties(physical_device, enumerant("FORMAT", resource.format))
        needed = enumerant("FORMAT_FEATURE", type_.replace("COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE") + "_BIT")
        if not (offered.optimalTilingFeatures if resource.view else offered.bufferFeatures) & needed:
            kind = type_.lower().replace("_", " ")
            yield f"the device has no {kind} in {resource.format}. Give {resource.name} another format"
        most_bytes = resource.size // resource.extent[0] * limits.maxTexelBufferElements
    if resource.view:
        side = getattr(limits, f"maxImageDimension{resource.view[:2]}")
        if max(resource.extent) > side or resource.layers > limits.maxImageArrayLayers:
            yield (
                f"{resource.name} is too large. Keep it to {side:,} texels a side and "
                f"{limits.maxImageArrayLayers:,} layers with --image"
            )
    elif resource.size > most_bytes:
        yield f"{resource.name} has {resource.size:,} bytes. Keep to {most_bytes:,} with --buffer"


def _beyond(sizes: tuple[int, ...], most: tuple[int, ...]) -> bool:
    return any(size > limit for size, limit in zip(sizes, most, strict=True))
