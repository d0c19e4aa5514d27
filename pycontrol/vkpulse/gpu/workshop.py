"""A device that accepts as many shaders as it can. It lives as long as its process, and so destroys nothing."""

from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.features import Features
from vkpulse.gpu.instance import Instance, describe
from vkpulse.gpu.loader import vk

EXECUTABLES = "VK_KHR_pipeline_executable_properties"
# Those beyond what running a compute shader needs, each with its structure of features if it has one.
_EXTENSIONS = {
    EXECUTABLES: "PipelineExecutablePropertiesFeaturesKHR",
    "VK_KHR_acceleration_structure": "AccelerationStructureFeaturesKHR",
    "VK_KHR_deferred_host_operations": None,
    "VK_KHR_ray_query": "RayQueryFeaturesKHR",
    "VK_KHR_fragment_shader_barycentric": "FragmentShaderBarycentricFeaturesKHR",
    "VK_EXT_fragment_shader_interlock": "FragmentShaderInterlockFeaturesEXT",
    "VK_EXT_shader_stencil_export": None,
}


class Workshop:
    def __init__(self, wanted: str | None, *, graphics: bool) -> None:
        instance = Instance("vkpulse compile", newest=True)
        self._physical = instance.find_device(wanted)
        self.features = Features(instance, self._physical)
        self.facts = describe(self._physical)
        properties = vk.vkGetPhysicalDeviceProperties(self._physical)
        self.push_constant_bytes: int = properties.limits.maxPushConstantsSize
        self.most_sets: int = properties.limits.maxBoundDescriptorSets
        offered = {found.extensionName for found in vk.vkEnumerateDeviceExtensionProperties(self._physical, None)}
        self.extensions = [name for name in _EXTENSIONS if name in offered and self.features.minor_version]

        needed = vk.VK_QUEUE_GRAPHICS_BIT if graphics else vk.VK_QUEUE_COMPUTE_BIT
        families = [family.queueFlags for family in vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical)]
        self.family = next((index for index, flags in enumerate(families) if flags & needed), None)
        if self.family is None:
            raise VkpulseError(f"{self.facts.name} has no queue for this shader. Pick another with --device.")
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1])
        fields = self.features.fields()
        self._chain: list[Any] = []  # a pointer alone keeps no structure alive
        if self.extensions:
            for name in filter(None, map(_EXTENSIONS.get, self.extensions)):
                fields["pNext"] = self._supported(name, fields["pNext"])
            fields["ppEnabledExtensionNames"] = [*(fields["ppEnabledExtensionNames"] or ()), *self.extensions]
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

    def _supported(self, name: str, rest: Any) -> Any:
        """A structure of features, filled in by the device, at the head of the chain `rest`."""
        structure = getattr(vk, f"VkPhysicalDevice{name}")()
        query = vk.VkPhysicalDeviceFeatures2(pNext=structure)
        vk.vkGetPhysicalDeviceFeatures2(self._physical, vk.ffi.addressof(query))
        structure.pNext = vk.ffi.addressof(rest)
        self._chain.append(structure)
        return structure
