"""A device with one compute queue, and the buffers and kernels that it owns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import TYPE_CHECKING, Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.instance import Instance, describe
from vkpulse.gpu.loader import vk, vulkan_errors
from vkpulse.gpu.recorder import Buffer, Kernel, Recorder

if TYPE_CHECKING:
    from vkpulse.gpu.features import Features

_FOREVER = 2**64 - 1
_BUFFER_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT


@contextmanager
def open_device(application: str) -> Iterator["Device"]:
    """The most capable device. All that it creates is destroyed on leaving the context."""
    with Instance(application) as instance, vulkan_errors("use the GPU"), ExitStack() as cleanup:
        yield Device(instance, instance.physical_devices()[0], cleanup)


class Device:
    def __init__(
        self, instance: Instance, physical_device: Any, cleanup: ExitStack, features: "Features | None" = None
    ) -> None:
        self.facts = describe(physical_device)
        self._instance, self.physical_device, self._cleanup = instance, physical_device, cleanup
        self.family = family = self._compute_family()
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, queueCount=1, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], **(features.create_info() if features else {}))
        self.handle = vk.vkCreateDevice(physical_device, info, None)
        cleanup.callback(vk.vkDestroyDevice, self.handle, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
        self._fence = self.create("Fence")
        self._pool = self.create("CommandPool", queueFamilyIndex=family)
        self._commands = self._allocate_commands(self._pool)

    def buffer(self, size: int, *, mapped: bool = False, usage: int = 0) -> Buffer:
        """A storage buffer in the GPU's own memory or, if `mapped`, in memory that the CPU sees too."""
        handle = self.create("Buffer", size=size, usage=_BUFFER_USAGE | usage)
        memory = self.bind_memory("Buffer", handle, mapped=mapped)
        return Buffer(handle, size, memoryview(vk.vkMapMemory(self.handle, memory, 0, size, 0)) if mapped else None)

    def bind_memory(self, kind: str, handle: Any, *, mapped: bool = False) -> Any:
        """Gives a Buffer or an Image an allocation of its own."""
        needs = getattr(vk, f"vkGet{kind}MemoryRequirements")(self.handle, handle)
        # The CPU reads uncached memory very slowly.
        wishes = [_MAPPABLE | _CACHED, _MAPPABLE] if mapped else [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT]
        allocation = vk.VkMemoryAllocateInfo(
            allocationSize=needs.size, memoryTypeIndex=self._memory_type(needs.memoryTypeBits, wishes)
        )
        memory = vk.vkAllocateMemory(self.handle, allocation, None)
        self._cleanup.callback(vk.vkFreeMemory, self.handle, memory, None)
        getattr(vk, f"vkBind{kind}Memory")(self.handle, handle, memory, 0)
        return memory

    def kernel(
        self,
        name: str,
        code: bytes,
        buffers: Sequence[Buffer],
        specialization: Mapping[int, bytes] | None = None,
        entry_point: str = "main",
    ) -> Kernel:
        """A compute pipeline with `buffers` at bindings 0, 1, ... of set 0."""
        set_layout, descriptors = self._descriptor_set(buffers)
        layout = self.create("PipelineLayout", pSetLayouts=[set_layout])
        return Kernel(self.pipeline(name, code, layout, specialization, entry_point), layout, descriptors)

    def pipeline(
        self, name: str, code: bytes, layout: Any, specialization: Mapping[int, bytes] | None, entry_point: str
    ) -> Any:
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=_COMPUTE,
            module=self.create("ShaderModule", codeSize=len(code), pCode=code),
            pName=entry_point,
            pSpecializationInfo=_specialization_info(specialization) if specialization else None,
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        pipeline = vk.vkCreateComputePipelines(self.handle, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        self._cleanup.callback(vk.vkDestroyPipeline, self.handle, pipeline, None)
        naming = vk.VkDebugUtilsObjectNameInfoEXT(
            objectType=vk.VK_OBJECT_TYPE_PIPELINE, objectHandle=int(vk.ffi.cast("uint64_t", pipeline)), pObjectName=name
        )
        self._instance.debug_function("vkSetDebugUtilsObjectNameEXT")(self.handle, naming)
        return pipeline

    @contextmanager
    def submission(self) -> Iterator[Recorder]:
        """Records commands; leaving the context submits them and waits until they are done."""
        vk.vkResetCommandPool(self.handle, self._pool, 0)
        begin = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        vk.vkBeginCommandBuffer(self._commands, begin)
        yield Recorder(self._instance, self._commands)
        vk.vkEndCommandBuffer(self._commands)
        self.submit([self._commands])

    @contextmanager
    def recording(self, pool: Any) -> Iterator[Recorder]:
        """Records commands that can be submitted again and again."""
        commands = self._allocate_commands(pool)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        yield Recorder(self._instance, commands)
        vk.vkEndCommandBuffer(commands)

    def submit(self, command_buffers: Sequence[Any]) -> None:
        """Returns when they are done."""
        vk.vkResetFences(self.handle, 1, [self._fence])
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=command_buffers)], self._fence)
        vk.vkWaitForFences(self.handle, 1, [self._fence], vk.VK_TRUE, _FOREVER)

    def create(self, kind: str, **fields: Any) -> Any:
        """Calls vkCreate<kind>, and vkDestroy<kind> at the end."""
        handle = getattr(vk, f"vkCreate{kind}")(self.handle, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        self._cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    def _allocate_commands(self, pool: Any) -> Any:
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        return vk.vkAllocateCommandBuffers(self.handle, allocation)[0]

    def _compute_family(self) -> int:
        for index, family in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(self.physical_device)):
            if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
                return index
        raise VkpulseError(
            f"{self.facts.name} has no compute queue. Pick another driver with VK_LOADER_DRIVERS_SELECT."
        )

    def _memory_type(self, allowed: int, wishes: Sequence[int]) -> int:
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self.physical_device)
        for flags, index in product(wishes, range(memory.memoryTypeCount)):
            if allowed >> index & 1 and memory.memoryTypes[index].propertyFlags & flags == flags:
                return index
        raise VkpulseError(f"{self.facts.name} has no memory for a storage buffer. Check it with 'vulkaninfo'.")

    def _descriptor_set(self, buffers: Sequence[Buffer]) -> tuple[Any, Any]:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding=n, descriptorType=_STORAGE, descriptorCount=1, stageFlags=_COMPUTE)
            for n in range(len(buffers))
        ]
        layout = self.create("DescriptorSetLayout", pBindings=bindings)
        size = vk.VkDescriptorPoolSize(type=_STORAGE, descriptorCount=max(len(buffers), 1))
        pool = self.create("DescriptorPool", maxSets=1, pPoolSizes=[size])
        allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        descriptors = vk.vkAllocateDescriptorSets(self.handle, allocation)[0]
        for binding, buffer in enumerate(buffers):
            whole = vk.VkDescriptorBufferInfo(buffer=buffer.handle, range=buffer.size)
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors, dstBinding=binding, descriptorCount=1, descriptorType=_STORAGE, pBufferInfo=[whole]
            )
            vk.vkUpdateDescriptorSets(self.handle, 1, [write], 0, None)
        return layout, descriptors


def _specialization_info(values: Mapping[int, bytes]) -> Any:
    data, entries = b"", []
    for constant_id, value in values.items():
        entries.append(vk.VkSpecializationMapEntry(constantID=constant_id, offset=len(data), size=len(value)))
        data += value
    return vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data), pData=vk.ffi.from_buffer(data))
