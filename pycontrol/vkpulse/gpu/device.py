"""A device with one queue, and the buffers, descriptor sets, pipelines and command buffers that it owns."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Binding
from vkpulse.gpu.instance import Instance, describe, vk, vulkan_errors

if TYPE_CHECKING:
    from vkpulse.gpu.features import Features

_NO_TIMEOUT = 2**64 - 1
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_IDLE_SECONDS = 1  # after which a GPU may have lowered its clock
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_PARTLY_BOUND = vk.VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_OF_ONE_SHADER = ("ShaderModule", "PipelineLayout", "DescriptorSetLayout", "DescriptorPool", "QueryPool")
_READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_HOST_READ_BIT


@dataclass(frozen=True)
class Buffer:
    handle: Any
    size: int
    memory: memoryview | None  # of a mapped buffer, valid while its device is open


@dataclass(frozen=True)
class Layout:
    handle: Any
    set_layouts: list[Any]
    bindings: Sequence[Binding]


@dataclass(frozen=True)
class Kernel:
    pipeline: Any
    layout: Any
    sets: list[Any]


def enumerant(prefix: str, name: str) -> int:
    return int(getattr(vk.lib, f"VK_{prefix}_{name}"))  # `vk` itself lacks many that came with Vulkan 1.1 or later


@contextmanager
def open_device(application: str, number: int = 0) -> Iterator["Device"]:
    """By default the most capable one."""
    with (
        Instance(application) as instance,
        vulkan_errors("use the GPU"),
        Device(instance, instance.physical_devices()[number]) as device,
    ):
        yield device


class Device:
    """All that it creates is destroyed on leaving its context."""

    def __init__(
        self,
        instance: Instance,
        physical_device: Any,
        features: "Features | None" = None,
        *,
        graphics: bool = False,
        avoids_graphics: bool = False,
    ) -> None:
        self._instance, self.physical_device, self._cleanup = instance, physical_device, ExitStack()
        self._shaders_cleanup = self._cleanup
        self.facts, self.features = describe(physical_device), features
        self._properties = vk.vkGetPhysicalDeviceProperties(physical_device)  # owns the memory of its limits
        self.limits = self._properties.limits
        needed = vk.VK_QUEUE_GRAPHICS_BIT if graphics else vk.VK_QUEUE_COMPUTE_BIT
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical_device)
        usable = [number for number, each in enumerate(families) if each.queueFlags & needed]
        if not usable:
            raise VkpulseError(f"{self.facts.name} has no queue for this shader. Pick another device.")
        for_compute = [number for number in usable if not families[number].queueFlags & vk.VK_QUEUE_GRAPHICS_BIT]
        wished = (number for number in for_compute if avoids_graphics and families[number].timestampValidBits)
        self.family = next(wished, usable[0])
        self.has_compute_queue = self.family in for_compute
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], **(features.create_info() if features else {}))
        self.handle = vk.vkCreateDevice(physical_device, info, None)
        self._cleanup.callback(vk.vkDestroyDevice, self.handle, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, self.family, 0)
        self._worked_at = self._woken_at = time.monotonic()  # a new device raises the clock, as waking does
        self.has_idled = False
        self.paused_seconds = 0.0  # between all submits, since someone set it to 0

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        if not isinstance(error, vk.VkErrorDeviceLost):  # on a lost device that may hang
            self._cleanup.close()

    def create(self, kind: str, **fields: Any) -> Any:
        """Calls vkCreate<kind>, and vkDestroy<kind> at the end."""
        handle = getattr(vk, f"vkCreate{kind}")(self.handle, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        cleanup = self._shaders_cleanup if kind in _OF_ONE_SHADER else self._cleanup
        cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    @contextmanager
    def temporary_shaders(self) -> Iterator[None]:
        """Destroys the pipelines that were made meanwhile, with their layouts, sets and queries. Memory stays."""
        lasting, self._shaders_cleanup = self._shaders_cleanup, ExitStack()
        try:
            with self._shaders_cleanup:
                yield
        finally:
            self._shaders_cleanup = lasting

    def buffer(self, size: int, *, mapped: bool = False, uses: Iterable[str] = ("STORAGE_BUFFER",)) -> Buffer:
        """In the GPU's own memory or, if `mapped`, in memory that the CPU sees too. `uses` name usage bits."""
        flags = usage("BUFFER", uses)
        handle = self.create("Buffer", size=size, usage=flags)
        addressed = bool(flags & vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)
        memory = self.bind_memory("Buffer", handle, mapped=mapped, addressed=addressed)
        return Buffer(handle, size, memoryview(vk.vkMapMemory(self.handle, memory, 0, size, 0)) if mapped else None)

    def address(self, buffer: Buffer) -> int:
        """The `vulkan` package's wrapper drops the result."""
        names = (b"vkGetBufferDeviceAddress" + suffix for suffix in (b"", b"KHR", b"EXT"))
        function = next(filter(None, (vk.lib.vkGetDeviceProcAddr(self.handle, name) for name in names)))
        info = vk.VkBufferDeviceAddressInfo(buffer=buffer.handle)
        return int(vk.ffi.cast("PFN_vkGetBufferDeviceAddress", function)(self.handle, vk.ffi.addressof(info)))

    def layout(
        self, bindings: Sequence[Binding], push_constant_bytes: int = 0, stage: int = _COMPUTE, *, partial: bool = False
    ) -> Layout:
        """With `partial`, a binding that has no descriptors is marked as partly bound."""
        sets = []
        for number in range(max((each.set + 1 for each in bindings), default=0)):
            own = [each for each in bindings if each.set == number]
            entries = [vk.VkDescriptorSetLayoutBinding(each.number, _type(each), _count(each), stage) for each in own]
            flags = [_PARTLY_BOUND * (partial and not each.descriptors and not each.data) for each in own]
            more = vk.VkDescriptorSetLayoutBindingFlagsCreateInfo(pBindingFlags=flags) if any(flags) else None
            sets.append(self.create("DescriptorSetLayout", pNext=more, pBindings=entries or None))
        pushed = [vk.VkPushConstantRange(stage, 0, push_constant_bytes)] if push_constant_bytes else None
        return Layout(
            self.create("PipelineLayout", pSetLayouts=sets or None, pPushConstantRanges=pushed), sets, bindings
        )

    def descriptor_sets(self, layout: Layout, contents: Sequence[Mapping[str, Any]]) -> list[Any]:
        """For each of the layout's bindings, the fields of a VkWriteDescriptorSet that hold all its content, if any."""
        if not layout.bindings:
            return []
        sizes = [vk.VkDescriptorPoolSize(_type(each), _count(each)) for each in layout.bindings]
        blocks = sum(bool(each.data) for each in layout.bindings)
        inline = vk.VkDescriptorPoolInlineUniformBlockCreateInfo(maxInlineUniformBlockBindings=blocks)
        pool = self.create(
            "DescriptorPool", pNext=inline if blocks else None, maxSets=len(layout.set_layouts), pPoolSizes=sizes
        )
        allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layout.set_layouts)
        sets = list(vk.vkAllocateDescriptorSets(self.handle, allocation))
        for binding, fields in zip(layout.bindings, contents, strict=True):
            if fields:
                write = vk.VkWriteDescriptorSet(
                    dstSet=sets[binding.set],
                    dstBinding=binding.number,
                    descriptorCount=_count(binding),
                    descriptorType=_type(binding),
                    **fields,
                )
                vk.vkUpdateDescriptorSets(self.handle, 1, [write], 0, None)
        return sets

    def shader_stage(
        self, bit: int, code: bytes, entry_point: str, specialization: Mapping[int, bytes], **fields: Any
    ) -> Any:
        data, entries, values = b"", [], None
        for constant_id, value in specialization.items():
            entries.append(vk.VkSpecializationMapEntry(constantID=constant_id, offset=len(data), size=len(value)))
            data += value
        if entries:
            values = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data), pData=vk.ffi.from_buffer(data))
        module = self.create("ShaderModule", codeSize=len(code), pCode=code)
        return vk.VkPipelineShaderStageCreateInfo(
            stage=bit, module=module, pName=entry_point, pSpecializationInfo=values, **fields
        )

    def pipeline(self, kind: str, name: str, layout: Layout, **fields: Any) -> Any:
        """`kind` is Compute or Graphics."""
        info = getattr(vk, f"Vk{kind}PipelineCreateInfo")(layout=layout.handle, **fields)
        pipeline = getattr(vk, f"vkCreate{kind}Pipelines")(self.handle, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        self._shaders_cleanup.callback(vk.vkDestroyPipeline, self.handle, pipeline, None)
        naming = vk.VkDebugUtilsObjectNameInfoEXT(
            objectType=vk.VK_OBJECT_TYPE_PIPELINE, objectHandle=int(vk.ffi.cast("uint64_t", pipeline)), pObjectName=name
        )
        self._instance.debug_function("vkSetDebugUtilsObjectNameEXT")(self.handle, naming)
        return pipeline

    def kernel(
        self, name: str, code: bytes, buffers: Sequence[Buffer], specialization: Mapping[int, bytes] | None = None
    ) -> Kernel:
        """A compute pipeline with `buffers` at bindings 0, 1, ... of set 0."""
        layout = self.layout([Binding(0, number, "STORAGE_BUFFER") for number in range(len(buffers))])
        stage = self.shader_stage(_COMPUTE, code, "main", specialization or {})
        pipeline = self.pipeline("Compute", name, layout, stage=stage)
        whole = [{"pBufferInfo": [vk.VkDescriptorBufferInfo(each.handle, 0, each.size)]} for each in buffers]
        return Kernel(pipeline, layout.handle, self.descriptor_sets(layout, whole))

    @contextmanager
    def submission(self) -> Iterator["Recorder"]:
        """Records commands; leaving the context submits them and waits until they are done."""
        pool, commands = self._reused_commands
        vk.vkResetCommandPool(self.handle, pool, 0)
        with self._record(commands, vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) as recorder:
            yield recorder
        self.submit([commands])

    def recording(self) -> AbstractContextManager["Recorder"]:
        """Records commands that can be submitted again and again."""
        return self._record(self._allocate_commands(self._lasting_pool), 0)

    def free(self, commands: Any) -> None:
        """One that `recording` made."""
        vk.vkFreeCommandBuffers(self.handle, self._lasting_pool, 1, [commands])

    def submit(self, command_buffers: Sequence[Any], chain: Any = None) -> None:
        """Returns when they are done. `chain` extends the VkSubmitInfo."""
        self.has_idled |= self.is_idle
        self.paused_seconds += time.monotonic() - self._worked_at
        vk.vkResetFences(self.handle, 1, [self._fence])
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pNext=chain, pCommandBuffers=command_buffers)], self._fence)
        vk.vkWaitForFences(self.handle, 1, [self._fence], vk.VK_TRUE, _NO_TIMEOUT)
        self._worked_at = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._worked_at > _IDLE_SECONDS

    @property
    def is_awake(self) -> bool:
        """Whether the clock is still up, however light the load has been."""
        return time.monotonic() - self._woken_at <= _IDLE_SECONDS

    def note_waking(self) -> None:
        self._woken_at, self.has_idled, self.paused_seconds = time.monotonic(), False, 0

    # These are made at their first use, since RADV's null device can compile but not submit.
    @cached_property
    def _fence(self) -> Any:
        return self.create("Fence")

    @cached_property
    def _lasting_pool(self) -> Any:
        return self.create("CommandPool", queueFamilyIndex=self.family)

    @cached_property
    def _reused_commands(self) -> tuple[Any, Any]:
        pool = self.create("CommandPool", queueFamilyIndex=self.family)
        return pool, self._allocate_commands(pool)

    def _allocate_commands(self, pool: Any) -> Any:
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        return vk.vkAllocateCommandBuffers(self.handle, allocation)[0]

    @contextmanager
    def _record(self, commands: Any, flags: int) -> Iterator["Recorder"]:
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo(flags=flags))
        yield Recorder(self._instance, commands)
        vk.vkEndCommandBuffer(commands)

    def bind_memory(self, kind: str, handle: Any, *, mapped: bool = False, addressed: bool = False) -> Any:
        """Gives a Buffer or an Image an allocation of its own."""
        needs = getattr(vk, f"vkGet{kind}MemoryRequirements")(self.handle, handle)
        offered = vk.vkGetPhysicalDeviceMemoryProperties(self.physical_device)
        # The CPU reads uncached memory very slowly.
        wishes = [_MAPPABLE | _CACHED, _MAPPABLE] if mapped else [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT]
        for flags, index in product(wishes, range(offered.memoryTypeCount)):
            if needs.memoryTypeBits >> index & 1 and offered.memoryTypes[index].propertyFlags & flags == flags:
                more = (
                    vk.VkMemoryAllocateFlagsInfo(flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
                    if addressed
                    else None
                )
                allocation = vk.VkMemoryAllocateInfo(pNext=more, allocationSize=needs.size, memoryTypeIndex=index)
                memory = vk.vkAllocateMemory(self.handle, allocation, None)
                self._cleanup.callback(vk.vkFreeMemory, self.handle, memory, None)
                getattr(vk, f"vkBind{kind}Memory")(self.handle, handle, memory, 0)
                return memory
        raise VkpulseError(f"{self.facts.name} has no memory for a {kind.lower()}. Check it with 'vulkaninfo'.")


class Recorder:
    """A command buffer that is being recorded."""

    def __init__(self, instance: Instance, handle: Any) -> None:
        self._instance, self.handle = instance, handle

    def bind(self, kernel: Kernel, point: int = vk.VK_PIPELINE_BIND_POINT_COMPUTE) -> None:
        vk.vkCmdBindPipeline(self.handle, point, kernel.pipeline)
        if kernel.sets:
            vk.vkCmdBindDescriptorSets(self.handle, point, kernel.layout, 0, len(kernel.sets), kernel.sets, 0, None)

    def push(self, kernel: Kernel, constants: bytes, stage: int = _COMPUTE) -> None:
        if constants:
            vk.vkCmdPushConstants(self.handle, kernel.layout, stage, 0, len(constants), vk.ffi.from_buffer(constants))

    def dispatch(self, kernel: Kernel, x: int, y: int = 1, z: int = 1) -> None:
        self.bind(kernel)
        vk.vkCmdDispatch(self.handle, x, y, z)

    def fill(self, buffer: Buffer, word: int) -> None:
        vk.vkCmdFillBuffer(self.handle, buffer.handle, 0, buffer.size, word)

    def copy(self, source: Buffer, target: Buffer) -> None:
        region = vk.VkBufferCopy(size=min(source.size, target.size))
        vk.vkCmdCopyBuffer(self.handle, source.handle, target.handle, 1, [region])

    def barrier(self) -> None:
        """Later commands, and the CPU, see all that earlier ones wrote. Mesa drops a barrier without access masks."""
        memory = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES)
        later = _STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(self.handle, _STAGES, later, 0, 1, [memory], 0, None, 0, None)

    @contextmanager
    def label(self, name: str) -> Iterator[None]:
        begin = self._instance.debug_function("vkCmdBeginDebugUtilsLabelEXT")
        begin(self.handle, vk.VkDebugUtilsLabelEXT(pLabelName=name))
        yield
        self._instance.debug_function("vkCmdEndDebugUtilsLabelEXT")(self.handle)


def _type(binding: Binding) -> int:
    return enumerant("DESCRIPTOR_TYPE", binding.type)


def _count(binding: Binding) -> int:
    """An inline uniform block counts its bytes."""
    return len(binding.data) or binding.count


def usage(kind: str, uses: Iterable[str]) -> int:
    return sum(enumerant(f"{kind}_USAGE", f"{use}_BIT") for use in {*uses, "TRANSFER_SRC", "TRANSFER_DST"})
