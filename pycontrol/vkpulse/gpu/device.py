"""A Vulkan 1.0 device with one compute queue, and the buffers and kernels that it owns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.instance import Instance, describe
from vkpulse.gpu.loader import vk, vulkan_errors
from vkpulse.gpu.recorder import Buffer, Kernel, Recorder

_FOREVER = 2**64 - 1
_BUFFER_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT


@contextmanager
def open_device(application: str) -> Iterator["Device"]:
    """The most capable device. All that it creates is destroyed on leaving the context."""
    with Instance(application) as instance, vulkan_errors("use the GPU"), ExitStack() as cleanup:
        yield Device(instance, instance.physical_devices()[0], cleanup)


class Device:
    def __init__(self, instance: Instance, physical_device: Any, cleanup: ExitStack) -> None:
        self.facts = describe(physical_device)
        self._instance, self._physical_device, self._cleanup = instance, physical_device, cleanup
        family = self._compute_family()
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, queueCount=1, pQueuePriorities=[1.0])
        self.handle = vk.vkCreateDevice(physical_device, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue]), None)
        cleanup.callback(vk.vkDestroyDevice, self.handle, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
        self._fence = self._create("Fence")
        self._pool = self._create("CommandPool", queueFamilyIndex=family)
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self.handle, allocation)[0]

    def buffer(self, size: int, *, mapped: bool = False) -> Buffer:
        """A storage buffer in the GPU's own memory or, if `mapped`, in memory that the CPU sees too."""
        handle = self._create("Buffer", size=size, usage=_BUFFER_USAGE)
        needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
        flags = _MAPPABLE if mapped else vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
        allocation = vk.VkMemoryAllocateInfo(
            allocationSize=needs.size, memoryTypeIndex=self._memory_type(needs.memoryTypeBits, flags)
        )
        memory = vk.vkAllocateMemory(self.handle, allocation, None)
        self._cleanup.callback(vk.vkFreeMemory, self.handle, memory, None)
        vk.vkBindBufferMemory(self.handle, handle, memory, 0)
        return Buffer(handle, size, memoryview(vk.vkMapMemory(self.handle, memory, 0, size, 0)) if mapped else None)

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
        layout = self._create("PipelineLayout", pSetLayouts=[set_layout])
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=_COMPUTE,
            module=self._create("ShaderModule", codeSize=len(code), pCode=code),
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
        return Kernel(pipeline, layout, descriptors)

    @contextmanager
    def submission(self) -> Iterator[Recorder]:
        """Records commands; leaving the context submits them and waits until they are done."""
        vk.vkResetCommandPool(self.handle, self._pool, 0)
        begin = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        vk.vkBeginCommandBuffer(self._commands, begin)
        yield Recorder(self._instance, self._commands)
        vk.vkEndCommandBuffer(self._commands)
        vk.vkResetFences(self.handle, 1, [self._fence])
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[self._commands])], self._fence)
        vk.vkWaitForFences(self.handle, 1, [self._fence], vk.VK_TRUE, _FOREVER)

    def _create(self, kind: str, **fields: Any) -> Any:
        """Calls vkCreate<kind>, and vkDestroy<kind> at the end."""
        handle = getattr(vk, f"vkCreate{kind}")(self.handle, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        self._cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    def _compute_family(self) -> int:
        for index, family in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical_device)):
            if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
                return index
        raise VkpulseError(
            f"{self.facts.name} has no compute queue. Pick another driver with VK_LOADER_DRIVERS_SELECT."
        )

    def _memory_type(self, allowed: int, flags: int) -> int:
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self._physical_device)
        for index in range(memory.memoryTypeCount):
            if allowed >> index & 1 and memory.memoryTypes[index].propertyFlags & flags == flags:
                return index
        raise VkpulseError(f"{self.facts.name} has no memory for a storage buffer. Check it with 'vulkaninfo'.")

    def _descriptor_set(self, buffers: Sequence[Buffer]) -> tuple[Any, Any]:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding=n, descriptorType=_STORAGE, descriptorCount=1, stageFlags=_COMPUTE)
            for n in range(len(buffers))
        ]
        layout = self._create("DescriptorSetLayout", pBindings=bindings)
        size = vk.VkDescriptorPoolSize(type=_STORAGE, descriptorCount=max(len(buffers), 1))
        pool = self._create("DescriptorPool", maxSets=1, pPoolSizes=[size])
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
