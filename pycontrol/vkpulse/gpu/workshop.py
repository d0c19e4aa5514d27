"""A device that accepts as many shaders as it can. It lives as long as its process, and so destroys nothing."""

from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.instance import describe
from vkpulse.gpu.loader import vk

EXECUTABLES = "VK_KHR_pipeline_executable_properties"
_KINDS = ("discrete", "integrated", "virtual", "other", "cpu")
# Each with its structure of features, if it has one. Vulkan 1.2 and 1.3 cover the rest.
_EXTENSIONS = {
    EXECUTABLES: "PipelineExecutablePropertiesFeaturesKHR",
    "VK_KHR_acceleration_structure": "AccelerationStructureFeaturesKHR",
    "VK_KHR_compute_shader_derivatives": "ComputeShaderDerivativesFeaturesNV",
    "VK_KHR_cooperative_matrix": "CooperativeMatrixFeaturesKHR",
    "VK_KHR_deferred_host_operations": None,
    "VK_KHR_fragment_shader_barycentric": "FragmentShaderBarycentricFeaturesKHR",
    "VK_KHR_ray_query": "RayQueryFeaturesKHR",
    "VK_KHR_shader_clock": "ShaderClockFeaturesKHR",
    "VK_KHR_shader_non_semantic_info": None,
    "VK_KHR_shader_subgroup_uniform_control_flow": "ShaderSubgroupUniformControlFlowFeaturesKHR",
    "VK_KHR_workgroup_memory_explicit_layout": "WorkgroupMemoryExplicitLayoutFeaturesKHR",
    "VK_EXT_fragment_shader_interlock": "FragmentShaderInterlockFeaturesEXT",
    "VK_EXT_shader_atomic_float": "ShaderAtomicFloatFeaturesEXT",
    "VK_EXT_shader_atomic_float2": "ShaderAtomicFloat2FeaturesEXT",
    "VK_EXT_shader_image_atomic_int64": "ShaderImageAtomicInt64FeaturesEXT",
    "VK_EXT_shader_stencil_export": None,
    "VK_EXT_shader_subgroup_ballot": None,
    "VK_EXT_shader_subgroup_vote": None,
}


class Workshop:
    def __init__(self, *, graphics: bool) -> None:
        self._physical = _best_device()
        self.facts = describe(self._physical)
        properties = vk.vkGetPhysicalDeviceProperties(self._physical)
        self.push_constant_bytes: int = properties.limits.maxPushConstantsSize
        self.most_sets: int = properties.limits.maxBoundDescriptorSets
        offered = {found.extensionName for found in vk.vkEnumerateDeviceExtensionProperties(self._physical, None)}
        self.extensions = [name for name in _EXTENSIONS if name in offered]

        needed = vk.VK_QUEUE_GRAPHICS_BIT if graphics else vk.VK_QUEUE_COMPUTE_BIT
        families = [family.queueFlags for family in vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical)]
        self.family = next((index for index, flags in enumerate(families) if flags & needed), None)
        if self.family is None:
            raise VkpulseError(
                f"{self.facts.name} has no queue for this shader. Pick another driver with VK_LOADER_DRIVERS_SELECT."
            )
        features = self._features(minor_version=properties.apiVersion >> 12 & 0x3FF)
        info = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=[
                vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1])
            ],
            ppEnabledExtensionNames=self.extensions or None,
        )
        if features:
            info.pNext = vk.ffi.addressof(features[-1])
        self.handle = vk.vkCreateDevice(self._physical, info, None)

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

    def _features(self, minor_version: int) -> list[Any]:
        """A chain, its head last, with all that the device has but the bounds checks, which programs rarely enable."""
        if minor_version < 1:
            return []
        names = [f"Vulkan1{minor}Features" for minor in (1, 2, 3) if max(minor, 2) <= minor_version]
        chain: list[Any] = []
        for name in filter(None, [*names, *map(_EXTENSIONS.get, self.extensions), "Features2"]):
            chain.append(getattr(vk, f"VkPhysicalDevice{name}")())
            if len(chain) > 1:
                chain[-1].pNext = vk.ffi.addressof(chain[-2])
        vk.vkGetPhysicalDeviceFeatures2(self._physical, vk.ffi.addressof(chain[-1]))
        chain[-1].features.robustBufferAccess = vk.VK_FALSE
        if minor_version >= 3:
            chain[2].robustImageAccess = vk.VK_FALSE
        return chain


def _best_device() -> Any:
    application = vk.VkApplicationInfo(pApplicationName="vkpulse compile", apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        devices = list(vk.vkEnumeratePhysicalDevices(instance))
    except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
        devices = []
    if not devices:
        raise VkpulseError(
            "no Vulkan driver has a device here. Install your GPU's driver, or Mesa's (Debian: mesa-vulkan-drivers)."
        )
    return min(devices, key=lambda device: _KINDS.index(describe(device).kind))
