"""What the child process does: it describes the device, measures its roofs, and replays a dispatch and its variants."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.contents import initial_content
from vkpulse.features.bench.measuring import Rules, measure
from vkpulse.features.bench.plan import Plan
from vkpulse.features.counters.replaying import Submit, read_replay
from vkpulse.features.counters.session import Cupti
from vkpulse.features.explain.hardware import Hardware, MatrixShape, why_no_counters
from vkpulse.features.explain.investigation import Request, investigate, line_probes
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.results import Explanation, Roofs
from vkpulse.features.explain.roofs import Sweep, cached_roofs
from vkpulse.features.registers.analysis import Resources, resources_of
from vkpulse.gpu import counters
from vkpulse.gpu.child import announce
from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Reading, Resource, Turn
from vkpulse.gpu.device import Device
from vkpulse.gpu.features import Features
from vkpulse.gpu.instance import Instance, describe, vk, vulkan_errors
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.replay import Replayer, device_for, driver_errors
from vkpulse.substitution.substitutes import NVIDIA, Abilities

_MOST_MATRIX_SHAPES = 4
_FLOOR = 0.02
_COUNTED_NS, _MOST_COUNTED = 2e6, 200  # of the dispatches in one pass of NVIDIA's counters

_Result = TypeVar("_Result")


@cache
def _instance() -> Instance:
    return Instance("vkpulse explain", newest=True)


@cache
def _cupti() -> Cupti:
    return Cupti(os.environ)


def find_device(wanted: str | None, preferred: str = "") -> Any:
    return _instance().find_device(wanted, preferred)


def explain_dispatch(request: Request, wanted: str | None, robust: bool) -> Explanation:
    dispatch = request.dispatch
    with vulkan_errors("use the GPU"):
        physical_device = _device_of(request, wanted)
        hardware = _describe(_instance(), physical_device)
        if uuid := uuid_for_cupti(physical_device):
            _cupti().ahead("replay_passes", uuid)  # loads CUDA meanwhile, and leaves the GPU alone
        announce("reading", dispatch.name)
        kernel = Kernel(dispatch)
        probes = line_probes(kernel, hardware)
        probed = (_variant(kernel, each.code, f"{dispatch.name} with probes") for each in probes.versions)
        device = device_for([dispatch, *probed], _instance(), physical_device, robust=robust)
    with driver_errors(), device:
        roofs = cached_roofs(
            hardware,
            lambda: _measure_roofs(physical_device, hardware),
            again=request.measure_roofs,
            keep=not request.shared,
        )
        own: dict[Resource, Array] = {}
        given = _reader(request.inputs)
        replayer = Replayer(
            device, [dispatch], lambda each: own[each] if each in own else given(each), cold=request.cold
        )
        return investigate(kernel, probes, _Replays(kernel, device, replayer, own), hardware, roofs, request)


def read_hardware_counters(request: Request, wanted: str | None, robust: bool) -> tuple[list[Reading], list[str]] | str:
    """With notes; or why there are none. On a device of its own, since the lock holds some GPUs' clocks steady."""
    dispatch = request.dispatch
    with vulkan_errors("use the GPU"):
        physical_device = _device_of(request, wanted)
        if uuid := uuid_for_cupti(physical_device):
            if isinstance(problem := _with_cupti(lambda cupti: cupti.ask("replay_passes", uuid)), str):
                return problem
        elif (facts := describe(physical_device)).performance_counters:
            # RADV and ANV list counters only for the graphics queue.
            dispatch = replace(dispatch, on_compute_queue=False, features=[*dispatch.features, counters.FEATURE])
        else:
            return why_no_counters(facts.vendor_id)
        device = device_for([dispatch], _instance(), physical_device, robust=robust)
    with driver_errors(), device:
        replayer = Replayer(device, [dispatch], _reader(request.inputs), cold=request.cold)
        if uuid:
            return _with_cupti(lambda cupti: read_replay(cupti, uuid, _counted_submit(device, replayer)))
        return counters.read_counters(_instance(), device, replayer), []


def _with_cupti(use: Callable[[Cupti], _Result]) -> _Result | str:
    try:
        return use(_cupti())
    except VkpulseError as error:
        _cupti().close()
        _cupti.cache_clear()
        return str(error)


def uuid_for_cupti(physical_device: Any) -> bytes | None:
    if (facts := describe(physical_device)).vendor_id != NVIDIA or facts.performance_counters:
        return None
    identity = vk.VkPhysicalDeviceIDProperties()
    vk.vkGetPhysicalDeviceProperties2(physical_device, vk.VkPhysicalDeviceProperties2(pNext=identity))
    return bytes(identity.deviceUUID)


def _counted_submit(device: Device, replayer: Replayer) -> Submit:
    """Nothing but the dispatch is in it, since the counters would count a copy that restores its data too."""
    nanoseconds = max(min(replayer.run([Turn(0)])[0] for _ in range(2)), 1)
    replayer.wakes = False  # they would count that too
    if replayer.isolated:
        with device.recording() as commands:
            replayer.record_dispatch(commands, 0)
        return Submit(lambda: replayer.prepare(0), lambda: device.submit([commands.handle]), 1, nanoseconds)
    turn = Turn(0, batch=min(math.ceil(_COUNTED_NS / nanoseconds), _MOST_COUNTED))
    whole = max(turn.batch * min(replayer.run([turn])[0] for _ in range(2)), 1)
    return Submit(lambda: replayer.run([turn]), lambda: replayer.run([turn]), turn.batch, whole)


def _device_of(request: Request, wanted: str | None) -> Any:
    return find_device(wanted, request.inputs.snapshot.origin.device if request.inputs.snapshot else "")


def _reader(inputs: Plan) -> Callable[[Resource], Array]:
    if snapshot := inputs.snapshot:
        return lambda resource: snapshot.before[resource.name]
    by_resource = {each.resource: each for each in inputs.contents}
    return lambda resource: initial_content(by_resource[resource], inputs.seed)


def _measure_roofs(physical_device: Any, hardware: Hardware) -> Roofs:
    sweep = Sweep(hardware)
    first = sweep.first_dispatches()
    with device_for(first, _instance(), physical_device, robust=False) as device:
        # Some GPUs compress memory that holds one value.
        noise = np.random.default_rng(0).integers(0, 256, 1 << 16, np.uint8)
        return sweep.measure(Replayer(device, first[:1], lambda resource: np.resize(noise, resource.size)))


def _variant(kernel: Kernel, code: bytes, name: str, extra: Resource | None = None, *, kept: bool = True) -> Dispatch:
    """`extra` is bound at the spare slot. If it is `kept`, it starts afresh for every run and can be read back."""
    dispatch = kernel.dispatch
    more = [Binding(*kernel.spare_slot, "STORAGE_BUFFER", {0: Descriptor.of(extra)}, written=kept)] if extra else []
    return replace(dispatch, name=name, code=code, bindings=[*dispatch.bindings, *more])


@dataclass
class _Replays:
    """The original is variant 0."""

    kernel: Kernel
    device: Device
    replayer: Replayer
    contents: dict[Resource, Array]  # of the buffers that variants add

    def add(self, name: str, code: bytes, buffer: Array | None = None, *, kept: bool = True) -> int:
        extra = None
        if buffer is not None:
            extra = Resource(f"the buffer of {name} ({len(self.contents)})", len(buffer))
            self.contents[extra] = buffer
        return self.replayer.add(_variant(self.kernel, code, name, extra, kept=kept))

    def add_in_device_memory(self) -> int:
        return self.replayer.add(self.kernel.dispatch.in_device_memory())

    def add_empty(self, code: bytes) -> int:
        empty = replace(self.kernel.dispatch, name="an empty shader", code=code, entry_point="main", specialization={})
        return self.replayer.add(empty)

    def run(self, variant: int) -> float:
        return self.replayer.run([Turn(variant)])[0]

    def read(self, variant: int) -> Array:
        return self.replayer.read(self._buffer(variant))

    def resuming(self, variant: int) -> Callable[[Array], tuple[float, Array]]:
        def resume(content: Array) -> tuple[float, Array]:
            self.replayer.memory.write(self._buffer(variant), content)
            with self.device.submission() as commands:
                self.replayer.record_dispatch(commands, variant)
                began = time.monotonic_ns()
            return time.monotonic_ns() - began, self.read(variant)

        self.replayer.prepare(variant)
        return resume

    def _buffer(self, variant: int) -> Resource:
        return self.replayer.dispatch(variant).bindings[-1].resources[0]

    def resources(self) -> list[Resources]:
        found, size = self.replayer.executables(0), self.kernel.dispatch.workgroup_size
        return resources_of(found, self.device.facts.name, size, on_compute_queue=self.device.has_compute_queue)

    def times(self, variants: Sequence[int], seconds: float, *, cold: bool) -> Array:
        for variant in variants:  # some drivers compile only now
            self.run(variant)
        rules = Rules(len(variants), seconds, _FLOOR, strict_time=True, cold=cold)
        # Copies of each pipeline would tell differences of a percent apart, which no finding needs.
        return np.maximum(measure(_Among(self.replayer, variants), rules, math.inf, time.monotonic).times, 1)


class _Among:
    """A replayer that knows only some of another's variants."""

    def __init__(self, replayer: Replayer, variants: Sequence[int]) -> None:
        self._replayer, self._variants = replayer, variants
        self.tick, self.isolated = replayer.tick, replayer.isolated

    def run(self, turns: Sequence[Turn]) -> list[float]:
        return self._replayer.run([turn._replace(variant=self._variants[turn.variant]) for turn in turns])


def _describe(instance: Instance, physical_device: Any) -> Hardware:
    features, properties = Features(instance, physical_device), vk.vkGetPhysicalDeviceProperties(physical_device)
    in_compute = int(features.limit("supportedStages")) & vk.VK_SHADER_STAGE_COMPUTE_BIT
    size = int(features.limit("subgroupSize")) or 1
    abilities = Abilities(
        api_version=min(properties.apiVersion, vk.VK_MAKE_VERSION(1, instance.minor_version, 0)),
        subgroup_size=size,
        subgroup_operations=int(features.limit("supportedOperations")) if in_compute else 0,
        subgroup_clock=features.enable("shaderSubgroupClock"),
        device_clock=features.enable("shaderDeviceClock"),
        vendor_id=properties.vendorID,
    )
    chip = properties.deviceName, properties.vendorID, properties.deviceID, properties.driverVersion
    float16 = features.enable("shaderFloat16")
    has_matrices = float16 and features.enable("cooperativeMatrix") and features.enable("vulkanMemoryModel")
    return Hardware(
        name=properties.deviceName,
        kind=describe(physical_device).kind,
        identity=repr((*chip, bytes(list(properties.pipelineCacheUUID)).hex())),
        abilities=abilities,
        narrowest_subgroup=int(features.limit("minSubgroupSize")) or size,
        widest_subgroup=max(int(features.limit("maxSubgroupSize")), size),
        most_invocations=min(
            properties.limits.maxComputeWorkGroupInvocations, properties.limits.maxComputeWorkGroupSize[0]
        ),
        most_shared_bytes=properties.limits.maxComputeSharedMemorySize,
        most_buffer_bytes=properties.limits.maxStorageBufferRange,
        float16=float16,
        float64=features.enable("shaderFloat64"),
        matrices=_matrix_shapes(instance, physical_device) if has_matrices else (),
    )


def _matrix_shapes(instance: Instance, physical_device: Any) -> tuple[MatrixShape, ...]:
    """The largest of those for 16-bit floats."""
    if not (query := instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")):
        return ()
    count = vk.ffi.new("uint32_t*")
    query(physical_device, count, vk.ffi.NULL)
    offered = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", count[0])
    for each in offered:
        each.sType = vk.lib.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
    query(physical_device, count, offered)
    half, single = vk.lib.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.lib.VK_COMPONENT_TYPE_FLOAT32_KHR
    shapes = {
        MatrixShape(each.MSize, each.NSize, each.KSize, 16 if each.CType == half else 32): None
        for each in offered
        if each.AType == each.BType == half and each.CType == each.ResultType in (half, single)
        if each.scope == vk.lib.VK_SCOPE_SUBGROUP_KHR and not each.saturatingAccumulation
    }
    return tuple(sorted(shapes, key=lambda each: -each.rows * each.columns * each.depth)[:_MOST_MATRIX_SHAPES])
