"""A plan set up on the device: runs its variants, and reads their times and outputs."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vkpulse.benching.contents import initial_content
from vkpulse.benching.measuring import Turn
from vkpulse.benching.plan import Array, Plan, Program, Resource
from vkpulse.benching.storage import store, vulkan_name
from vkpulse.gpu.device import Device
from vkpulse.gpu.loader import vk
from vkpulse.gpu.recorder import Recorder

# Copied to empty the caches. The largest are 128 MiB, in discrete GPUs.
_EVICTING_BYTES = {"discrete": 128 << 20}
_OTHER_EVICTING_BYTES = 32 << 20
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_RESULT_FLAGS = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT


class Rig:
    """`doing` hears of each step before it begins, so that one that never ends can be named."""

    def __init__(self, device: Device, plan: Plan, doing: Callable[[str, str], None]) -> None:
        self._device, self._plan, self._doing = device, plan, doing
        self.tick = device.facts.timestamp_period_ns
        self._tick_mask = np.uint64((1 << device.facts.timestamp_bits[device.family]) - 1)
        self.isolated = plan.cold or bool(plan.restored)
        self._pool = device.create("CommandPool", queueFamilyIndex=device.family)
        self._staging = device.buffer(max([4, *(resource.size for resource in plan.resources)]), mapped=True)
        self._stored, self._pristine = {}, {}
        self.initial: dict[Resource, Array] = {}  # of those that a variant writes
        for resource in plan.resources:
            doing("filling", resource.binding.title)
            self._stored[resource] = store(device, resource)
            if resource.layout:
                content = initial_content(resource, plan.seed)
                self.write(resource, content)
                self.initial |= {resource: content} if resource.written else {}
            if resource.read and resource.written:
                self._pristine[resource] = device.buffer(resource.size)
                with device.submission() as commands:
                    commands.copy(self._staging, self._pristine[resource])
        evicting = _EVICTING_BYTES.get(device.facts.kind, _OTHER_EVICTING_BYTES)
        self._evicting = [device.buffer(evicting) for _ in range(2 * plan.cold)]
        if plan.cold:  # memory that was never written may all be one page of zeros
            with device.submission() as commands:
                commands.fill(self._evicting[0], 0x9E3779B9)
        self._layouts = [self._descriptors(program) for program in plan.programs]
        self._pipelines: dict[tuple[int, int], Any] = {}
        self._recorded: dict[Turn, tuple[Any, Any]] = {}

    def write(self, resource: Resource, content: Array) -> None:
        self._staged(resource)[:] = content
        with self._device.submission() as commands:
            commands.barrier()
            self._stored[resource].load(commands, self._staging)
            commands.barrier()

    def read(self, resource: Resource) -> Array:
        with self._device.submission() as commands:
            commands.barrier()
            self._stored[resource].save(commands, self._staging)
            commands.barrier()
        return self._staged(resource).copy()

    def run(self, turns: Sequence[Turn]) -> list[float]:
        """In one submit, and no turn twice. Each one's nanoseconds a dispatch."""
        recorded = [self._recorded.get(turn) or self._record(turn) for turn in turns]
        names = {self._plan.programs[turn.variant].variant.name for turn in turns}
        self._doing("running", names.pop() if len(names) == 1 else "one of the variants")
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
        program, (layout, sets) = self._plan.programs[turn.variant], self._layouts[turn.variant]
        pipeline = self._pipelines.get((turn.variant, turn.copy)) or self._compile(turn)
        queries = self._device.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=self._stamps(turn))
        stage, accesses = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_ACCESS_SHADER_WRITE_BIT
        between = [vk.VkMemoryBarrier(srcAccessMask=accesses, dstAccessMask=accesses | vk.VK_ACCESS_SHADER_READ_BIT)]
        with self._device.recording(self._pool) as commands:
            handle = commands.handle
            commands.barrier()  # a reset is GPU work on some drivers, and must not overlap the previous turn
            vk.vkCmdResetQueryPool(handle, queries, 0, self._stamps(turn))
            vk.vkCmdBindPipeline(handle, _POINT, pipeline)
            if sets:
                vk.vkCmdBindDescriptorSets(handle, _POINT, layout, 0, len(sets), sets, 0, None)
            if pushed := program.push_constants:
                vk.vkCmdPushConstants(handle, layout, _COMPUTE, 0, len(pushed), vk.ffi.from_buffer(pushed))
            if turn.lead_in:
                self._prepare(commands)
                vk.vkCmdDispatch(handle, *program.groups)
            for first in range(0, self._stamps(turn), 2):
                self._prepare(commands)
                # A timestamp at the top of the pipe would not wait for the preparation.
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first)
                vk.vkCmdDispatch(handle, *program.groups)
                for _ in range(0 if self.isolated else turn.batch - 1):
                    vk.vkCmdPipelineBarrier(handle, stage, stage, 0, 1, between, 0, None, 0, None)
                    vk.vkCmdDispatch(handle, *program.groups)
                vk.vkCmdWriteTimestamp(handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, first + 1)
        self._recorded[turn] = handle, queries
        return handle, queries

    def _prepare(self, commands: Recorder) -> None:
        commands.barrier()
        for resource, pristine in self._pristine.items():
            self._stored[resource].load(commands, pristine)
        if self._pristine:
            commands.barrier()
        if self._evicting:
            commands.copy(*self._evicting)
            commands.barrier()

    def _compile(self, turn: Turn) -> Any:
        variant = self._plan.programs[turn.variant].variant
        self._doing("compiling", variant.name)
        # A higher bound on ids changes only the module's hash, by which a driver might share one copy of the code.
        code = bytearray(variant.code)
        salt = turn.copy * len(self._plan.programs) + turn.variant
        struct.pack_into("<I", code, 12, struct.unpack_from("<I", code, 12)[0] + salt)
        layout, entry = self._layouts[turn.variant][0], variant.interface.entry_point
        name = variant.name.encode(errors="replace").decode()
        pipeline = self._device.pipeline(name, bytes(code), layout, variant.specialization, entry)
        self._pipelines[turn.variant, turn.copy] = pipeline
        return pipeline

    def _descriptors(self, program: Program) -> tuple[Any, list[Any]]:
        """The pipeline layout and its sets."""
        device = self._device
        types = {
            each.slot: getattr(vk, f"VK_DESCRIPTOR_TYPE_{vulkan_name(each.kind)}") for each, _ in program.resources
        }
        set_layouts, sets = [], []
        for number in range(max((slot[0] + 1 for slot in types), default=0)):
            entries = [
                vk.VkDescriptorSetLayoutBinding(each.number, types[each.slot], each.count, _COMPUTE)
                for each, _ in program.resources
                if each.set == number
            ]
            set_layouts.append(device.create("DescriptorSetLayout", pBindings=entries or None))
        if set_layouts:
            sizes = [vk.VkDescriptorPoolSize(types[each.slot], each.count) for each, _ in program.resources]
            pool = device.create("DescriptorPool", maxSets=len(set_layouts), pPoolSizes=sizes)
            allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=set_layouts)
            sets = list(vk.vkAllocateDescriptorSets(device.handle, allocation))
        for binding, resource in program.resources:
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[binding.set],
                dstBinding=binding.number,
                descriptorCount=binding.count,
                descriptorType=types[binding.slot],
                **self._stored[resource].descriptors(binding.count),
            )
            vk.vkUpdateDescriptorSets(device.handle, 1, [write], 0, None)
        pushed = [vk.VkPushConstantRange(_COMPUTE, 0, len(program.push_constants))] if program.push_constants else None
        return device.create("PipelineLayout", pSetLayouts=set_layouts or None, pPushConstantRanges=pushed), sets
