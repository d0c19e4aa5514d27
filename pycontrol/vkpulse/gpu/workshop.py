"""A device that accepts as many shaders as it can. It lives as long as its process, and so destroys nothing."""

from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.features import Features
from vkpulse.gpu.instance import Instance, describe
from vkpulse.gpu.loader import vk

EXECUTABLES = "VK_KHR_pipeline_executable_properties"


class Workshop:
    def __init__(self, wanted: str | None, modules: list[bytes], *, graphics: bool) -> None:
        instance = Instance("vkpulse compile", newest=True)
        self._physical = instance.find_device(wanted)
        self.features = Features(instance, self._physical, extensions=[EXECUTABLES])
        self.lacks = [name for code in modules for name in self.features.require(code)]
        self.facts = describe(self._physical)
        properties = vk.vkGetPhysicalDeviceProperties(self._physical)
        self.push_constant_bytes: int = properties.limits.maxPushConstantsSize
        self.most_sets: int = properties.limits.maxBoundDescriptorSets
        self.extensions = self.features.extensions

        needed = vk.VK_QUEUE_GRAPHICS_BIT if graphics else vk.VK_QUEUE_COMPUTE_BIT
        families = [family.queueFlags for family in vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical)]
        self.family = next((index for index, flags in enumerate(families) if flags & needed), None)
        if self.family is None:
            raise VkpulseError(f"{self.facts.name} has no queue for this shader. Pick another with --device.")
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1])
        fields = self.features.create_info()
        self.handle = vk.vkCreateDevice(
            self._physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], **fields), None
        )

    def create(self, kind: str, **fields: Any) -> Any:
        """Calls vkCreate<kind>."""
        return getattr(vk, f"vkCreate{kind}")(self.handle, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)

    def with_memory(self, kind: str, **fields: Any) -> Any:
        """A buffer or an image, whose content is undefined."""
        handle = self.create(kind, **fields)
        needs = getattr(vk, f"vkGet{kind}MemoryRequirements")(self.handle, handle)
        first_type = (needs.memoryTypeBits & -needs.memoryTypeBits).bit_length() - 1
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=first_type)
        getattr(vk, f"vkBind{kind}Memory")(self.handle, handle, vk.vkAllocateMemory(self.handle, info, None), 0)
        return handle
